package queue

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/pager"
	"github.com/warrenmq/warren/segment"
)

// Options tune the background work of a node's queues. A zero field takes its default.
type Options struct {
	// PagerBudget is pager.DefaultBudget by default.
	PagerBudget int64
	// TendEvery is how often an awake queue syncs, retries and reclaims: 1 s.
	TendEvery time.Duration
	// CompactAfter is how long a sparse segment stays unchanged before it is rewritten: 3 s.
	CompactAfter time.Duration
	// CompressAfter is how long a segment stays unread before it is compressed: 30 s.
	CompressAfter time.Duration
	// SleepAfter is how long a queue stays unused before it gives up its resources: 30 s.
	SleepAfter time.Duration
	Logger     *slog.Logger
}

// maxDamageReports bounds what a node remembers. The log has them all.
const maxDamageReports = 1000

// Damage is a finding of bad bytes, or of the messages that were in them.
type Damage struct {
	Time  time.Time
	Queue string
	// File, Offset and End are set for bad bytes.
	File        string
	Offset, End int64
	// Lost messages are among those from First to Last.
	Lost        uint64
	First, Last segment.MessageID
}

// Node is what all the queues of one process share.
type Node struct {
	store   *segment.Store
	pager   *pager.Pager
	options Options
	started time.Time
	// rewriting lets one queue at a time spend a core on compaction.
	rewriting sync.Mutex
	upkeep    upkeepCounts

	mu     sync.Mutex
	damage []Damage
}

// NewNode returns a node whose queues live in store.
func NewNode(store *segment.Store, options Options) *Node {
	options.TendEvery = cmp.Or(options.TendEvery, time.Second)
	options.CompactAfter = cmp.Or(options.CompactAfter, 3*time.Second)
	options.CompressAfter = cmp.Or(options.CompressAfter, 30*time.Second)
	options.SleepAfter = cmp.Or(options.SleepAfter, 30*time.Second)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.PagerBudget = cmp.Or(options.PagerBudget, pager.DefaultBudget)
	return &Node{store: store, pager: pager.New(options.PagerBudget), options: options, started: time.Now()}
}

// Damage returns the latest findings since the node started, oldest first.
func (n *Node) Damage() []Damage {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.damage)
}

// Report logs a finding and keeps it for Damage.
func (n *Node) Report(d Damage) {
	d.Time = time.Now()
	if d.Lost > 0 {
		n.upkeep.lostMessages.Add(d.Lost)
		n.options.Logger.Error("messages are lost to damage", "queue", d.Queue, "count", d.Lost,
			"first", d.First.String(), "last", d.Last.String())
	} else {
		n.upkeep.damagedRanges.Add(1)
		n.options.Logger.Error("a segment is damaged", "queue", d.Queue, "file", d.File, "offset", d.Offset, "bytes", d.End-d.Offset)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.damage = append(n.damage[max(0, len(n.damage)-maxDamageReports+1):], d)
}
