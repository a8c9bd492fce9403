package cluster

import (
	"context"
	"errors"
	"maps"
	"net/rpc"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/mesh"
)

// peer is a live link to another node.
type peer struct {
	greeting
	link    *mesh.Link
	clients [queueStream]*rpc.Client
	// remote is this node's use of the peer's queues.
	remote *remoteQueues
	// replicaCalls and fetchCalls are its replicas' use of the peer's.
	replicaCalls, fetchCalls *mesh.StreamCaller
	// contact is zero while the peer is silent, and new each time that it is heard again.
	contact atomic.Uint64
	heard   atomic.Pointer[Ping]
	// lagging says that the leader has stopped waiting for it, until it has caught up.
	lagging atomic.Bool
	// applied is an index that it is known to have, and missed the last that it failed to take in time.
	applied, missed atomic.Uint64

	nudge chan struct{}
}

type peers struct {
	mu    sync.RWMutex
	links map[string]*peer
	// dialling has the nodes with which a link is being set up.
	dialling map[string]bool
	lost     map[string]loss
}

// loss is how the last link to a node ended.
type loss struct {
	at time.Time
	// hungUp says that the node closed it, as the system does for a process that ends.
	hungUp bool
}

// mayRun is false for a node that has hung up, or has not been heard of since this one started.
func (ps *peers) mayRun(id string) bool {
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	lost, known := ps.lost[id]
	return ps.links[id] != nil || known && !lost.hungUp
}

func (ps *peers) get(id string) *peer {
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	return ps.links[id]
}

func (ps *peers) all() []*peer {
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	return slices.SortedFunc(maps.Values(ps.links), func(a, b *peer) int { return strings.Compare(a.Name, b.Name) })
}

// claim reserves the setting up of a link, unless there is one or it is under way.
func (ps *peers) claim(id string) bool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.links[id] != nil || ps.dialling[id] {
		return false
	}
	ps.dialling[id] = true
	return true
}

func (ps *peers) unclaim(id string) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	delete(ps.dialling, id)
}

// runLink serves a link until it fails. It calls linked once the peer is listed, or cannot be.
func (n *Node) runLink(conn *mesh.Conn, dialled bool, who greeting, linked func()) {
	defer context.AfterFunc(n.running, conn.Close)()
	link, err := conn.Link(dialled, int(streams), n.options.TickTime)
	if err != nil {
		linked()
		return
	}
	p := &peer{greeting: who, link: link, nudge: make(chan struct{}, 1), remote: newRemoteQueues(link.Opened[queueStream])}
	// A node whose disk hangs answers pings, and never a call on a queue. Ending the link fails them all.
	p.remote.watch = func() *time.Timer {
		return time.AfterFunc(2*n.patience(), func() { n.endLink(p, errors.New("a call on a queue got no answer")) })
	}
	p.heard.Store(new(Ping))

	p.lagging.Store(true)
	server := rpc.NewServer()
	_ = server.RegisterName(serviceName, service{n, p}) // It fails only for a type with no methods.
	var workers sync.WaitGroup
	for s := range queueStream {
		p.clients[s] = rpc.NewClient(link.Opened[s])
		workers.Go(func() { server.ServeConn(link.Accepted[s]) })
	}
	p.replicaCalls, p.fetchCalls = mesh.NewCaller(link.Opened[replicaStream]), mesh.NewCaller(link.Opened[fetchStream])
	for s, caller := range map[stream]*mesh.StreamCaller{replicaStream: p.replicaCalls, fetchStream: p.fetchCalls} {
		workers.Go(func() { n.endLink(p, caller.Run()) })
		workers.Go(func() {
			n.endLink(p, mesh.ServeCalls(link.Accepted[s], func(request []byte) ([]byte, error) { return n.handleReplicaCall(p.ID, request) }))
		})
	}
	p.contact.Store(n.contacts.Add(1) + 1)
	n.list(p)
	linked()
	workers.Go(func() { n.ping(p) })
	workers.Go(func() { n.endLink(p, n.serveQueues(link)) })
	workers.Go(func() { n.endLink(p, p.remote.run()) })
	<-link.Done()
	n.unlist(p)
	workers.Wait()
}

func (n *Node) endLink(p *peer, cause error) {
	select {
	case <-p.link.Done():
	default:
		n.logger.Debug("closing the link to a node", "node", p.Name, "reason", cause)
	}
	p.link.Close()
}

func (n *Node) list(p *peer) {
	n.peers.mu.Lock()
	if previous := n.peers.links[p.ID]; previous != nil {
		previous.link.Close()
	}
	n.peers.links[p.ID] = p
	n.peers.mu.Unlock()
	n.logger.Info("a node is in contact", "node", p.Name)
	n.progress.Raise()
	n.noteNodesChanged()
}

func (n *Node) unlist(p *peer) {
	n.peers.mu.Lock()
	current := n.peers.links[p.ID] == p
	if current {
		delete(n.peers.links, p.ID)
		n.peers.lost[p.ID] = loss{time.Now(), p.link.HungUp()}
	}
	n.peers.mu.Unlock()
	if current && p.link.HungUp() {
		n.leases.end(p.ID)
	}

	p.contact.Store(0)
	if n.noteNodesChanged(); current && n.running.Err() == nil {
		n.logger.Warn("lost contact with a node", "node", p.Name)
	}
	n.progress.Raise()
}

// Ping is what nodes keep telling each other.
type Ping struct {
	Alarm   string
	Applied uint64
	Settled uint64
	Leads   bool

	// Offered has the links in its configuration file.
	Offered []string
}

func (n *Node) ping(p *peer) {
	for {
		ping := &Ping{Leads: n.surelyLeads(), Applied: n.applied.Load(), Settled: n.settled.Load()}
		if offered := n.offered.Load(); offered != nil {
			ping.Offered = *offered
		}
		if b := n.broker.Load(); b != nil {
			ping.Alarm = b.OwnAlarm()
		}
		sent := n.clock()
		grant, err := callOn[Grant](n.running, p, callStream, "Ping", ping)
		if err != nil {
			return
		}
		if until := sent + int64(n.options.TickTime/2); until > n.answeredUntil.Load() {
			n.answeredUntil.Store(until) // Losing a race with another link's ping only shortens it.
		}
		if n.takeGrant(p, grant, sent); !n.pause(n.pace(), p.nudge) {
			return
		}
	}
}

func (p *peer) pingNow() {
	select {
	case p.nudge <- struct{}{}:
	default:
	}
}

func (n *Node) pingAll() {
	for _, p := range n.peers.all() {
		p.pingNow()
	}
}

// hear takes a ping.
func (n *Node) hear(from *peer, ping *Ping) Grant {
	from.heard.Store(ping)
	raiseTo(&from.applied, ping.Applied)
	raiseTo(&n.settled, ping.Settled)
	if ping.Applied+catchUpSlack >= n.applied.Load() && ping.Applied >= from.missed.Load() {
		from.lagging.Store(false)
	}
	if ping.Leads && !n.Fresh() {
		from.pingNow()
	}
	n.progress.Raise()
	return n.grant(from)
}
