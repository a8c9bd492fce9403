package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/cluster/consensus"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/replication/raftcore"
	"github.com/warrenmq/warren/segment"
)

// formation takes a booting node from its data directory to being some cluster's member. Nothing else changes the metadata meanwhile.
type formation struct {
	env     *env
	options *Options
	// starting ends the wait for a cluster.
	starting context.Context
	greeter  *greeter
	store    *consensus.Store
	meta     *meta.Store
	// hasData says that the node has queues or definitions of its own, which joining a cluster would discard.
	hasData bool
}

func errHasData(name string) error {
	return refuse("node %q holds queues or definitions of its own, which joining would discard: export them, and join with an empty data directory", name)
}

// introduce has the node's greeting follow its identity.
func (f *formation) introduce() {
	who := f.store.Identity()
	f.greeter.update(func(g *greeting) { g.ID, g.Cluster, g.RAM, g.HasData = who.ID, who.Cluster, who.RAM, f.hasData })
}

func (f *formation) forgetMetadata() {
	f.meta.Lock()
	defer f.meta.Unlock()
	f.meta.AcceptLoss()
	f.meta.Replace(nil)
}

// run returns once the node has a cluster. If it is to found one, it calls seed first.
func (f *formation) run(seed func() error) error {
	if err := f.leaveIfAlone(); err != nil || f.store.Identity().Cluster != "" {
		return err
	}
	var warnings logLimiter
	for {
		obstacles, err := f.joinOrFound(seed)
		if err != nil || len(obstacles) == 0 {
			return err
		}
		if reason := strings.Join(obstacles, "; "); warnings.allow(reason) {
			f.env.logger.Warn("waiting to form or join a cluster", "reason", reason)
		}
		if !wake.Pause(f.starting, f.env.pace()/2) {
			return fmt.Errorf("stopped while waiting for a cluster: %w", f.starting.Err())
		}
	}
}

// leaveIfAlone lets a cluster of one with no data join the cluster that its list names.
func (f *formation) leaveIfAlone() error {
	own := f.store.Identity().Cluster
	if own == "" || f.meta.Count(meta.KindNode) != 1 {
		return nil
	}
	listed := f.greeter.probe(f.starting, f.options.Join)
	at := slices.IndexFunc(listed, func(p probed) bool { return p.Cluster != "" && p.Cluster != own })
	if at < 0 {
		return nil
	}
	if f.hasData {
		return fmt.Errorf("cannot join %s: %w", listed[at].dialled, errHasData(f.options.Name))
	}
	f.forgetMetadata()
	defer f.introduce()
	return f.store.Rewrite(func(s *consensus.State) {
		*s = consensus.State{Identity: consensus.Identity{ID: s.Identity.ID, RAM: f.options.RAM}}
	})
}

// joinOrFound joins the cluster of any listed node. If all have answered and none has one, they
// all pick the same founder. It returns why it can do neither yet.
func (f *formation) joinOrFound(seed func() error) (obstacles []string, err error) {
	listed := f.greeter.probe(f.starting, f.options.Join)
	for _, other := range listed {
		if other.failure == nil && other.Cluster == "" {
			continue
		}
		obstacle, err := f.join(&other)
		if err != nil || obstacle == nil {
			return nil, err
		}
		obstacles = append(obstacles, fmt.Sprintf("%s: %v", other.dialled, obstacle))
	}
	if len(obstacles) > 0 {
		return obstacles, nil
	}
	obstacle, err := f.electFounder(listed)
	if err != nil || obstacle != "" {
		return []string{obstacle}, err
	}
	return nil, f.found(seed)
}

// join asks a member to let this node in, and returns why it has not yet, or why it never will.
func (f *formation) join(member *probed) (obstacle, err error) {
	if member.failure != nil {
		return member.failure, nil
	}
	reply, failure := f.greeter.ask(f.starting, member.dialled, joining)
	switch {
	case failure != nil:
		return failure, nil
	case reply.Final:
		return nil, fmt.Errorf("cannot join %s: %s", member.dialled, reply.Refusal)
	case reply.Refusal != "":
		return errors.New(reply.Refusal), nil
	}
	f.env.logger.Info("joined a cluster", "through", reply.From.Name)
	f.forgetMetadata()
	f.meta.Lock()
	err = f.meta.Sync()
	f.meta.Unlock()
	if err != nil {
		return nil, err
	}
	return nil, f.store.Rewrite(func(s *consensus.State) {
		s.Identity.Cluster, s.Identity.Addresses = reply.From.Cluster, reply.Addresses
	})
}

