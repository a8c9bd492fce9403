package parity

import (
	"errors"
	"io"
	"slices"

	"github.com/klauspost/reedsolomon"
)

// Encoder makes the parity of the bytes that are written to it.
type Encoder struct {
	layout layout
	code   reedsolomon.Encoder
	// row has the bytes that have yet to fill one.
	row     []byte
	written int64
	rowsIn  int
	table   []byte
	parity  [][]byte
}

// NewEncoder returns an encoder for exactly so many bytes.
func NewEncoder(length int64) (*Encoder, error) {
	if length <= 0 {
		return nil, errors.New("there is nothing to protect")
	}
	l := layoutFor(length)
	code, err := l.newCode()
	if err != nil {
		return nil, err
	}
	return &Encoder{
		layout: l, code: code, row: make([]byte, 0, l.rowBytes()),
		table: make([]byte, 0, l.tableBytes()), parity: reedsolomon.AllocAligned(parityRows, l.rowBytes()),
	}, nil
}

// Write implements io.Writer.
func (e *Encoder) Write(raw []byte) (int, error) {
	if e.written+int64(len(raw)) > e.layout.length {
		return 0, io.ErrShortWrite
	}
	e.written += int64(len(raw))
	for rest := raw; len(rest) > 0; {
		taken := min(len(rest), cap(e.row)-len(e.row))
		e.row = append(e.row, rest[:taken]...)
		rest = rest[taken:]
		if len(e.row) < cap(e.row) {
			break
		}
		if err := e.endRow(); err != nil {
			return 0, err
		}
	}
	return len(raw), nil
}

// endRow pads the row with zeros, and adds it to the parity.
func (e *Encoder) endRow() error {
	row := e.row[:cap(e.row)]
	clear(row[len(e.row):])
	e.addSums(row)
	e.row = e.row[:0]
	e.rowsIn++
	return e.code.EncodeIdx(row, e.rowsIn-1, e.parity)
}

func (e *Encoder) addSums(row []byte) {
	for shard := range slices.Chunk(row, shardBytes) {
		e.table = le.AppendUint32(e.table, sum(shard))
	}
}

// Finish returns the parity file. The seed ties it to the file that it protects.
func (e *Encoder) Finish(seed uint64) ([]byte, error) {
	if e.written < e.layout.length {
		return nil, io.ErrUnexpectedEOF
	}
	if len(e.row) > 0 {
		if err := e.endRow(); err != nil {
			return nil, err
		}
	}
	for _, row := range e.parity {
		e.addSums(row)
	}
	file := e.layout.appendHeader(make([]byte, 0, e.layout.fileBytes()), seed)
	file = append(file, e.table...)
	file = le.AppendUint32(file, sum(e.table))
	for _, row := range e.parity {
		file = append(file, row...)
	}
	return file, nil
}

// Of returns the parity file of some bytes.
func Of(protected []byte, seed uint64) ([]byte, error) {
	e, err := NewEncoder(int64(len(protected)))
	if err != nil {
		return nil, err
	}
	if _, err = e.Write(protected); err != nil {
		return nil, err
	}
	return e.Finish(seed)
}

// Size is that of the parity file of so many bytes.
func Size(length int64) int64 { return int64(layoutFor(length).fileBytes()) }
