package msglog

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/pager"
	"github.com/warrenmq/warren/segment"
)

// Options tune the background work of a node's logs. A zero field takes its default.
type Options struct {
	// PagerBudget is pager.DefaultBudget by default.
	PagerBudget int64
	// UpkeepEvery is how often a log that is in use syncs and reclaims: 1 s.
	UpkeepEvery time.Duration
	// CompactAfter is how long a sparse segment stays unchanged before it is rewritten: 3 s.
	CompactAfter time.Duration
	// CompressAfter is how long a segment stays unread before it is compressed: 30 s.
	CompressAfter time.Duration
	// SleepAfter is how long a log stays unused before it gives up its resources: 30 s.
	SleepAfter time.Duration
	Logger     *slog.Logger
}

// maxDamageReports bounds what a node remembers. Its logger gets them all.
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

// Upkeep is what a node's logs hold in memory, and have done to their files since it started.
type Upkeep struct {
	PagerWindows            int
	PagerBytes, PagerBudget int64
	// Compactions counts the segments rewritten without their dead messages, and Compressions those also compressed.
	Compactions, Compressions uint64
	RewriteTime               time.Duration
	DamagedRanges             uint64
	LostMessages              uint64
}

// Store is what all the logs of one process share.
type Store struct {
	disk    *segment.Store
	pager   *pager.Pager
	options Options
	// rewriting lets one log at a time spend a core on compaction.
	rewriting sync.Mutex

	compactions, compressions   atomic.Uint64
	rewriteTime                 atomic.Int64
	damagedRanges, lostMessages atomic.Uint64

	mu     sync.Mutex
	damage []Damage
}

// NewStore returns a store whose logs live on a disk.
func NewStore(disk *segment.Store, options Options) *Store {
	options.UpkeepEvery = cmp.Or(options.UpkeepEvery, time.Second)
	options.CompactAfter = cmp.Or(options.CompactAfter, 3*time.Second)
	options.CompressAfter = cmp.Or(options.CompressAfter, 30*time.Second)
	options.SleepAfter = cmp.Or(options.SleepAfter, 30*time.Second)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.PagerBudget = cmp.Or(options.PagerBudget, pager.DefaultBudget)
	return &Store{disk: disk, pager: pager.New(options.PagerBudget), options: options}
}

// Damage returns the latest findings since the node started, oldest first.
func (s *Store) Damage() []Damage {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.damage)
}

// Report logs a finding and keeps it for Damage.
func (s *Store) Report(d Damage) {
	d.Time = time.Now()
	if d.Lost > 0 {
		s.lostMessages.Add(d.Lost)
		s.options.Logger.Error("messages are lost to damage", "queue", d.Queue, "count", d.Lost,
			"first", d.First.String(), "last", d.Last.String())
	} else {
		s.damagedRanges.Add(1)
		s.options.Logger.Error("a segment is damaged", "queue", d.Queue, "file", d.File, "offset", d.Offset, "bytes", d.End-d.Offset)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.damage = append(s.damage[max(0, len(s.damage)-maxDamageReports+1):], d)
}

// Upkeep takes no log's lock.
func (s *Store) Upkeep() Upkeep {
	windows, bytes := s.pager.Usage()
	return Upkeep{
		PagerWindows: windows, PagerBytes: bytes, PagerBudget: s.options.PagerBudget,
		Compactions: s.compactions.Load(), Compressions: s.compressions.Load(), RewriteTime: time.Duration(s.rewriteTime.Load()),
		DamagedRanges: s.damagedRanges.Load(), LostMessages: s.lostMessages.Load(),
	}
}

func (s *Store) noteRewrite(compressed bool, took time.Duration) {
	s.rewriteTime.Add(int64(took))
	if compressed {
		s.compressions.Add(1)
	} else {
		s.compactions.Add(1)
	}
}
