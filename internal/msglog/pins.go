package msglog

import (
	"errors"
	"maps"
	"time"

	"github.com/warrenmq/warren/index"
)

// PinLease is how long a pin outlasts its last use, so that a backup that died holds no disk.
const PinLease = 2 * time.Minute

// ErrPinGone reports a pin that the log does not have.
var ErrPinGone = errors.New("the queue's leader has changed, or it was not read for too long")

// Pins keep messages readable after their state has let go of them. Each has a token of its user's.
type Pins struct{ byToken map[uint64]*pin }

type pin struct {
	ids index.Set
	// fixed says that it takes no more arrivals.
	fixed  bool
	usedAt time.Time
}

// Begin pins some messages, and those that arrive until Fix.
func (p *Pins) Begin(token uint64, ids index.Set) {
	if p.byToken == nil {
		p.byToken = map[uint64]*pin{}
	}
	p.byToken[token] = &pin{ids: ids, usedAt: time.Now()}
}

// Fix stops a pin from growing.
func (p *Pins) Fix(token uint64) {
	if found := p.byToken[token]; found != nil {
		found.fixed = true
	}
}

// Use renews a pin, and returns its messages in a set that lasts while the log's lock is held.
func (p *Pins) Use(token uint64) (*index.Set, error) {
	found := p.byToken[token]
	if found == nil {
		return nil, ErrPinGone
	}
	found.usedAt = time.Now()
	return &found.ids, nil
}

// End lets a pin's messages go.
func (p *Pins) End(token uint64) { delete(p.byToken, token) }

func (p *Pins) isEmpty() bool { return len(p.byToken) == 0 }

func (p *Pins) noteAdded(run index.Run) {
	if p.isEmpty() {
		return
	}
	for _, one := range p.byToken {
		if !one.fixed {
			one.ids.Add(run)
		}
	}
}

// addTo adds the pinned messages to a set, once it has dropped the pins whose leases have run out.
func (p *Pins) addTo(all *index.Set) {
	maps.DeleteFunc(p.byToken, func(_ uint64, one *pin) bool { return time.Since(one.usedAt) > PinLease })
	for _, one := range p.byToken {
		all.AddSet(&one.ids)
	}
}
