package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster/consensus"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/meta"
)

// proposer has the leader make this node's changes, whichever node that is.
type proposer struct {
	env      *env
	boot     string
	metadata *metadata
	group    *consensus.Group
	peers    *mesh.Peers
	quorum   *quorum
	leases   *leases
	leader   *leader
	open     openProposals
}

// propose is broker.Cluster's Commit, for a caller that does not hold the metadata's lock.
func (p *proposer) propose(changes []meta.Change, look func()) error {
	if len(changes) == 0 {
		return p.barrier()
	}
	// The leader checks too, but one of an earlier version could only say that it does not know them.
	if err := meta.CheckFeatureLevel(p.metadata.level(), changes); err != nil {
		return err
	}
	open, floor := p.open.add(look)
	once := &meta.Proposal{Node: p.metadata.self, Boot: p.boot, Number: open.number, Floor: floor, Changes: uint64(len(changes))}
	err := p.ask(&request{Command: meta.EncodeChanges(append([]meta.Change{{Op: meta.Once, Entity: once}}, changes...))})
	p.metadata.store.Lock()
	defer p.metadata.store.Unlock()
	p.open.remove(open)
	open.lookOnce() // If a snapshot brought the changes, the present state is the nearest to theirs.
	return err
}

// afterProposal is called under the metadata's lock, as soon as any node's proposal has been applied.
func (p *proposer) afterProposal(applied *meta.Proposal) {
	if applied.Boot != p.boot {
		return
	}
	if open := p.open.find(applied.Number); open != nil {
		open.lookOnce()
	}
}

// barrier returns once this node, and all in contact, have every change that was answered before.
func (p *proposer) barrier() error { return p.ask(new(request)) }

// settle returns once every node in contact has what this one has applied.
func (p *proposer) settle() {
	if changed := p.metadata.summary.Load().changed; changed > p.metadata.settled.get() && p.leases.fresh() {
		_ = p.ask(&request{Settle: changed}) // What it would wait for is committed already.
	}
}

// ask has the leader do something, and returns once this node has applied that. It repeats a request whose outcome is unknown.
func (p *proposer) ask(r *request) error {
	e := p.env
	ctx, cancel := context.WithTimeout(e.running, e.patience())
	defer cancel()
	for ctx.Err() == nil {
		if err := p.checkMajority(); err != nil {
			return err
		}
		changed := e.progress.Next()
		answer := p.askOnce(ctx, r)
		if answer.Refusal != "" {
			return &RefusedError{answer.Refusal}
		}
		isApplied := func() bool { return !p.metadata.parted.Load() && p.metadata.applied() >= answer.Index }
		if !answer.Retry && e.await(e.patience(), isApplied) {
			p.metadata.settled.raise(answer.Index)
			return nil
		}
		e.pause(e.pace()/4, changed)
	}
	return fmt.Errorf("%w: no leader answered in %s, and the change may or may not take effect", broker.ErrNoMajority, e.patience())
}

func (p *proposer) checkMajority() error {
	e := p.env
	if reason := context.Cause(e.member); reason != nil {
		return fmt.Errorf("%w: %w", broker.ErrNoMajority, reason)
	}
	// Just after a boot the links are still coming up.
	grace := max(e.pace(), 5*e.pace()-e.uptime())
	if e.await(grace, func() bool { return !p.quorum.inMinority() }) {
		return nil
	}
	total, up := p.quorum.discNodes()
	return fmt.Errorf("%w: this node reaches %d of %d", broker.ErrNoMajority, up, total)
}

func (p *proposer) askOnce(ctx context.Context, r *request) outcome {
	if p.group.Leading() && !p.group.Stalled() {
		return p.leader.handle(r)
	}
	node := p.group.Leader()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// A leader whose disk hangs never answers, so a slow call is given up once that node no longer leads.
	watch := time.AfterFunc(p.env.tick, func() {
		p.env.await(p.env.patience(), func() bool { return ctx.Err() != nil || p.group.Leader() != node })
		cancel()
	})
	defer watch.Stop()
	answer, err := leadCall.Call(ctx, p.peers.To(node), *r)
	if err != nil {
		return outcome{Retry: true}
	}
	return answer
}

// openProposals is this node's proposals that have yet to be answered, in order of number.
type openProposals struct {
	mu   sync.Mutex
	last uint64
	open []*openProposal
}

type openProposal struct {
	number uint64
	// look is guarded by the metadata's lock, and cleared once it has been called.
	look func()
}

// add also returns the lowest number that is still open.
func (ps *openProposals) add(look func()) (added *openProposal, floor uint64) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.last++
	added = &openProposal{ps.last, look}
	ps.open = append(ps.open, added)
	return added, ps.open[0].number
}

func (ps *openProposals) remove(ended *openProposal) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.open = slices.DeleteFunc(ps.open, func(p *openProposal) bool { return p == ended })
}

func (ps *openProposals) find(number uint64) *openProposal {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if at := slices.IndexFunc(ps.open, func(p *openProposal) bool { return p.number == number }); at >= 0 {
		return ps.open[at]
	}
	return nil
}

func (p *openProposal) lookOnce() {
	if p.look != nil {
		p.look()
		p.look = nil
	}
}
