package mesh

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Service is work that goes with each link. It is called before the link is listed, and must
// not block. What it returns runs in a goroutine once the link is listed, and ends with the link.
type Service func(*Link) (run func())

// PeersOptions configure Peers.
type PeersOptions struct {
	Self string
	// Mux answers the other nodes' calls.
	Mux      *Mux
	Services []Service
	// A peer is suspected once it has been silent for SuspectAfter, and its link is closed after DownAfter.
	SuspectAfter, DownAfter time.Duration
	// OnChange is called when a link has come or gone, or a contact has changed. It must not block.
	OnChange func()
	// OnHangUp is called when a peer has closed its link in order, before it can have another. It must not call Peers.
	OnHangUp func(node string)
	Logger   *slog.Logger
}

// Peers is a node's links to the others, by ID. It is safe for concurrent use.
type Peers struct {
	options PeersOptions
	// contacts numbers the stretches of contact.
	contacts atomic.Uint64
	// listing has the services see two links to one node in the order in which they are listed.
	listing sync.Mutex

	mu    sync.RWMutex
	links map[string]*Link
	// claimed has the nodes with which a link is being set up.
	claimed map[string]bool
	lost    map[string]Loss
}

// Loss is how the last link to a node ended.
type Loss struct {
	At time.Time
	// HungUp says that the node closed it in order, as the system does for a process that ends.
	HungUp bool
}

// NewPeers returns a table with no links.
func NewPeers(options PeersOptions) *Peers {
	return &Peers{options: options, links: map[string]*Link{}, claimed: map[string]bool{}, lost: map[string]Loss{}}
}

// Self is this node's ID.
func (p *Peers) Self() string { return p.options.Self }

// Link returns nil for a node that is down. A node that is only suspected has one.
func (p *Peers) Link(node string) *Link {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.links[node]
}

// Links returns them all, in order of name.
func (p *Peers) Links() []*Link {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return slices.SortedFunc(maps.Values(p.links), func(a, b *Link) int { return strings.Compare(a.Name, b.Name) })
}

// Peers returns the IDs of the nodes that there is a link to.
func (p *Peers) Peers() []string {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return slices.Collect(maps.Keys(p.links))
}

// IsUp reports whether a node is this one, or has a link to it.
func (p *Peers) IsUp(node string) bool { return node == p.options.Self || p.Link(node) != nil }

// Contact is Link.Contact, or zero if there is no link.
func (p *Peers) Contact(node string) uint64 {
	if l := p.Link(node); l != nil {
		return l.Contact()
	}
	return 0
}

// InContact reports whether a node is up, and not suspected.
func (p *Peers) InContact(node string) bool { return node == p.options.Self || p.Contact(node) != 0 }

// LastLoss is zero for a node that has lost no link since this one started.
func (p *Peers) LastLoss(node string) Loss {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.lost[node]
}

// MayBeRunning is false for a node that has hung up, or has not been heard of since this one started.
func (p *Peers) MayBeRunning(node string) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	loss, known := p.lost[node]
	return p.links[node] != nil || known && !loss.HungUp
}

// To returns the way to call another node. If that is down, every call fails with ErrUnreachable.
func (p *Peers) To(node string) Caller {
	if l := p.Link(node); l != nil {
		return l
	}
	return Unreachable{}
}

// Unreachable is the Caller of a node that is down.
type Unreachable struct{}

// Call implements Caller.
func (Unreachable) Call(context.Context, Method, Encoder) ([]byte, error) { return nil, ErrUnreachable }

// Claim reserves the setting up of a link to a node, unless there is one or it is under way.
// Release ends the claim, and may be called more than once.
func (p *Peers) Claim(node string) (release func(), claimed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.links[node] != nil || p.claimed[node] {
		return nil, false
	}
	p.claimed[node] = true
	return sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.claimed, node)
	}), true
}

// Run makes a connection whose greetings are done the link to a peer, in place of any other, and serves it
// until it fails or ctx ends. It calls onListed once the link is listed, or cannot be.
func (p *Peers) Run(ctx context.Context, conn *Conn, peer Identity, dialled bool, onListed func()) {
	defer context.AfterFunc(ctx, conn.Close)()
	l, err := newLink(conn, peer, dialled, p.options.DownAfter)
	if err != nil {
		onListed()
		return
	}
	runs := p.list(l)
	onListed()

	var workers sync.WaitGroup
	for lane := range laneCount {
		if lane != Queues {
			workers.Go(func() { l.Close(l.outgoing[lane].Serve(p.options.Mux)) })
			workers.Go(func() { l.Close(l.incoming[lane].Serve(p.options.Mux)) })
		}
	}
	for _, run := range runs {
		workers.Go(run)
	}
	p.watch(l)
	if wasListed := p.unlist(l); wasListed && ctx.Err() == nil {
		p.options.Logger.Warn("lost contact with a node", "node", l.Name)
	}
	workers.Wait()
	l.Close(nil)
	p.options.Logger.Debug("the link to a node has ended", "node", l.Name, "reason", l.cause)
}

// newContact is never 0 or 1, which callers keep for a node that is down and for their own.
func (p *Peers) newContact() uint64 { return p.contacts.Add(1) + 1 }

// list makes a link its node's, and returns its services' work.
func (p *Peers) list(l *Link) (runs []func()) {
	p.listing.Lock()
	defer p.listing.Unlock()
	l.contact.Store(p.newContact())
	for _, service := range p.options.Services {
		runs = append(runs, service(l))
	}
	p.mu.Lock()
	previous := p.links[l.ID]
	p.links[l.ID] = l
	p.mu.Unlock()
	if previous != nil {
		previous.Close(errors.New("the node has linked again"))
	}
	p.options.Logger.Info("a node is in contact", "node", l.Name)
	p.options.OnChange()
	return runs
}

// unlist reports whether the link was still the node's.
func (p *Peers) unlist(l *Link) bool {
	defer p.options.OnChange()
	l.contact.Store(0)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.links[l.ID] != l {
		return false
	}
	delete(p.links, l.ID)
	p.lost[l.ID] = Loss{At: time.Now(), HungUp: l.hungUp.Load()}
	if l.hungUp.Load() {
		p.options.OnHangUp(l.ID)
	}
	return true
}

// watch runs the failure detector on a link until that ends.
func (p *Peers) watch(l *Link) {
	d, interval := newDetector(p.options.SuspectAfter, p.options.DownAfter)
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-l.Done():
			return
		case <-ticker.C:
		}
		switch v := d.look(l.reads.Load()); {
		case v == down:
			l.Close(errors.New("the node is silent"))
		case v == suspected && l.Contact() != 0:
			l.contact.Store(0)
			p.options.OnChange()
		case v == alive && l.Contact() == 0:
			l.contact.Store(p.newContact())
			p.options.OnChange()
		}
	}
}
