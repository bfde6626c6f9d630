package warehousesink

import (
	"bufio"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"millrace/internal/fault"
	"millrace/internal/record"
)

// A partition's blocks start small, since there may be thousands of partitions, and grow with it.
const (
	firstBlock = 512
	lastBlock  = 128 << 10
)

// buffers is rows sorted by table and partition, in memory and in one spool file.
type buffers struct {
	tables map[*route]map[string]*buffer
	all    []*buffer
	// bytes is the size of all rows. memory is the size of the blocks in memory, and overflow is the part of memory that
	// only waits to be spilled.
	bytes, memory, overflow int64

	spool   *os.File
	spooled int64
}

// buffer is one partition's packed rows: first those on disk, then those in memory. No row straddles two pieces.
type buffer struct {
	route *route
	key   string
	// open is set on those that may stay in memory.
	open    bool
	extents []extent
	blocks  [][]byte
	rows    int
	bytes   int64
}

// extent is a range of the spool file. Its checksum keeps corrupted rows from being published.
type extent struct {
	start, length int64
	sum           uint32
}

var errSpoolDamaged = fault.New("state folder", "rows that waited on disk for a flush have come back changed").
	WithFix("check that disk, and run again; the task will read them anew")

func newBuffers() *buffers { return &buffers{tables: map[*route]map[string]*buffer{}} }

// add returns the number of the table's partitions if the row has begun a new one, and otherwise 0.
func (b *buffers) add(r *route, key, row []byte, maxOpen int) (partitions int) {
	table := b.tables[r]
	to := table[string(key)]
	if to == nil {
		if table == nil {
			table = map[string]*buffer{}
			b.tables[r] = table
		}
		to = &buffer{route: r, key: string(key), open: len(table) < maxOpen}
		table[to.key], b.all = to, append(b.all, to)
		partitions = len(table)
	}
	last := len(to.blocks) - 1
	if last < 0 || cap(to.blocks[last])-len(to.blocks[last]) < len(row) {
		size := firstBlock
		if last >= 0 {
			size = min(lastBlock, 2*cap(to.blocks[last]))
		}
		size = max(size, len(row))
		to.blocks, last = append(to.blocks, make([]byte, 0, size)), last+1
		b.memory += int64(size)
		if !to.open {
			b.overflow += int64(size)
		}
	}
	to.blocks[last] = append(to.blocks[last], row...)
	to.rows++
	to.bytes += int64(len(row))
	b.bytes += int64(len(row))
	return partitions
}

// spill moves the chosen buffers' blocks to the spool file, in one sequential write.
func (b *buffers) spill(dir string, chosen func(*buffer) bool) (err error) {
	if b.spool == nil {
		b.spool, err = nameless(dir)
		if err != nil {
			return err
		}
	}
	out := bufio.NewWriterSize(b.spool, lastBlock)
	for _, from := range b.all {
		if !chosen(from) {
			continue
		}
		for i, block := range from.blocks {
			if _, err := out.Write(block); err != nil {
				return err
			}
			length := int64(len(block))
			if n := len(from.extents); i > 0 && from.extents[n-1].length+length <= lastBlock {
				last := &from.extents[n-1]
				last.length, last.sum = last.length+length, crc32.Update(last.sum, crc32.IEEETable, block)
			} else {
				from.extents = append(from.extents, extent{b.spooled, length, crc32.ChecksumIEEE(block)})
			}
			b.spooled, b.memory = b.spooled+length, b.memory-int64(cap(block))
		}
		from.blocks = nil
	}
	b.overflow = 0
	return out.Flush()
}

// nameless returns an unlinked temporary file, which disappears with the process.
func nameless(dir string) (*os.File, error) {
	if dir != "" {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
	}
	file, err := os.CreateTemp(dir, "partitions")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

func (b *buffers) close() {
	if b.spool != nil {
		b.spool.Close()
	}
}

func (b *buffer) part(spool io.ReaderAt, memory int64) *Part {
	rows := func(yield func(record.Row, error) bool) {
		row := make(record.Row, b.route.layout.width())
		each := func(packed []byte) bool {
			for len(packed) > 0 {
				if packed = unpack(row, packed); !yield(row, nil) {
					return false
				}
			}
			return true
		}
		var piece []byte
		for _, e := range b.extents {
			piece = slices.Grow(piece[:0], int(e.length))[:e.length]
			if _, err := spool.ReadAt(piece, e.start); err != nil || crc32.ChecksumIEEE(piece) != e.sum {
				yield(nil, errors.Join(errSpoolDamaged, err))
				return
			}
			if !each(piece) {
				return
			}
		}
		for _, block := range b.blocks {
			if !each(block) {
				return
			}
		}
	}
	return &Part{Partition: valuesOf(b.key), Count: b.rows, Bytes: b.bytes, Rows: rows, Memory: memory}
}
