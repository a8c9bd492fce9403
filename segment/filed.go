package segment

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/vfs"
)

// Filed returns the body that a publish record names, if that has a file of its own.
func (r *Record) Filed() (reference body.Reference, filed bool) {
	if r.Kind != KindPublish || r.Flags&FlagFiled == 0 {
		return reference, false
	}
	publish, err := r.Publish()
	if err != nil || len(r.Payload) < publishPrefixBytes+len(reference.ID) {
		return reference, false
	}
	reference = body.Reference{ID: body.ID(r.Payload[len(r.Payload)-len(reference.ID):]), Size: publish.BodyBytes}
	return reference, reference.Valid()
}

// Links are the log's to the files of its messages' bodies.
func (l *Log) Links() *body.Links { return l.links }

func (l *Log) link(id MessageID, incoming *body.Body) error {
	if err := l.links.Add(uint64(id), incoming); err != nil {
		return l.failed(err)
	}
	return nil
}

// linkEntry links to the body that another node's entry names. If the store does not
// have that, the message is left with no link, not even one that a lost entry made.
func (l *Log) linkEntry(r *Record) error {
	reference, filed := r.Filed()
	if !filed {
		return nil
	}
	if incoming := l.store.bodies.Find(reference); incoming != nil {
		defer incoming.Release()
		return l.link(r.First, incoming)
	}
	if err := vfs.IgnoreMissing(l.store.fs.Remove(body.PathIn(l.dir, uint64(r.First)))); err != nil {
		return l.failed(err)
	}
	return nil
}

// bodyPath is where the file's log has the body of a filed message.
func (l Large) bodyPath(id MessageID) string { return body.PathIn(l.file.dir, uint64(id)) }

// HasBody reports whether the file's log has a link for a filed message. One that cannot be opened now counts.
func (l Large) HasBody(id MessageID) bool {
	handle, err := l.file.table.fs.OpenReadOnly(l.bodyPath(id))
	if err == nil {
		_ = handle.Close() // Nothing was written through it.
	}
	return !errors.Is(err, fs.ErrNotExist)
}

// ReadFiled returns the message whose record is at an offset, with a hold on its body, which has
// yet to be verified. A body that has no file is a *body.Damage.
func (l Large) ReadFiled(offset int64, id MessageID) (*message.Message, error) {
	r, err := l.recordAt(offset)
	if err != nil && l.mends(offset) {
		r, err = l.recordAt(offset)
	}
	if err != nil {
		return nil, err
	}
	reference, filed := r.Filed()
	if !filed || r.First != id {
		return nil, ErrCorrupt
	}
	m, _, err := r.onlyMessage()
	if err != nil {
		return nil, err
	}
	m.Body = nil
	m.Large, err = l.file.table.bodies.Open(l.bodyPath(id), reference, func(d body.Damage) {
		if l.file.onMended != nil {
			l.file.onMended(Damage{File: l.file, Body: d.Path, Offset: d.Offset, End: d.End})
		}
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &body.Damage{Path: l.bodyPath(id)}
	}
	return m, err
}

func (l Large) recordAt(offset int64) (Record, error) {
	r, err := l.peekAt(offset)
	if err != nil {
		return r, err
	}
	return l.readPeeked(r)
}

// Verify reads all of a body that ReadSpilled or ReadFiled has returned.
func (l Large) Verify(large *body.Body) error { return l.file.table.bodies.Verify(large) }

// OpenBody returns that of a filed message in a durable log, which need not be open.
func (s *Store) OpenBody(log LogID, id MessageID, reference body.Reference) (*body.Body, error) {
	return s.bodies.Open(body.PathIn(s.LogDir(Durable, log), uint64(id)), reference, nil)
}

// QuarantineBody takes a damaged body from the log, and keeps its bytes. Any goroutine may call it.
func (l *Log) QuarantineBody(id MessageID) error {
	s, path := l.store, body.PathIn(l.dir, uint64(id))
	if err := vfs.MkdirAll(s.fs, s.QuarantineDir()); err != nil {
		return err
	}
	kept := filepath.Join(s.QuarantineDir(), filepath.Base(l.dir)+"-"+strings.TrimSuffix(filepath.Base(path), body.Extension)+".bad")
	return vfs.IgnoreMissing(s.fs.Rename(path, kept))
}

func newBodyStore(s *Store) *body.Store {
	return body.NewStore(s.fs, filepath.Join(s.dir, incomingDir), body.Options{
		Budget: s.options.BodyBudget,
		Refusal: func() error {
			if s.Full() {
				return ErrFull
			}
			return nil
		},
		OnFailure: func(err error) {
			s.noteFailure(err)
			if !errors.Is(err, ErrFull) {
				s.warn("storing a large body", err)
			}
		},
	})
}
