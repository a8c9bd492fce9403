package link

import (
	"context"
	"errors"
	"time"

	"github.com/warrenmq/warren/internal/routing"
)

const (
	// gateCheckInterval is how often a link looks whether its upstream exchanges are still there.
	gateCheckInterval = 10 * time.Second
	// bindingReviewPause keeps a stream of other changes to the metadata from costing much.
	bindingReviewPause = 10 * time.Millisecond
)

// binder keeps an exchange's bindings on its upstream.
//
// AMQP cannot list bindings, so those left by an earlier connection are unknown. They go
// by replacing the gate: the other gate gets every wanted binding, and only then is the
// old one deleted. Both lead to the buffer meanwhile, which takes a message once.
type binder struct {
	link    *exchangeLink
	attempt *attempt
	conn    Conn
	there   routing.Site

	// active is the gate in use.
	active, spare *gate

	wanted bindingSet
	// changed closes once wanted may be out of date.
	changed  <-chan struct{}
	reviewed time.Time
}

func newBinder(l *exchangeLink, a *attempt, conn Conn, there routing.Site) *binder {
	newGate := func(suffix string) *gate {
		return &gate{link: l, conn: conn, buffer: l.nameBuffer(there), suffix: suffix, bound: bindingSet{}}
	}
	return &binder{link: l, attempt: a, conn: conn, there: there, active: newGate(gateSuffixes[0]), spare: newGate(gateSuffixes[1])}
}

// replaceGate leaves one gate, which has the wanted bindings and no others.
func (b *binder) replaceGate(ctx context.Context, gateType string) error {
	hasActive, err := b.active.exists()
	if err != nil {
		return err
	}
	hasSpare, err := b.spare.exists()
	if err != nil {
		return err
	}
	b.review()
	switch {
	case !hasActive:
		b.swapGates()
	case hasSpare:
		// A replacement was cut short, so either may be the only one with some binding.
		if err = b.takeOver(ctx); err != nil {
			return err
		}
	}
	if err = b.spare.declare(gateType); err != nil {
		return err
	}
	b.swapGates()
	return b.takeOver(ctx)
}

func (b *binder) swapGates() { b.active, b.spare = b.spare, b.active }

// takeOver gives the active gate every wanted binding, and then deletes the spare one.
func (b *binder) takeOver(ctx context.Context) error {
	if err := b.active.bindBuffer(); err != nil {
		return err
	}
	if err := b.bindMissing(ctx); err != nil {
		return err
	}
	return b.spare.delete()
}

func (b *binder) review() {
	b.changed, b.reviewed = b.attempt.changed(), time.Now()
	bindings := b.attempt.broker.Definitions.BindingsFrom(b.link.here.VHost, b.link.downstream.Name)
	b.wanted = b.link.wantedUpstream(bindings, b.there)
}

func (b *binder) isStale() bool {
	select {
	case <-b.changed:
		return time.Since(b.reviewed) > 10*bindingReviewPause
	default:
		return false
	}
}

func (b *binder) bindMissing(ctx context.Context) error {
	for missing := b.missing(); len(missing) > 0; {
		if err := ctx.Err(); err != nil {
			return err
		}
		key := missing[0]
		if err := b.active.bind(key, b.wanted[key]); err != nil {
			return err
		}
		missing = missing[1:]
		if b.isStale() {
			b.review()
			missing = b.missing()
		}
	}
	return nil
}

// missing leaves for last what the spare gate covers, so that a new binding never waits for a replacement.
func (b *binder) missing() []string {
	var urgent, covered []string
	for key := range b.wanted {
		switch {
		case b.active.bound[key] != nil:
		case b.spare.bound[key] != nil:
			covered = append(covered, key)
		default:
			urgent = append(urgent, key)
		}
	}
	return append(urgent, covered...)
}

// follow propagates changes until ctx ends.
func (b *binder) follow(ctx context.Context) (err error) {
	check := time.NewTicker(gateCheckInterval)
	defer check.Stop()
	for err == nil && ctx.Err() == nil {
		err = b.propagate(ctx)
		if err == nil {
			err = b.await(ctx, check.C)
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (b *binder) propagate(ctx context.Context) error {
	if err := b.bindMissing(ctx); err != nil {
		return err
	}
	return b.active.unbindAllBut(b.wanted)
}

// await does the next thing that falls due.
func (b *binder) await(ctx context.Context, check <-chan time.Time) error {
	select {
	case <-ctx.Done():
	case <-b.changed:
		time.Sleep(bindingReviewPause - time.Since(b.reviewed))
		b.review()
	case <-check:
		if err := errors.Join(findExchange(b.conn, b.link.exchange), findExchange(b.conn, b.active.name())); err != nil {
			return err
		}
		return b.active.rebindSome()
	}
	return nil
}
