package sink

import (
	"bytes"
	"errors"
	"sync"

	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
)

// lz4Compressor replaces the library's, whose blocks of 4 MiB take that much memory at both ends, and which adds a checksum
// to a batch that has one already.
type lz4Compressor struct{}

var lz4Writers = sync.Pool{New: func() any { return lz4.NewWriter(nil) }}

func (lz4Compressor) Compress(dst *bytes.Buffer, src []byte, _ ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	writer := lz4Writers.Get().(*lz4.Writer)
	defer lz4Writers.Put(writer)
	writer.Reset(dst)
	optionErr := writer.Apply(lz4.BlockSizeOption(lz4.Block256Kb), lz4.ChecksumOption(false))
	if _, err := writer.Write(src); errors.Join(optionErr, err, writer.Close()) != nil {
		return nil, kgo.CodecError
	}
	return dst.Bytes(), kgo.CodecLz4
}
