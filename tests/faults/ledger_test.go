package faults

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"syscall"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/segment"
)

// message is what was published. It never changes.
type message struct {
	id int
	// home is the queue that it was routed to, and next the one that it may be forwarded to.
	home, next string
	priority   uint8
	persistent bool
	// shared says that it is also routed to mirror, and streamed that its body arrives in parts.
	shared, streamed bool
	properties, body []byte
}

func (m *message) String() string {
	return fmt.Sprintf("message %d of %s (%d bytes)", m.id, m.home, len(m.body))
}

// entry is what clients know of a message.
type entry struct {
	*message
	confirmed, nacked bool
	// released says that a client has asked for it to go, so it may be missing.
	released bool
	// releasedInMirror is the same for a shared message's other copy.
	releasedInMirror bool
	// gone says that the broker has said so, so it must be missing. Doomed
	// becomes gone once a failing disk has recovered.
	gone, doomed bool
	// delivered says that its home queue must flag any repeat.
	delivered bool
	// offset is where a stream's reader has seen it, if it has been delivered.
	offset segment.MessageID
	// unroutable says that its home was not there. Forgotten says that a client has asked for it
	// to go from the history, and erased that the broker has said so.
	unroutable, forgotten, erased bool
}

func (e entry) owed() bool {
	if e.home == events {
		return (e.confirmed || e.delivered) && !e.released
	}
	return e.confirmed && e.persistent && !e.released
}

func (e entry) owedInMirror() bool {
	return e.confirmed && e.persistent && e.shared && !e.releasedInMirror
}

// knowledge is a ledger's contents at one instant.
type knowledge struct {
	entries []entry
	// declared says which entities must or must not exist. Others may or may not.
	declared map[meta.Key]bool
	history  []string
	// wasFull says that the disk has had no room, for which history is given up. HasFailed says that it has failed in any way.
	wasFull, hasFailed bool
}

func (k knowledge) clone() knowledge {
	k.entries, k.declared, k.history = slices.Clone(k.entries), maps.Clone(k.declared), slices.Clip(k.history)
	return k
}

// ledger is the oracle. A permission is entered before the call that gives it,
// and a promise after the call that makes it, so it is true at every instant.
type ledger struct {
	sync.Mutex
	knowledge
	// shaky says that the disk has failed a call, and the broker may not have recovered yet.
	shaky bool
}

func (l *ledger) update(change func()) {
	l.Lock()
	defer l.Unlock()
	change()
}

// shake notes that the disk is about to fail calls with an error.
func (l *ledger) shake(err error) {
	l.update(func() { l.shaky, l.hasFailed, l.wasFull = true, true, l.wasFull || errors.Is(err, syscall.ENOSPC) })
}

func (l *ledger) note(format string, args ...any) {
	l.update(func() { l.history = append(l.history, fmt.Sprintf(format, args...)) })
}

const idBytes = 4

// add enters a message that is about to be published, and gives it its ID and a compressible body.
func (l *ledger) add(m message, size int) *message {
	l.update(func() {
		m.id = len(l.entries)
		pattern := binary.BigEndian.AppendUint32(nil, uint32(m.id))
		pattern = fmt.Appendf(pattern, "<%s %d>", m.home, m.id*7919)
		m.body = bytes.Repeat(pattern, size/len(pattern)+1)[:max(size, idBytes)]
		l.entries = append(l.entries, entry{message: &m})
	})
	return &m
}

// identify returns the message that a delivery is a true copy of.
func (k *knowledge) identify(queue string, body []byte) (*entry, error) {
	if len(body) < idBytes || int(binary.BigEndian.Uint32(body)) >= len(k.entries) {
		return nil, fmt.Errorf("%s delivered %.20q, which nobody published", queue, body)
	}
	e := &k.entries[binary.BigEndian.Uint32(body)]
	if !bytes.Equal(body, e.body) {
		return nil, fmt.Errorf("%s delivered %s altered", queue, e)
	} else if queue != e.home && queue != e.next && (queue != mirror || !e.shared) {
		return nil, fmt.Errorf("%s delivered %s", queue, e)
	}
	return e, nil
}

func (e *entry) release(queue string) {
	switch queue {
	case events: // An ack takes nothing out of a stream.
	case mirror:
		e.releasedInMirror = true
	default:
		e.released = true
	}
}
