package cluster

import (
	"errors"
	"slices"

	"github.com/warrenmq/warren/internal/meta"
)

// apply takes a committed command, from Raft or from the leader's push, unless
// the other came first. It returns the index of the command before.
func (n *Node) apply(index uint64, command []byte) (previous uint64) {
	n.meta.Lock()
	defer n.meta.Unlock()
	if previous = n.meta.Applied(); index > previous {
		_ = n.meta.CommitEncoded(slices.Concat(command, meta.EncodeChanges([]meta.Change{{Op: meta.Put, Entity: &meta.Progress{Index: index}}})))
		if len(command) > 0 {
			n.changed.Store(index)
		}
		n.noteApplied()
	}
	return previous
}

// restore takes a snapshot, unless the metadata is at least as new.
func (n *Node) restore(snapshot []byte) error {
	changes, err := meta.DecodeChanges(snapshot)
	n.meta.Lock()
	defer n.meta.Unlock()
	if slices.ContainsFunc(changes, func(c meta.Change) bool {
		progress, is := c.Entity.(*meta.Progress)
		return is && progress.Index > n.meta.Applied()
	}) {
		n.meta.Replace(changes)
		n.changed.Store(n.meta.Applied())

		n.noteApplied()
	}
	return err
}

// noteApplied copies out what is read without the metadata lock. The caller holds that lock.
func (n *Node) noteApplied() {
	members := make([]*meta.Node, 0, n.meta.Count(meta.KindNode))
	for _, entity := range n.meta.List(meta.KindNode) {
		members = append(members, entity.(*meta.Node))
	}
	if before := n.members.Swap(&members); before != nil && !slices.Equal(*before, members) {
		n.noteNodesChanged()
	}
	n.applied.Store(n.meta.Applied())
	if n.meta.Get(meta.DepartedKey(n.id())) != nil {
		n.noteRemoved()
	}
	n.progress.Raise()
}

// Push is a committed command. Raft tells followers of a commit only with its
// next append or on a timer, and a declaration should wait for neither.
type Push struct {
	Previous, Index uint64
	Command         []byte
}

func (n *Node) takePush(push *Push) error {
	if !n.await(n.options.TickTime, func() bool { return n.applied.Load() >= push.Previous }) {
		return errors.New("the node is behind")
	}
	n.apply(push.Index, push.Command)
	return nil
}