// electFounder says why this node may not found a cluster yet, or nothing if it may.
//
// Nodes can see different lists, as a name gains addresses while they start. So
// each tells the others whom it would choose, and one founds only if all that it sees choose it.
func (f *formation) electFounder(listed []probed) (obstacle string, err error) {
	self := f.greeter.self()
	if len(listed) == 0 {
		listed = []probed{{greeting: self}}
	}
	nodes := map[string]bool{}
	for _, other := range listed {
		nodes[other.ID] = true
	}
	if size := f.options.FoundingSize; len(nodes) < size {
		return fmt.Sprintf("%d nodes have answered, and cluster_formation.target_cluster_size_hint is %d", len(nodes), size), nil
	}
	founder := slices.MinFunc(listed, compareFounders)
	f.greeter.update(func(g *greeting) { g.Founder = founder.ID })
	dissenter := slices.IndexFunc(listed, func(other probed) bool { return other.ID != self.ID && other.Founder != self.ID })
	switch {
	case founder.RAM && nodes[self.ID]:
		return "", errors.New("a cluster needs a disc node, and a node that has data must be one to found it")
	case founder.ID != self.ID:
		return "none of the listed nodes has a cluster yet", nil
	case dissenter >= 0:
		return listed[dissenter].dialled + " has yet to see the same nodes", nil
	}
	return "", nil
}

// compareFounders puts first a node with data, which no other cluster would take, and then a disc node.
// Among those it puts the oldest version first, as the others could not join at a later one's feature level.
func compareFounders(a, b probed) int {
	const withData, disc, ram = 0, 1, 2
	rank := func(node *probed) int {
		switch {
		case node.HasData:
			return withData
		case node.RAM:
			return ram
		}
		return disc
	}
	return cmp.Or(cmp.Compare(rank(&a), rank(&b)), cmp.Compare(a.MaxLevel, b.MaxLevel), strings.Compare(a.ID, b.ID))
}

// found makes the node's metadata the first snapshot of a group of one.
func (f *formation) found(seed func() error) error {
	if err := seed(); err != nil {
		return err
	}
	f.env.logger.Info("founding a cluster")
	// The index is past 1, whose entry Raft would look for instead of sending the snapshot.
	index, self := f.meta.Applied()+2, f.greeter.self()
	changes := []meta.Change{{Op: meta.Put, Entity: self.asMember()}, {Op: meta.Put, Entity: &meta.Progress{Index: index}}}
	changes = append(changes, withoutCluster(&f.meta.State, self.ID, self.ID)...)
	// Starting Raft restores the snapshot into the metadata, so a crash here leaves that as it was.
	return f.store.Rewrite(func(s *consensus.State) {
		*s = consensus.State{Identity: s.Identity, HardState: raftcore.HardState{Term: 1}}
		s.Identity.Cluster, s.Identity.Amnesiac = segment.NewLogID().String(), false
		s.Snapshot = raftcore.Snapshot{
			Index: index, Term: 1, Data: meta.EncodeChanges(changes),
			Configuration: raftcore.Configuration{{ID: self.ID, Voter: true}}, ConfigurationIndex: index,
		}
	})
}

// withoutCluster returns the changes that build a state with no members. In it, what the node
// from held, and what belonged to no node, belongs to the node to. Other queues are left out.
func withoutCluster(state *meta.State, from, to string) []meta.Change {
	changes, _ := meta.DecodeChanges(state.Snapshot()) // Decoding makes copies that may be changed.
	isKept := func(holders ...string) bool { return slices.Contains(holders, from) || holders[0] == "" }
	return slices.DeleteFunc(changes, func(c meta.Change) (drop bool) {
		switch e := c.Entity.(type) {
		case *meta.Node, *meta.Departed, *meta.Progress, *meta.Placement, *meta.Proposal, *meta.Epoch, *meta.Stamp:
			drop = true
		case *meta.Exchange:
			if _, durable := meta.DurableLog(e); durable {
				e.Node = to
			}
		case *meta.Tombstone:
			drop = !isKept(e.Node)
			e.Node = to
		case *meta.Queue:
			drop = !e.Survives() || !isKept(state.PlacementOf(e).Holders...)
			e.Node = to
		}
		return drop
	})
}
