package parity

import (
	"cmp"
	"errors"
	"io"
	"slices"
)

// File is a parity file whose header has been read.
type File struct {
	src    io.ReaderAt
	layout layout
}

// Open reads the header of a parity file of the given size.
func Open(src io.ReaderAt, size int64, seed uint64) (*File, error) {
	if size < HeaderBytes {
		return nil, ErrUnfinished
	}
	header := make([]byte, HeaderBytes)
	if _, err := src.ReadAt(header, 0); err != nil {
		return nil, err
	}
	l, err := decodeHeader(header, seed, size)
	if err != nil && stopsShort(header) {
		return nil, ErrUnfinished
	}
	if err != nil {
		return nil, err
	}
	return &File{src: src, layout: l}, nil
}

// Length is how many bytes it protects.
func (f *File) Length() int64 { return f.layout.length }

// contents is the rest of a parity file.
type contents struct {
	layout
	table, parity []byte
}

func (f *File) read() (contents, error) {
	raw := make([]byte, f.layout.fileBytes()-HeaderBytes)
	if n, err := f.src.ReadAt(raw, HeaderBytes); n < len(raw) {
		return contents{}, err
	}
	sums := f.layout.tableBytes() - sumBytes
	if le.Uint32(raw[sums:]) != sum(raw[:sums]) {
		return contents{}, ErrMalformed
	}
	return contents{layout: f.layout, table: raw[:sums], parity: raw[sums+sumBytes:]}, nil
}

func (c contents) isIntact(row, column int, shard []byte) bool {
	return le.Uint32(c.table[(row*c.columns+column)*sumBytes:]) == sum(shard)
}

// parityShard returns nil if it is damaged.
func (c contents) parityShard(parityRow, column int) []byte {
	shard := c.parity[parityRow*c.rowBytes()+column*shardBytes:][:shardBytes]
	if !c.isIntact(c.rows+parityRow, column, shard) {
		return nil
	}
	return shard
}

// Check reads the whole parity file, and returns ErrMalformed if any of it is damaged.
func (f *File) Check() error {
	c, err := f.read()
	if err != nil {
		return err
	}
	for row := range parityRows {
		for column := range c.columns {
			if c.parityShard(row, column) == nil {
				return ErrMalformed
			}
		}
	}
	return nil
}

// Patch is the bytes that belong at an offset of the protected file.
type Patch struct {
	Offset int64
	Bytes  []byte
}

// Rebuild returns what it can of the bytes that are changed, missing or unreadable in the protected file, in order.
func (f *File) Rebuild(protected io.ReaderAt) ([]Patch, error) {
	c, err := f.read()
	if err != nil {
		return nil, err
	}
	var patches []Patch
	for _, column := range c.damagedColumns(protected) {
		rebuilt, err := c.rebuildColumn(protected, column)
		if err != nil {
			return nil, err
		}
		patches = append(patches, rebuilt...)
	}
	return joinNeighbours(patches), nil
}

// damagedColumns reads a row at a time. A row that cannot be read makes every column suspect.
func (c contents) damagedColumns(protected io.ReaderAt) []int {
	var columns []int
	raw := make([]byte, c.rowBytes())
	for row := range c.rows {
		offset, _ := c.extent(row, 0)
		wanted := int(min(int64(len(raw)), c.length-offset))
		n, _ := protected.ReadAt(raw[:wanted], offset) // What it lacks is read again, a shard at a time.
		clear(raw[n:])
		for column := range c.columns {
			unread := n < wanted && (column+1)*shardBytes > n
			if unread || !c.isIntact(row, column, raw[column*shardBytes:][:shardBytes]) {
				columns = append(columns, column)
			}
		}
	}
	slices.Sort(columns)
	return slices.Compact(columns)
}

// rebuildColumn returns nothing if too many of the column's shards are damaged, and an error
// if some of those could not be read, as a later try may do better.
func (c contents) rebuildColumn(protected io.ReaderAt, column int) ([]Patch, error) {
	shards := make([][]byte, c.rows, c.rows+parityRows)
	var damaged []int
	var readErr error
	for row := range c.rows {
		offset, size := c.extent(row, column)
		shard := make([]byte, shardBytes)
		n, err := protected.ReadAt(shard[:size], offset)
		if n == size && c.isIntact(row, column, shard) {
			shards[row] = shard
			continue
		}
		damaged = append(damaged, row)
		if !errors.Is(err, io.EOF) {
			readErr = cmp.Or(readErr, err)
		}
	}
	spare := 0
	for row := range parityRows {
		shard := c.parityShard(row, column)
		shards = append(shards, shard)
		if shard != nil {
			spare++
		}
	}
	if len(damaged) == 0 || len(damaged) > spare {
		return nil, readErr
	}
	code, err := c.newCode()
	if err != nil {
		return nil, err
	}
	if err = code.ReconstructData(shards); err != nil {
		return nil, err
	}
	var patches []Patch
	for _, row := range damaged {
		if !c.isIntact(row, column, shards[row]) {
			return nil, ErrMalformed
		}
		offset, size := c.extent(row, column)
		patches = append(patches, Patch{Offset: offset, Bytes: shards[row][:size]})
	}
	return patches, nil
}

// joinNeighbours lets a block be written whole: a write to a part of one that cannot be read fails.
func joinNeighbours(patches []Patch) []Patch {
	slices.SortFunc(patches, func(a, b Patch) int { return cmp.Compare(a.Offset, b.Offset) })
	var joined []Patch
	for _, patch := range patches {
		last := len(joined) - 1
		if last >= 0 && joined[last].Offset+int64(len(joined[last].Bytes)) == patch.Offset {
			joined[last].Bytes = append(joined[last].Bytes, patch.Bytes...)
		} else {
			joined = append(joined, patch)
		}
	}
	return joined
}
