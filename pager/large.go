package pager

import (
	"errors"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/segment"
)

// large is a message whose body is not in its record, as a job has left it for a read.
type large struct {
	id segment.MessageID
	// message is nil if the file of its body is damaged or missing.
	message  *message.Message
	verified bool
	used     bool
}

// findLarge is find for such a message.
func (r *Reader) findLarge(at index.Location, verify bool) (*message.Message, func() error, error) {
	m, found := r.background.takeLarge(at.Span.First, verify)
	switch {
	case !found:
		return nil, r.largeJob(at, verify), nil
	case m == nil:
		return nil, nil, &LostError{at.Span.Run}
	}
	return m, nil, nil
}

func (r *Reader) largeJob(at index.Location, verify bool) func() error {
	return func() error {
		m, err := openLarge(at, verify)
		if damage, inBodyFile := errors.AsType[*body.Damage](err); inBodyFile {
			r.reportBadBody(at.Span.First, damage)
		} else if err != nil {
			return r.explain(at, err)
		}
		r.background.mu.Lock()
		defer r.background.mu.Unlock()
		r.background.setLarge(&large{id: at.Span.First, message: m, verified: verify || m == nil})
		return nil
	}
}

func openLarge(at index.Location, verify bool) (*message.Message, error) {
	file := segment.LargeIn(at.Segment.File)
	read := file.ReadSpilled
	if at.Span.Filed {
		read = file.ReadFiled
	}
	m, err := read(at.Span.Offset, at.Span.First)
	if err != nil {
		return nil, err
	}
	if verify {
		if err = file.Verify(m.Large); err != nil {
			m.Large.Release()
			return nil, err
		}
	}
	return m, nil
}

func (r *Reader) reportBadBody(id segment.MessageID, damage *body.Damage) {
	if r.OnBadBody != nil {
		r.OnBadBody(id, damage)
	}
}

// takeLarge returns a message whose body lasts until releaseUsed, or nil for one that is lost.
func (b *background) takeLarge(id segment.MessageID, verified bool) (m *message.Message, found bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := b.large
	if l == nil || l.id != id || verified && !l.verified {
		return nil, false
	}
	if l.message == nil {
		b.large = nil // A replica may fetch it again.
		return nil, true
	}
	l.used = true
	b.held = append(b.held, l.message.Large.Hold())
	return new(*l.message), true
}

// setLarge is called with the lock held.
func (b *background) setLarge(next *large) {
	if b.large != nil && b.large.message != nil {
		b.large.message.Large.Release()
	}
	b.large = next
}
