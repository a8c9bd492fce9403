package segment

import (
	"fmt"
	"iter"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/vfs"
)

// WriteRescued durably stores messages that a log is about to lose, in a file that belongs to no log.
func (s *Store) WriteRescued(from LogID, descriptor []byte, batches iter.Seq2[MessageID, *Batch]) error {
	s.rescuing.Lock()
	defer s.rescuing.Unlock()
	l := s.newLog(LogConfig{Class: rescuedClass, Descriptor: descriptor}, nil)
	l.config.ID = from
	if err := vfs.MkdirAll(s.fs, l.dir); err != nil {
		return err
	}
	files, unfinished, err := s.listFiles(l.dir)
	if err != nil {
		return err
	}
	for _, path := range unfinished {
		s.warn("removing a leftover file", s.fs.Remove(path))
	}
	if len(files) > 0 {
		l.nextNumber = files[len(files)-1].Number + 1
	}
	_, err = l.writeBatches(newName(l.nextNumber, 1), batches, func(*Record) error { return nil })
	return err
}

// Rescued lists the files that WriteRescued has written, oldest first.
func (s *Store) Rescued() ([]*File, error) { return s.Files(rescuedClass, LogID{}) }

// RemoveRescued durably deletes a file whose messages are safe elsewhere.
func (s *Store) RemoveRescued(file *File) error { return s.dispose(file.dir, []*File{file}, true, 0) }

// QuarantineRescued keeps for the operator a file whose messages have nowhere to go.
func (s *Store) QuarantineRescued(file *File) error { return s.quarantine(file) }

// Messages yields those of a file that has only whole ones, such as a rescued file. Each lasts
// until the next step. Damage yields ErrCorrupt, after which the rest follow.
func (f *File) Messages() iter.Seq2[*message.Message, error] {
	return func(yield func(*message.Message, error) bool) {
		var spilled []byte
		for r, err := range f.Records() {
			more := true
			switch {
			case err != nil:
				more = yield(nil, err)
			case r.Kind == KindGap:
				more = yield(nil, fmt.Errorf("offset %d of %s: %w", r.Offset, f.Path(), ErrCorrupt))
			case r.Kind == KindChunk:
				spilled = append(spilled, r.Payload...)
				continue
			case r.Kind == KindPublish:
				more = yieldMessages(&r, spilled, yield)
			}
			spilled = nil
			if !more {
				return
			}
		}
	}
}

func yieldMessages(r *Record, spilled []byte, yield func(*message.Message, error) bool) bool {
	publish, _ := r.Publish() // Messages gives the same error.
	walk, err := r.Messages(nil)
	if err != nil {
		return yield(nil, err)
	}
	isSpilled := r.Flags&FlagSpilled != 0
	if isSpilled && int64(len(spilled)) != publish.BodyBytes {
		return yield(nil, ErrCorrupt)
	}
	for walk.Next() {
		if isSpilled {
			walk.Body = spilled
		}
		if !yield(&walk.Message, nil) {
			return false
		}
	}
	return walk.Err() == nil || yield(nil, walk.Err())
}
