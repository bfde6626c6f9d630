package queuesink

import (
	"encoding/gob"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/klauspost/compress/s2"

	"millrace/internal/format/message"
)

// spool keeps messages in a compressed file that has no name. It is written to its end, and then read once.
type spool struct {
	file       *os.File
	compressor *s2.Writer
	encoder    *gob.Encoder
	decoder    *gob.Decoder
	topics     []*Topic
}

// spooled is an Envelope as a spool stores it.
type spooled struct {
	Key, Value []byte
	// HasKey and HasValue keep empty and null apart, which gob does not.
	HasKey, HasValue bool
	Headers          []message.Header
	Topic, Partition int
}

func newSpool(dir string) (*spool, error) {
	if dir != "" {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
	}
	file, err := os.CreateTemp(dir, "messages")
	if err != nil {
		return nil, err
	}
	compressor := s2.NewWriter(file, s2.WriterConcurrency(1))
	return &spool{file: file, compressor: compressor, encoder: gob.NewEncoder(compressor)}, os.Remove(file.Name())
}

func (s *spool) write(envelopes []Envelope) error {
	items := make([]spooled, len(envelopes))
	for i, e := range envelopes {
		topic := slices.Index(s.topics, e.Topic)
		if topic < 0 {
			topic, s.topics = len(s.topics), append(s.topics, e.Topic)
		}
		items[i] = spooled{e.Key, e.Value, e.Key != nil, e.Value != nil, e.Headers, topic, e.Partition}
	}
	return s.encoder.Encode(items)
}

// read returns the next messages, of about so many bytes, or nil at the end.
func (s *spool) read(bytes int64) (envelopes []Envelope, err error) {
	if s.decoder == nil {
		if err := s.compressor.Close(); err != nil {
			return nil, err
		}
		if _, err := s.file.Seek(0, io.SeekStart); err != nil {
			return nil, err
		}
		s.decoder = gob.NewDecoder(s2.NewReader(s.file))
	}
	for bytes > 0 || envelopes == nil {
		var items []spooled
		if err := s.decoder.Decode(&items); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		for _, item := range items {
			m := message.Message{Key: restore(item.Key, item.HasKey), Value: restore(item.Value, item.HasValue), Headers: item.Headers}
			envelopes, bytes = append(envelopes, Envelope{m, s.topics[item.Topic], item.Partition}), bytes-int64(m.Size())
		}
	}
	return envelopes, nil
}

func restore(bytes []byte, present bool) []byte {
	if present && bytes == nil {
		return []byte{}
	}
	return bytes
}

func (s *spool) close() { s.file.Close() }
