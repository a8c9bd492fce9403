package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
)

const (
	// maxBatchBytes bounds the commands that share a Raft entry.
	maxBatchBytes = 128 << 10
	lingerTime    = 2 * time.Millisecond
)

// Request is something that only the leader can do: a command, or one change of membership.
type Request struct {
	Command []byte
	// Settle, unless it is zero, asks only that all in contact have applied that index.
	Settle uint64
	// Enrol adds or updates a member. New says that it is joining.
	Enrol *meta.Node
	New   bool
	// Remove names a member, whose durable queues go with it if Force is set.
	Remove string
	Force  bool
}

// Outcome is the leader's answer.
type Outcome struct {
	// Index is of the entry that did it.
	Index uint64
	// Retry says that it may work later or elsewhere, and Refusal why it never will.
	Retry   bool
	Refusal string
}

// RefusedError is the leader's reason for not changing the membership.
type RefusedError struct{ Reason string }

func (e *RefusedError) Error() string { return e.Reason }

// patience covers noticing that the leader is down or stalled, an election, and a push that is not answered.
func (n *Node) patience() time.Duration { return 3*n.options.TickTime + time.Second }

// ask has the leader do something. Every request may be repeated, so one whose outcome is unknown is.
func (n *Node) ask(request *Request) error {
	ctx, cancel := context.WithTimeout(n.running, n.patience())
	defer cancel()
	for ctx.Err() == nil {
		if n.isRemoved() {
			return fmt.Errorf("%w: %w", broker.ErrNoMajority, ErrRemoved)
		}

		// Just after a boot the links are still coming up.
		if n.inMinority() && !n.await(max(n.pace(), 5*n.pace()-time.Since(n.started)), func() bool { return !n.inMinority() }) {
			total, reachable := n.discNodes()
			return fmt.Errorf("%w: this node reaches %d of %d", broker.ErrNoMajority, reachable, total)
		}
		changed, outcome := n.progress.Next(), Outcome{Retry: true}
		if p := n.peers.get(n.leader()); n.leading.Load() {
			outcome = n.lead(request)
		} else if p != nil {
			outcome = n.askPeer(ctx, p, request)
		}
		if outcome.Refusal != "" {
			return &RefusedError{outcome.Refusal}
		} else if !outcome.Retry && n.await(n.patience(), func() bool { return n.applied.Load() >= outcome.Index }) {
			raiseTo(&n.settled, outcome.Index)
			return nil
		}
		n.pause(n.pace()/4, changed)
	}
	return fmt.Errorf("%w: no leader answered in %s, and the change may or may not take effect", broker.ErrNoMajority, n.patience())
}

// askPeer gives up once another node leads, as a leader whose disk hangs never answers.
func (n *Node) askPeer(ctx context.Context, leader *peer, request *Request) Outcome {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watch := time.AfterFunc(n.options.TickTime, func() {
		n.await(n.patience(), func() bool { return ctx.Err() != nil || n.leader() != leader.ID })
		cancel()
	})
	defer watch.Stop()
	answer, err := callOn[Outcome](ctx, leader, streamFor(len(request.Command)), "Lead", request)
	if err != nil {
		return Outcome{Retry: true}
	}
	return *answer
}

// lead carries out a request on the leader.
func (n *Node) lead(request *Request) Outcome {
	if !n.leading.Load() {
		return Outcome{Retry: true}
	} else if request.Settle != 0 && request.Settle <= n.settled.Load() {
		return Outcome{Index: request.Settle}
	}
	var index uint64
	var err error
	if request.Enrol != nil || request.Remove != "" {
		index, err = n.changeMembership(request)
	} else {
		index, err = n.replicate(request.Command)
	}
	if refusal, refused := errors.AsType[*RefusedError](err); refused {
		return Outcome{Refusal: refusal.Reason}
	}
	return Outcome{Index: index, Retry: err != nil}
}

// proposals gathers the commands that arrive while one entry is being committed, for the next.
type proposals struct {
	mu      sync.Mutex
	waiting []*batch
	running bool
	// count is the commands that wait. Full closes when it reaches expected.
	count, expected int
	full            chan struct{}
}

type batch struct {
	command []byte
	count   int
	done    chan struct{}
	index   uint64
	err     error
}

// replicate returns once every node in contact has applied the command.
func (n *Node) replicate(command []byte) (uint64, error) {
	ps := &n.proposals
	ps.mu.Lock()
	if last := len(ps.waiting) - 1; last < 0 || len(ps.waiting[last].command)+len(command) > maxBatchBytes {
		ps.waiting = append(ps.waiting, &batch{done: make(chan struct{})})
	}
	b := ps.waiting[len(ps.waiting)-1]
	b.count++
	if ps.count++; ps.full != nil && ps.count >= ps.expected {
		close(ps.full)
		ps.full = nil
	}
	if b.command = append(b.command, command...); !ps.running {
		ps.running = true
		go n.commitBatches()
	}
	ps.mu.Unlock()
	<-b.done
	return b.index, b.err
}

func (n *Node) commitBatches() {
	ps := &n.proposals
	for ps.mu.Lock(); len(ps.waiting) > 0; ps.mu.Lock() {
		b := ps.waiting[0]
		ps.waiting[0], ps.waiting, ps.count = nil, ps.waiting[1:], ps.count-b.count
		ps.mu.Unlock()
		m := n.group.get()
		future := m.Apply(b.command, n.patience())
		if b.err = m.wait(future); b.err != nil {
			close(b.done)
			continue
		}
		b.index = future.Index()
		go func() {
			n.pushAll(&Push{future.Response().(uint64), b.index, b.command})
			raiseTo(&n.settled, b.index)

			close(b.done)
		}()
		n.linger(b.count)
	}
	ps.running = false
	ps.mu.Unlock()
}

// linger gives the clients that were just answered a moment to ask again. An
// entry costs three syncs and four calls whatever it holds, and without this
// busy clients settle into several small groups that take turns.
func (n *Node) linger(answered int) {
	ps, full := &n.proposals, make(chan struct{})
	ps.mu.Lock()
	ps.expected, ps.full = ps.count+answered, full
	ps.mu.Unlock()
	n.pause(lingerTime, full)
}
