package segment

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync"
)

const scanBufferBytes = 2 * MaxRecordBytes

var scanBuffers = sync.Pool{New: func() any { return new([scanBufferBytes]byte) }}

// Scan yields the verified records of a file from an offset on, and a KindGap
// for each stretch of bytes between them. It stops after an end record or an
// error. A payload lasts until the next step.
func Scan(src io.ReaderAt, seed uint64, from int64) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		buffer := scanBuffers.Get().(*[scanBufferBytes]byte)
		defer scanBuffers.Put(buffer)
		s := scanner{src: src, seed: seed, buffer: buffer[:], at: from, readBytes: 4 << 10}
		for {
			r, err := s.next()
			if errors.Is(err, io.EOF) || !yield(r, err) || err != nil || r.Kind == KindEnd {
				return
			}
		}
	}
}

// Records scans the whole file.
func (f *File) Records() iter.Seq2[Record, error] { return f.RecordsFrom(0) }

// RecordsFrom scans the file from an offset on. It mends what parity can.
func (f *File) RecordsFrom(offset int64) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for r, err := range f.scanAndMend(offset) {
			if err != nil {
				err = &ReadError{File: f, Err: err}
			}
			if !yield(r, err) {
				return
			}
		}
	}
}

// ReadError is why a scan of a file stopped.
type ReadError struct {
	File *File
	Err  error
}

func (e *ReadError) Error() string { return fmt.Sprintf("reading %s: %v", e.File.Path(), e.Err) }
func (e *ReadError) Unwrap() error { return e.Err }

// scanAndMend asks the parity at the first gap or failed read, and then scans again from there.
func (f *File) scanAndMend(offset int64) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		at, asked := offset, false
		for r, err := range Scan(f, f.Seed, at) {
			if !asked && (err != nil || r.Kind == KindGap) {
				asked = true
				retry, mendErr := f.Mend(at)
				if retry {
					Scan(f, f.Seed, at)(yield)
					return
				}
				err = cmp.Or(err, mendErr)
			}
			if !yield(r, err) || err != nil {
				return
			}
			at = r.End
		}
	}
}

type scanner struct {
	src    io.ReaderAt
	seed   uint64
	buffer []byte
	// ahead holds the bytes that have been read from the offset at.
	ahead []byte
	at    int64
	// readBytes starts small, as many scans want only a file's first records.
	readBytes int
	ended     bool
}

// fill reads until want bytes are ahead, or the file ends.
func (s *scanner) fill(want int) error {
	if len(s.ahead) >= want || s.ended {
		return nil
	}
	kept := copy(s.buffer, s.ahead)
	limit := min(len(s.buffer), max(want, kept+s.readBytes))
	s.readBytes = min(4*s.readBytes, len(s.buffer))
	n, err := s.src.ReadAt(s.buffer[kept:limit], s.at+int64(kept))
	s.ahead = s.buffer[:kept+n]
	if s.ended = errors.Is(err, io.EOF); s.ended {
		return nil
	}
	return err
}

func (s *scanner) skip(n int) { s.ahead, s.at = s.ahead[n:], s.at+int64(n) }

// decode returns the record at the current offset, without moving.
func (s *scanner) decode() (Record, error) {
	if err := s.fill(FramingBytes); err != nil {
		return Record{}, err
	}
	if len(s.ahead) == 0 {
		return Record{}, io.EOF
	}
	r, err := PeekRecord(s.ahead, s.seed, s.at)
	if err == nil {
		err = s.fill(int(r.End - r.Offset))
	}
	if err != nil {
		return Record{}, err
	}
	return DecodeRecord(s.ahead, s.seed, s.at)
}

func (s *scanner) next() (Record, error) {
	r, err := s.decode()
	if errors.Is(err, ErrCorrupt) {
		return s.skipGap()
	}
	if err == nil && r.Kind == KindHeader {
		_, err = decodeHeader(r.Payload)
	}
	s.skip(int(r.End - r.Offset))
	return r, err
}

// skipGap moves to the next record that verifies, or to the end of the file.
func (s *scanner) skipGap() (Record, error) {
	start, wanted := s.at, le.AppendUint32(nil, marker(s.seed))
	for {
		s.skip(1)
		if found := bytes.Index(s.ahead, wanted); found >= 0 {
			s.skip(found)
		} else {
			s.skip(max(0, len(s.ahead)-len(wanted)+1))
		}
		switch _, err := s.decode(); {
		case err == nil || errors.Is(err, io.EOF):
			return Record{Kind: KindGap, Offset: start, End: s.at}, nil
		case !errors.Is(err, ErrCorrupt):
			return Record{}, err
		}
	}
}
