package cluster

import (
	"context"
	"time"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/segment"
)

// silenceChecks is how many looks in a row must find a peer silent. Counting
// looks, not time, keeps a pause of this node's own from condemning the others.
const silenceChecks = 10

// replicaNetwork is the node's links as its replicas use them.
type replicaNetwork struct{ *Node }

func (n replicaNetwork) Self() string { return n.id() }

func (n replicaNetwork) Peers() (ids []string) {
	for _, p := range n.peers.all() {
		ids = append(ids, p.ID)
	}
	return ids
}

func (n replicaNetwork) Contact(node string) uint64 {
	if p := n.peers.get(node); p != nil {
		return p.contact.Load()
	}
	return 0
}

func (n replicaNetwork) To(node string) mesh.Caller { return replicaCaller{n.peers.get(node)} }

type replicaCaller struct{ peer *peer }

func (c replicaCaller) Call(ctx context.Context, method mesh.Method, encode mesh.Encoder) ([]byte, error) {
	if c.peer == nil {
		return nil, errUnreachable
	}
	caller := c.peer.replicaCalls
	if method.Lane == mesh.CatchUp {
		caller = c.peer.fetchCalls
	}
	return caller.Call(ctx, func(dst []byte) []byte { return encode(field.AppendBytes(dst, method.Name)) })
}

func (n *Node) handleReplicaCall(from string, request []byte) ([]byte, error) {
	r := field.Reader{Rest: request}
	return n.mux.Loopback(from).Call(context.Background(), mesh.Method{Name: r.Text()}, mesh.Raw(r.Rest))
}

func (n *Node) hostReplicas(disk *segment.Store) (err error) {
	n.replicas, err = replication.NewManager(replication.Options{
		Store: disk, Mux: &n.mux, Network: replicaNetwork{n}, Logger: n.logger, SyncRate: n.options.SyncRate,
		StallTime: max(n.options.TickTime/2, time.Second),
		LocalEpoch: func(log segment.LogID) uint64 {
			if h := n.roaming.get(log); h != nil {
				return h.localLeaderEpoch()
			}
			return 0
		},
		OnLeaderChange: func(log segment.LogID) {
			if h := n.roaming.get(log); h != nil {
				h.doubt()
			}
		},
	})
	return err
}

func (n *Node) inContact(node string) bool {
	return node == n.id() || replicaNetwork{n}.Contact(node) != 0
}

func (n *Node) noteNodesChanged() {
	select {
	case n.nodesChanged <- struct{}{}:
	default:
	}
}

// watchPeers is the failure detector for replicated queues. It gives up on a
// silent node well before the link does, as an election loses nothing.
func (n *Node) watchPeers() {
	type hearing struct {
		reads  uint64
		silent int
	}
	heard := map[*peer]hearing{}
	ticker := time.NewTicker(max(n.options.TickTime/5, 3*n.pace(), 300*time.Millisecond) / silenceChecks)
	defer ticker.Stop()
	for {
		select {
		case <-n.running.Done():
			return
		case <-n.nodesChanged:
			n.replicas.NodesChanged()
			for _, h := range n.roaming.all() {
				h.checkRoute()
			}
		case <-ticker.C:
			before := heard
			heard = make(map[*peer]hearing, len(before))
			for _, p := range n.peers.all() {
				now := hearing{reads: p.link.Reads()}
				if now.reads == before[p].reads {
					now.silent = before[p].silent + 1
				}
				heard[p] = now
				n.noteSilence(p, now.silent >= silenceChecks)
			}
		}
	}
}

func (n *Node) noteSilence(p *peer, silent bool) {
	if silent == (p.contact.Load() == 0) {
		return
	} else if silent {
		p.contact.Store(0)
	} else {
		p.contact.Store(n.contacts.Add(1) + 1)
	}
	n.noteNodesChanged()
}
