package cluster

import (
	"context"
	"errors"
	"sync"

	"github.com/warrenmq/warren/internal/mesh"
)

var pushCall = mesh.Procedure[push, mesh.None]{Name: "metadata.push", Lane: mesh.Control}

// push is a committed command, and the index of the command before it. Raft tells followers
// of a commit only with its next append or on a timer, and a declaration should wait for neither.
type push struct {
	Previous, Index, Term uint64
	Command               []byte
}

// pusher has every node apply a command as soon as it is committed.
type pusher struct {
	env      *env
	metadata *metadata
	peers    *peerTable
	leases   *leases
	// admit is merger.admit.
	admit func(leader string, term uint64) error
	// propose is consensus.Group.Propose.
	propose func(command []byte) (uint64, error)
}

// commit is called for one command at a time.
func (p *pusher) commit(command []byte) (push, error) {
	index, err := p.propose(command)
	if err != nil {
		return push{}, err
	}
	now := p.metadata.summary.Load()
	if now.applied != index || now.previous == 0 {
		return push{}, errors.New("another leader has taken over")
	}
	return push{Previous: now.previous, Index: index, Term: now.timeline().LastTerm(), Command: command}, nil
}

// publish returns once every other node has applied a command, or knows that it is not fresh.
func (p *pusher) publish(committed push) {
	ctx, cancel := context.WithTimeout(p.env.running, p.env.tick)
	defer cancel()
	var pushing sync.WaitGroup
	for _, to := range p.peers.all() {
		if to.lagging.Load() {
			continue
		}
		pushing.Go(func() {
			if _, err := pushCall.Call(ctx, to, committed); err != nil {
				to.missed.raise(committed.Index)
				to.lagging.Store(true)
				return
			}
			to.applied.raise(committed.Index)
		})
	}
	pushing.Wait()
	p.leases.awaitHolders(committed.Index)
	p.metadata.settled.raise(committed.Index)
}

func (p *pusher) take(from string, committed push) (mesh.None, error) {
	if err := p.admit(from, committed.Term); err != nil {
		return mesh.None{}, err
	}
	if !p.env.await(p.env.tick, func() bool { return p.metadata.applied() >= committed.Previous }) {
		return mesh.None{}, errors.New("the node is behind")
	}
	p.metadata.Apply(committed.Index, committed.Term, committed.Command)
	if p.metadata.applied() < committed.Index || p.metadata.parted.Load() {
		return mesh.None{}, errors.New("the node cannot apply the command")
	}
	return mesh.None{}, nil
}
