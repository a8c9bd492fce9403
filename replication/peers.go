package replication

import (
	"context"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/bodytransfer"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/segment"
)

// Network is the other nodes, by ID.
type Network interface {
	Self() string
	// Peers returns the nodes that there is a link to.
	Peers() []string
	// Contact is the failure detector's word on a node. It is zero for one that is down
	// or silent, and otherwise changes whenever a call to it may have been lost.
	Contact(node string) uint64
	// To returns the way to call a node.
	To(node string) mesh.Caller
}

// peers makes a node's calls to replicas, its own included.
type peers struct {
	self         string
	network      Network
	loopback     mesh.Caller
	bodies       *bodytransfer.Service
	tasks        *tasks
	largeAppends slots
	// onLeaderChange is Options.OnLeaderChange.
	onLeaderChange func(segment.LogID)
	contactChanged wake.Signal
	started        time.Time
	// met has the nodes that have been in contact since then.
	met sync.Map
}

func (p *peers) noteMeetings() {
	for _, node := range p.network.Peers() {
		p.met.Store(node, true)
	}
}

func (p *peers) hasMet(node string) bool {
	_, met := p.met.Load(node)
	return met || p.inContact(node)
}

func (p *peers) contact(node string) uint64 {
	if node == p.self {
		return 1
	}
	return p.network.Contact(node)
}

func (p *peers) inContact(node string) bool { return p.contact(node) != 0 }

// reachesMajority reports whether most of a group's voters are in contact.
func (p *peers) reachesMajority(ms Membership) bool {
	return ms.hasMajority(func(m Member) bool { return p.inContact(m.Node) })
}

func (p *peers) to(node string) mesh.Caller {
	if node == p.self {
		return p.loopback
	}
	return p.network.To(node)
}

// ask calls a procedure of a node's replica of a log.
func ask[Request, Response any](ctx context.Context, timeout time.Duration, to mesh.Caller,
	procedure mesh.Procedure[forLog[Request], Response], id segment.LogID, request Request,
) (Response, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return procedure.Call(ctx, to, forLog[Request]{id, request})
}

// probeAll leaves out the nodes that are not in contact, or do not answer.
func (p *peers) probeAll(ctx context.Context, id segment.LogID, nodes []string) map[string]Status {
	var mu sync.Mutex
	var probing sync.WaitGroup
	statuses := map[string]Status{}
	for _, node := range nodes {
		if !p.inContact(node) {
			continue
		}
		probing.Go(func() {
			status, err := ask(ctx, callTimeout, p.to(node), probeCall, id, probe{})
			if err != nil {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			statuses[node] = status
		})
	}
	probing.Wait()
	return statuses
}

// findLeader is Manager.FindLeader.
func (p *peers) findLeader(ctx context.Context, id segment.LogID, holders []string) (string, Status) {
	statuses := p.probeAll(ctx, id, holders)
	if leader := Leader(statuses); leader != "" {
		return leader, statuses[leader]
	}
	candidate := nominate(id, statuses)
	if candidate == "" {
		return "", Status{}
	}
	request := nomination{SeenTerm: statuses[candidate].Term}
	for _, s := range statuses {
		if s.Intact {
			request.Above = max(request.Above, s.Term)
		}
	}
	status, err := p.askToCampaign(ctx, id, candidate, request)
	if err != nil || !status.Leads {
		return "", Status{}
	}
	return candidate, status
}

// askToCampaign returns a node's status once it has won or lost.
func (p *peers) askToCampaign(ctx context.Context, id segment.LogID, node string, request nomination) (Status, error) {
	return ask(ctx, 2*voteTimeout, p.to(node), campaignCall, id, request)
}

// notice says that its sender has begun or ceased to lead or, with no term, that its status has changed.
type notice struct {
	Term  uint64
	Leads bool
}

// announce tells every node, as any may have clients of the log.
func (p *peers) announce(id segment.LogID, n notice) {
	p.onLeaderChange(id)
	for _, node := range p.network.Peers() {
		p.notify(node, id, n)
	}
}

// notify does not wait for the answer. Whoever misses a notice finds out by probing.
func (p *peers) notify(node string, id segment.LogID, n notice) {
	p.tasks.start(func() { _, _ = ask(p.tasks.ctx, callTimeout, p.to(node), noticeCall, id, n) })
}
