package cluster

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/warrenmq/warren/internal/cluster/consensus"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/replication/raftcore"
)

// RefusedError is why the cluster will not do something, however often it is asked.
type RefusedError struct{ Reason string }

func (e *RefusedError) Error() string { return e.Reason }

func refuse(format string, args ...any) error { return &RefusedError{fmt.Sprintf(format, args...)} }

var leadCall = mesh.Procedure[request, outcome]{Name: "cluster.lead", Lane: mesh.Control}

// request is something that only the leader can do: a command, or one change of members. Any may be repeated.
type request struct {
	Command []byte
	// Settle, unless it is zero, asks only that all in contact have applied that index.
	Settle uint64
	// Put adds or updates a member. Joining says that it is new.
	Put     *meta.Node
	Joining bool
	// Remove is the ID of a member, whose durable queues go with it if Force is set.
	Remove string
	Force  bool
}

// outcome is the leader's answer.
type outcome struct {
	// Index is of the entry that did it.
	Index uint64
	// Retry says that it may work later or elsewhere, and Refusal why it never will.
	Retry   bool
	Refusal string
}

// leader is the work of the node that leads the metadata.
type leader struct {
	metadata *metadata
	group    *consensus.Group
	peers    *peerTable
	leases   *leases
	batcher  *batcher
	// membership orders the changes of members.
	membership sync.Mutex
}

func (l *leader) handle(r *request) outcome {
	if !l.group.Leading() {
		return outcome{Retry: true}
	}
	if r.Settle != 0 && r.Settle <= l.metadata.settled.get() {
		return outcome{Index: r.Settle}
	}
	do := l.replicateCommand
	if r.Put != nil || r.Remove != "" {
		do = l.changeMembers
	}
	index, err := do(r)
	if refusal, refused := errors.AsType[*RefusedError](err); refused {
		return outcome{Refusal: refusal.Reason}
	}
	return outcome{Index: index, Retry: err != nil}
}

// replicateCommand keeps out of the log what some member could not read, as that would stop it.
func (l *leader) replicateCommand(r *request) (uint64, error) {
	changes, err := meta.DecodeChanges(r.Command)
	if err == nil {
		err = meta.CheckFeatureLevel(l.metadata.level(), changes)
	}
	if err != nil {
		return 0, &RefusedError{err.Error()}
	}
	return l.batcher.replicate(r.Command)
}

func (l *leader) changeMembers(r *request) (uint64, error) {
	l.membership.Lock()
	defer l.membership.Unlock()
	plan := l.planRemoval
	if r.Put != nil {
		plan = l.planPut
	}
	changes, err := plan(r)
	if err != nil {
		return 0, err
	}
	index, err := l.batcher.replicate(meta.EncodeChanges(changes))
	if err != nil {
		return 0, err
	}
	return index, l.reconcileLocked()
}

func (l *leader) planPut(r *request) ([]meta.Change, error) {
	wanted, present := r.Put, l.metadata.member(r.Put.ID)
	namesake := l.metadata.findMember(func(m *meta.Node) bool { return m.Name == wanted.Name && m.ID != wanted.ID })
	switch level := l.metadata.level(); {
	case wanted.ID == "": // Raft would refuse it, and so hold up every later change of members.
		return nil, refuse("node %q has no ID", wanted.Name)
	case l.metadata.hasDeparted(wanted.ID) || present == nil && !r.Joining:
		return nil, &RefusedError{ErrRemoved.Error()}
	case wanted.SupportedLevel() < level:
		return nil, errOutdated(wanted.Name, wanted.SupportedLevel(), level)
	case namesake != nil:
		return nil, refuse("the cluster has a node named %q with another data directory: choose another --node-name, "+
			"or if that one is gone for good, run warren cluster forget", wanted.Name)
	case present != nil && wanted.RAM:
		if err := l.checkDispensable(present, "become a RAM node"); err != nil {
			return nil, err
		}
	}
	return []meta.Change{{Op: meta.Put, Entity: wanted}}, nil
}

func errOutdated(name string, supported, level uint64) error {
	return refuse("the cluster is at feature level %d, and node %q supports up to %d: upgrade that node", level, name, supported)
}

func (l *leader) planRemoval(r *request) ([]meta.Change, error) {
	leaving := l.metadata.member(r.Remove)
	if leaving == nil {
		return nil, nil // An earlier try did it.
	}
	if err := l.checkDispensable(leaving, "leave"); err != nil {
		return nil, err
	}
	onlyCopies := 0
	l.metadata.eachQueue(func(q *meta.Queue, holders []string) {
		if q.Survives() && slices.Equal(holders, []string{leaving.ID}) {
			onlyCopies++
		}
	})
	if onlyCopies > 0 && !r.Force {
		return nil, refuse("node %q has durable queues (%d), which would go with it: delete them first, or force it", leaving.Name, onlyCopies)
	}
	return []meta.Change{{Op: meta.Delete, Entity: leaving}, {Op: meta.Put, Entity: &meta.Departed{ID: leaving.ID}}}, nil
}

// checkDispensable refuses to lose a disc node if the other voters could not go on.
func (l *leader) checkDispensable(leaving *meta.Node, verb string) error {
	if leaving.RAM {
		return nil
	}
	var others, up int
	for _, id := range l.group.Configuration().Voters() {
		if member := l.metadata.member(id); id == leaving.ID || member == nil || member.RAM {
			continue
		}
		others++
		if id == l.metadata.self || l.peers.get(id) != nil {
			up++
		}
	}
	switch {
	case others == 0:
		return refuse("node %q is the last disc node, and cannot %s", leaving.Name, verb)
	case 2*up <= others:
		return refuse("node %q cannot %s now: most of the other disc nodes are down", leaving.Name, verb)
	}
	return nil
}

// reconcile makes Raft's configuration follow the members.
func (l *leader) reconcile() error {
	l.membership.Lock()
	defer l.membership.Unlock()
	return l.reconcileLocked()
}

func (l *leader) reconcileLocked() error {
	configuration := l.group.Configuration()
	for _, member := range l.metadata.members() {
		// A member starts with no vote, and a disc node gets one once it has caught up.
		wanted := raftcore.Server{ID: member.ID}
		if configuration.Has(member.ID) && !member.RAM {
			wanted.Voter = configuration.IsVoter(member.ID) || l.hasCaughtUp(member.ID)
		}
		if slices.Contains(configuration, wanted) {
			continue
		}
		if err := l.group.SetServer(wanted); err != nil {
			return err
		}
		l.leases.renewAuthority()
	}
	for _, server := range configuration {
		if l.metadata.member(server.ID) != nil {
			continue
		}
		if err := l.group.RemoveServer(server.ID); err != nil {
			return err
		}
		l.leases.renewAuthority()
	}
	return nil
}

func (l *leader) hasCaughtUp(id string) bool {
	p := l.peers.get(id)
	return p != nil && !p.lagging.Load() && p.heard.Load().Applied > 0
}
