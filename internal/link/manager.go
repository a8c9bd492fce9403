package link

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/stats"
)

// reviewInterval is how often a node looks at which links are its own, and at most how often it reads their definitions.
const reviewInterval = 200 * time.Millisecond

// Cluster shares links out among nodes.
type Cluster interface {
	// Offer names the links that this node's own configuration has.
	Offer(names []string)
	// Runs reports whether a link falls to this node. One that is offered runs only where it is.
	Runs(name string, offered bool) bool
}

// Options configure a node's links.
type Options struct {
	Limits
	Static []StaticShovel
	// MaxMessageBytes bounds the bodies that links publish on this broker, as it does clients'. Zero is no limit.
	MaxMessageBytes int64

	Broker *broker.Broker
	// Cluster is nil for a node on its own.
	Cluster  Cluster
	NodeName string

	Logger *slog.Logger
}

// Manager runs the links that fall to one node. It implements stats.Reporter.
type Manager struct {
	Options
	running    context.Context
	stop       context.CancelFunc
	background sync.WaitGroup

	mu      sync.Mutex
	runners map[stats.LinkID]*runner
	// leaving has those that were stopped, which a successor waits for.
	leaving map[stats.LinkID]*runner
}

// Start runs a broker's links, and follows their definitions.
func Start(options Options) *Manager {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))

	m := &Manager{Options: options, runners: map[stats.LinkID]*runner{}, leaving: map[stats.LinkID]*runner{}}
	m.running, m.stop = context.WithCancel(context.Background())
	m.background.Go(m.follow)
	return m
}

// Close returns once every link has finished what it holds.
func (m *Manager) Close() {
	m.mu.Lock()
	m.stop()
	m.mu.Unlock()
	m.background.Wait()
}

func (m *Manager) follow() {
	for m.running.Err() == nil {
		changed, specs := m.Broker.Definitions.Changed(), m.specs()
		m.offer(specs)
		for unchanged := true; unchanged; {
			m.review(specs)
			select {
			case <-m.running.Done():
				return
			case <-time.After(reviewInterval):
			}
			select {
			case <-changed:
				unchanged = false
			default:
			}
		}
	}
}

func shareName(id stats.LinkID) string {
	return fmt.Sprintf("%s %q %q %q", id.Kind, id.VHost, id.Name, id.Upstream)
}

func (m *Manager) offer(specs []spec) {
	var names []string
	for _, s := range specs {
		if s.Kind == stats.StaticShovel {
			names = append(names, shareName(s.LinkID))
		}
	}
	if m.Cluster != nil {
		m.Cluster.Offer(names)
	}
}

func (m *Manager) review(specs []spec) {
	defined := make(map[stats.LinkID]bool, len(specs))
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range specs {
		defined[s.LinkID] = true
		own := m.Cluster == nil || m.Cluster.Runs(shareName(s.LinkID), s.Kind == stats.StaticShovel)
		if r := m.runners[s.LinkID]; r != nil && (!own || !r.spec.sameAs(&s)) {
			m.end(r, &s)
		}
		if own && m.runners[s.LinkID] == nil {
			m.begin(s, new(Meter))
		}
	}
	for id, r := range m.runners {
		if !defined[id] {
			m.end(r, nil)
		}
	}
}

// begin and end start and stop a runner. The caller holds the lock.
func (m *Manager) begin(s spec, meter *Meter) {
	if m.running.Err() != nil {
		return
	}
	ctx, stop := context.WithCancel(m.running)
	r := &runner{spec: s, manager: m, meter: meter, stop: stop, stopped: make(chan struct{})}
	r.status = stats.Link{LinkID: s.LinkID, Node: m.NodeName, State: stats.LinkStarting, Since: time.Now(), Details: s.Details}
	previous := m.leaving[s.LinkID]
	m.runners[s.LinkID] = r
	m.background.Go(func() {
		if previous != nil {
			<-previous.stopped
		}
		meter.forgetUnfit()
		r.runUntilStopped(ctx)
		<-ctx.Done()
		m.cleanUp(r)
	})
}

// end is given what replaces the runner's spec, which is nil if the link is no longer defined.
func (m *Manager) end(r *runner, next *spec) {
	r.abandons, r.replaced = r.spec.abandonsBuffer(next), next != nil
	delete(m.runners, r.spec.LinkID)
	m.leaving[r.spec.LinkID] = r
	r.stop()
	if next == nil {
		r.announce("removed", new(r.describe()))
	}
}

// cleanUp follows a runner's last attempt, and lets its successor start.
func (m *Manager) cleanUp(r *runner) {
	m.mu.Lock()
	abandons, replaced := r.abandons, r.replaced
	m.mu.Unlock()
	if replaced {
		m.forget(r)
	} else {
		defer m.forget(r) // The link may be defined again, with the same buffer.
	}
	if abandons && replaced {
		sleep(m.running, handOverTime)
		abandons = !m.usesBufferOf(r)
	}
	if abandons && m.running.Err() == nil {
		r.retire(m.running)
	}
}

func (m *Manager) usesBufferOf(old *runner) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.runners[old.spec.LinkID]
	return r != nil && !old.spec.abandonsBuffer(&r.spec)
}

func (m *Manager) forget(r *runner) {
	m.mu.Lock()
	defer m.mu.Unlock()
	close(r.stopped)
	if m.leaving[r.spec.LinkID] == r {
		delete(m.leaving, r.spec.LinkID)
	}
}

// Restart starts a link of this node anew, and reports whether it has that one.
func (m *Manager) Restart(id stats.LinkID) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.runners[id]
	if r != nil {
		s := r.spec
		m.end(r, &s)
		m.begin(s, r.meter)
	}
	return r != nil
}

// Report implements stats.Reporter.
func (m *Manager) Report(query stats.Query, report *stats.Report) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range m.runners {
		if query.Parts.Has(stats.Links) && query.Covers(r.spec.VHost) {
			report.Links = append(report.Links, r.describe())
		}
	}
}
