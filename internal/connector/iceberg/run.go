package iceberg

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"sort"
)

// A run is a file of entries in the order of their keys:
//
//	blocks of blockEntries entries, each followed by its checksum
//	the first key of each block
//	the runHeader, as JSON
//	the length of the last two parts, in 8 bytes, and their checksum
//
// It is never synced, since it can be made again. The checksums find what a power cut has left of it.
const (
	runVersion   = 1
	blockEntries = 128
	sumBytes     = 4
	trailerBytes = 8 + sumBytes
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// errIndexDamaged says that a run is missing, or not as it was written.
var errIndexDamaged = errors.New("the key index is damaged")

type runHeader struct {
	Version int   `json:"version"`
	Width   int   `json:"width"`
	Count   int64 `json:"count"`
	// Key has the ids of the key's fields, and Files the data files whose rows the run lists.
	Key   []int         `json:"key"`
	Files []indexedFile `json:"files"`
}

type indexedFile struct {
	Path string `json:"path"`
	// Dead counts the rows that the run leaves out, because they had been deleted.
	Dead int64 `json:"dead"`
}

type run struct {
	runHeader
	path string
	// firsts has the first key of each block.
	firsts []key
}

type runWriter struct {
	run
	file  *os.File
	out   *bufio.Writer
	block []byte
}

func newRunWriter(dir string, width int) (*runWriter, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	f, err := os.CreateTemp(dir, "*.run")
	if err != nil {
		return nil, err
	}
	return &runWriter{run: run{runHeader: runHeader{Version: runVersion, Width: width}, path: f.Name()}, file: f, out: bufio.NewWriterSize(f, 64<<10)}, nil
}

// add leaves an error for finish to report.
func (w *runWriter) add(e entry) {
	if len(w.block) == 0 {
		w.firsts = append(w.firsts, e.key)
	}
	w.block = e.appendTo(w.block, w.Width)
	if w.Count++; w.Count%blockEntries == 0 {
		w.endBlock()
	}
}

// endBlock starts the checksum from the block's number, so that a block in the wrong place counts as damaged.
func (w *runWriter) endBlock() {
	w.block = binary.BigEndian.AppendUint32(w.block, crc32.Update(uint32(len(w.firsts)), castagnoli, w.block))
	_, _ = w.out.Write(w.block)
	w.block = w.block[:0]
}

func (w *runWriter) finish(keyFields []int, files []indexedFile) (*run, error) {
	if len(w.block) > 0 {
		w.endBlock()
	}
	w.Key, w.Files = keyFields, files
	header, err := json.Marshal(w.runHeader)
	footer := binary.BigEndian.AppendUint64(nil, uint64(len(w.firsts)))
	for _, first := range w.firsts {
		footer = first.appendTo(footer)
	}
	footer = append(footer, header...)
	_, _ = w.out.Write(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(footer, uint64(len(footer))), crc32.Checksum(footer, castagnoli)))
	if err := cmp.Or(err, w.out.Flush(), w.file.Close()); err != nil {
		return nil, err
	}
	w.file = nil
	return new(w.run), nil
}

// discard removes the file, unless it was finished.
func (w *runWriter) discard() {
	if w.file != nil {
		w.file.Close()
		os.Remove(w.path)
	}
}

// loadRun returns nil for a file that is not a whole run of this version.
func loadRun(path string) *run {
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil
	}
	end, trailer := info.Size()-trailerBytes, make([]byte, trailerBytes)
	if _, err := f.ReadAt(trailer, end); err != nil || binary.BigEndian.Uint64(trailer) > uint64(end) {
		return nil
	}
	footer := make([]byte, binary.BigEndian.Uint64(trailer))
	if _, err := f.ReadAt(footer, end-int64(len(footer))); err != nil || len(footer) < 8 ||
		crc32.Checksum(footer, castagnoli) != binary.BigEndian.Uint32(trailer[8:]) {
		return nil
	}
	r := &run{path: path}
	blocks, footer := binary.BigEndian.Uint64(footer), footer[8:]
	for ; blocks > 0 && len(footer) >= 16; blocks-- {
		r.firsts, footer = append(r.firsts, keyAt(footer)), footer[16:]
	}
	if json.Unmarshal(footer, &r.runHeader) != nil || r.Version != runVersion {
		return nil
	}
	return r
}

// cursor reads a run forwards. It starts before the first entry. After an error it is at the end.
type cursor struct {
	*run
	file *os.File
	// entry is the current one, if valid is set. rest has those after it in the same block, and nextBlock is the one after that.
	entry        entry
	valid        bool
	buffer, rest []byte
	nextBlock    int
	err          error
}

func (r *run) open() (*cursor, error) {
	f, err := os.Open(r.path)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errIndexDamaged, err)
	}
	return &cursor{run: r, file: f}, nil
}

func (c *cursor) advance() bool {
	if len(c.rest) == 0 && (c.nextBlock == len(c.firsts) || !c.readBlock()) {
		c.valid = false
		return false
	}
	c.entry, c.rest, c.valid = entryAt(c.rest, c.Width), c.rest[c.Width:], true
	return true
}

func (c *cursor) readBlock() bool {
	number := int64(c.nextBlock)
	length := int(min(blockEntries, c.Count-number*blockEntries)) * c.Width
	c.buffer = slices.Grow(c.buffer[:0], length+sumBytes)[:length+sumBytes]
	_, err := c.file.ReadAt(c.buffer, number*int64(blockEntries*c.Width+sumBytes))
	if err != nil || crc32.Update(uint32(number+1), castagnoli, c.buffer[:length]) != binary.BigEndian.Uint32(c.buffer[length:]) {
		c.err, c.nextBlock = fmt.Errorf("%w: block %d of %s cannot be read back", errIndexDamaged, number, c.path), len(c.firsts)
		return false
	}
	c.rest, c.nextBlock = c.buffer[:length], c.nextBlock+1
	return true
}

// seek moves to the first entry whose key is not below k. It never moves back.
func (c *cursor) seek(k key) {
	if c.valid && c.entry.key.compare(k) >= 0 {
		return
	}
	// Entries with the key may begin in the last block that starts below it.
	if c.nextBlock < len(c.firsts) && c.firsts[c.nextBlock].compare(k) < 0 {
		above, _ := slices.BinarySearchFunc(c.firsts[c.nextBlock:], k, key.compare)
		c.nextBlock, c.rest = c.nextBlock+above-1, nil
		c.readBlock()
	}
	below := sort.Search(len(c.rest)/c.Width, func(i int) bool { return keyAt(c.rest[i*c.Width:]).compare(k) >= 0 })
	c.rest = c.rest[below*c.Width:]
	c.advance()
}
