package stats

import (
	"context"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/warrenmq/warren/internal/vfs"
)

// patience is how long a request waits for another node.
const patience = 2 * time.Second

// Options describe the node that a collector runs on.
type Options struct {
	Name, Version string
	Listeners     []Listener
	// Local has this node's parts. One of them is also a Catalog, and those that have connections are Closers.
	Local []Reporter
	// Cluster is nil for a node on its own.
	Cluster Cluster
}

// Collector implements Source.
type Collector struct {
	options Options
	started time.Time
	sampler sampler
	past    recorder
}

// NewCollector returns a collector. It starts nothing, and needs no closing.
func NewCollector(options Options) *Collector {
	return &Collector{options: options, started: time.Now(), sampler: sampler{histories: map[Parts]map[Key]*history{}}}
}

// Report is this node's share of a snapshot.
func (c *Collector) Report(query Query) *Report {
	report := &Report{Node: Node{Name: c.options.Name, Running: true}}
	if query.Parts.Has(Nodes) {
		c.describeProcess(&report.Node)
	}
	began := time.Now()
	for _, reporter := range c.options.Local {
		reporter.Report(query, report)
	}
	if query.Past {
		c.past.addTo(report, query)
	}
	if query.Raw {
		return report
	}
	if resample := c.sampler.addRates(began, query, report); resample {
		time.Sleep(resampleAfter) // Or a script that asks once would see every rate as zero.
		return c.Report(query)
	}
	return report
}

func (c *Collector) describeProcess(n *Node) {
	n.Version, n.Listeners, n.Uptime = c.options.Version, slices.Clone(c.options.Listeners), time.Since(c.started)
	n.Process = Process{os.Getpid(), runtime.GOMAXPROCS(0), runtime.NumGoroutine()}
	n.DescriptorsLimit = vfs.DescriptorLimit()
	if self, err := procfs.Self(); err == nil {
		n.DescriptorsUsed, _ = self.FileDescriptorsLen() // If it cannot be read, it stays zero.
	}
}

// Snapshot implements Source.
func (c *Collector) Snapshot(ctx context.Context, query Query) *Snapshot {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	g := gathered{query: query}
	var asking sync.WaitGroup
	if cluster := c.options.Cluster; cluster != nil {
		g.members = cluster.Members()
		if !query.Local {
			asking.Go(func() { g.reports = cluster.Reports(ctx, query) })
		}
		if query.Parts.Has(Queues) {
			asking.Go(func() { g.placements = cluster.Placements(ctx, query) })
		}
	}
	snapshot := new(Snapshot)
	for _, reporter := range c.options.Local {
		if catalog, ok := reporter.(Catalog); ok {
			snapshot = catalog.Declared(query)
		}
	}
	own := c.Report(query)
	asking.Wait()
	g.reports = append(g.reports, own)
	g.fill(snapshot)
	return snapshot
}

// CloseOwn disconnects a client of this node, and reports whether there was one by that name.
func (c *Collector) CloseOwn(name, reason string) bool {
	return slices.ContainsFunc(c.options.Local, func(reporter Reporter) bool {
		closer, ok := reporter.(Closer)
		return ok && closer.CloseConnection(name, reason)
	})
}

// CloseConnection implements Source.
func (c *Collector) CloseConnection(ctx context.Context, name, reason string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if c.CloseOwn(name, reason) {
		return nil
	}
	if cluster := c.options.Cluster; cluster != nil && cluster.CloseConnection(ctx, name, reason) {
		return nil
	}
	return ErrNoSuchConnection
}
