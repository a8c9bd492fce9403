package cluster

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/meta"
)

// requests are this node's own changes that have yet to be answered.
type requests struct {
	mu   sync.Mutex
	last uint64
	// open are in order of number.
	open []*openRequest
}

type openRequest struct {
	number uint64
	// look is guarded by the metadata lock, and cleared once it has been called.
	look func()
}

func (rs *requests) begin(look func()) (r *openRequest, floor uint64) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.last++
	r = &openRequest{rs.last, look}
	rs.open = append(rs.open, r)
	return r, rs.open[0].number
}

func (rs *requests) end(r *openRequest) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.open = slices.DeleteFunc(rs.open, func(other *openRequest) bool { return other == r })
}

func (rs *requests) numbered(number uint64) *openRequest {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if at := slices.IndexFunc(rs.open, func(r *openRequest) bool { return r.number == number }); at >= 0 {
		return rs.open[at]
	}
	return nil
}

func (r *openRequest) lookOnce() {
	if r != nil && r.look != nil {
		r.look()
		r.look = nil
	}
}

// Propose implements broker.Cluster.
func (n *Node) Propose(changes []meta.Change, look func()) error {
	if len(changes) == 0 {
		return n.barrier()
	}
	r, floor := n.requests.begin(look)
	proposal := &meta.Proposal{Node: n.id(), Boot: n.boot, Number: r.number, Floor: floor, Changes: uint64(len(changes))}
	err := n.ask(&Request{Command: meta.EncodeChanges(append([]meta.Change{{Op: meta.Once, Entity: proposal}}, changes...))})
	n.meta.Lock()
	defer n.meta.Unlock()
	n.requests.end(r)
	r.lookOnce() // If a snapshot brought the changes, the present state is the nearest to theirs.
	return err
}

func (n *Node) noteProposal(p *meta.Proposal) {
	if p.Boot == n.boot {
		n.requests.numbered(p.Number).lookOnce()
	}
}

// barrier returns once this node, and all in contact, have every change that was answered before.
func (n *Node) barrier() error { return n.ask(new(Request)) }

// Settle implements broker.Cluster.
func (n *Node) Settle() {
	if changed := n.changed.Load(); changed > n.settled.Load() && n.Fresh() {
		_ = n.ask(&Request{Settle: changed}) // What it would wait for is committed already.
	}
}

func raiseTo(value *atomic.Uint64, least uint64) {
	for now := value.Load(); now < least && !value.CompareAndSwap(now, least); {
		now = value.Load()
	}
}
