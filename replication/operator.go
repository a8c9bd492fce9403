package replication

import "fmt"

// Command is something that an operator asks of one replica.
type Command uint8

const (
	// Sync has an unsynchronised replica fetch what it lacks, and CancelSync stops that.
	Sync Command = iota + 1
	CancelSync
	// HandOver has the leader pass its leadership to a node.
	HandOver
	// Promote has an unsynchronised leader give up the messages that it cannot fetch, and serve.
	Promote
	// GoOnAlone has a survivor drop the other holders, and serve its own copy.
	GoOnAlone
)

type commandRequest struct {
	Command Command
	// Target is the node that HandOver is for, or empty for the best.
	Target string
}

// operator carries out commands.
type operator struct {
	core    *core
	fetcher *fetcher
}

func (o operator) handleCommand(request commandRequest) error {
	state, err := o.core.open()
	if err != nil {
		return err
	}
	defer o.core.env.worker.wake()
	switch request.Command {
	case Sync:
		return o.setSyncMode(state, syncWanted)
	case CancelSync:
		return o.setSyncMode(state, syncCancelled)
	case HandOver:
		return o.handOver(request.Target)
	case Promote:
		return o.promote()
	case GoOnAlone:
		return o.goOnAlone(state)
	}
	return fmt.Errorf("unknown command %d", request.Command)
}

func (o operator) setSyncMode(state *LogState, mode syncMode) error {
	if state == nil || state.position().unsynchronised {
		o.core.vote.setSyncMode(mode)
		o.fetcher.stats.wanted.Store(mode == syncWanted)
	}
	return o.core.vote.sync()
}

func (o operator) handOver(node string) error {
	l := o.core.leader.Load()
	if l == nil {
		return ErrMoved
	}
	return l.handOver(l.env.ctx, node)
}

func (o operator) promote() error {
	l := o.core.leader.Load()
	if l == nil {
		return ErrMoved
	}
	o.fetcher.fetchNow(l.state)
	missing, err := l.env.storage.Missing(true)
	if err != nil {
		return err
	}
	l.env.storage.DiscardLost(&missing)
	l.serve()
	return nil
}

func (o operator) goOnAlone(state *LogState) error {
	e := o.core.env
	if state != nil {
		o.fetcher.fetchNow(state)
	}
	missing, err := e.storage.Missing(true)
	if err != nil {
		return err
	}
	if err := e.placement.SetHolders(e.placement.Plan(nil).Version, []string{e.peers.self}); err != nil {
		return err
	}
	e.logger.Warn("recovering a queue from this node's copy alone", "queue", e.placement.Label())
	if err := o.core.makeLocal(); err != nil {
		return err
	}
	e.storage.DiscardLost(&missing)
	return nil
}
