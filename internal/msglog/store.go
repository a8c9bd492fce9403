package msglog

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/wake"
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
	// SleepAfter is how long a log stays unused before it gives up its resources,
	// and how long a segment outlasts its end before it gets parity: 30 s.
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
	// Mended says that they were rebuilt from a second copy or from parity.
	Mended bool
	// Lost messages are among those from First to Last.
	Lost        uint64
	First, Last segment.MessageID
	// Note, if set, tells of something other than bad bytes: what a stale disk has led to.
	Note string
}

// Cut is a log's last write, which was torn by a crash or damaged just after it.
type Cut struct {
	Time        time.Time
	Queue, File string
	Offset      int64
	// Kept is its copy in the quarantine, or empty if the disk had no room for one.
	Kept string
}

// Upkeep is what a node's logs hold in memory, and have done to their files since it started.
type Upkeep struct {
	PagerWindows            int
	PagerBytes, PagerBudget int64
	// Compactions counts the segments rewritten without their dead messages, and Compressions those also compressed.
	Compactions, Compressions uint64
	RewriteTime               time.Duration
	// DamagedRanges includes the MendedRanges.
	DamagedRanges, MendedRanges uint64
	CutTails                    uint64
	LostMessages                uint64
}

// Store is what all the logs of one process share.
type Store struct {
	disk    *segment.Store
	pager   *pager.Pager
	options Options
	// rewriting lets one log at a time spend a core on compaction.
	rewriting sync.Mutex
	// protecting has a token while a log's parity is written, which so takes one core at most.
	protecting chan struct{}

	compactions, compressions   atomic.Uint64
	rewriteTime                 atomic.Int64
	damagedRanges, mendedRanges atomic.Uint64
	cutTails, lostMessages      atomic.Uint64

	// rescued is raised when a log has written rescued files.
	rescued wake.Signal

	mu     sync.Mutex
	damage []Damage
	cuts   []Cut
}

// NewStore returns a store whose logs live on a disk.
func NewStore(disk *segment.Store, options Options) *Store {
	options.UpkeepEvery = cmp.Or(options.UpkeepEvery, time.Second)
	options.CompactAfter = cmp.Or(options.CompactAfter, 3*time.Second)
	options.CompressAfter = cmp.Or(options.CompressAfter, 30*time.Second)
	options.SleepAfter = cmp.Or(options.SleepAfter, 30*time.Second)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.PagerBudget = cmp.Or(options.PagerBudget, pager.DefaultBudget)
	return &Store{disk: disk, pager: pager.New(options.PagerBudget), options: options, protecting: make(chan struct{}, 1)}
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
	logger := s.options.Logger.With("queue", d.Queue)
	if d.File != "" {
		logger = logger.With("file", d.File, "offset", d.Offset, "bytes", d.End-d.Offset)
	} else {
		logger = logger.With("first", d.First.String(), "last", d.Last.String())
	}
	switch {
	case d.Lost > 0:
		s.lostMessages.Add(d.Lost)
		logger.Error("messages are lost to damage", "count", d.Lost)
	case d.Mended:
		s.damagedRanges.Add(1)
		s.mendedRanges.Add(1)
		logger.Error("a segment was damaged, and has been mended")
	default:
		s.damagedRanges.Add(1)
		logger.Error("a segment is damaged")
	}
	s.keep(d)
}

// Notify logs what a stale disk has led to, and keeps it for Damage.
func (s *Store) Notify(about, format string, args ...any) {
	note := fmt.Sprintf(format, args...)
	s.options.Logger.Error("a node's data was older than it should be", "about", about, "detail", note)
	s.keep(Damage{Time: time.Now(), Queue: about, Note: note})
}

func (s *Store) keep(d Damage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.damage = append(s.damage[max(0, len(s.damage)-maxDamageReports+1):], d)
}

// Disk is what the logs live on.
func (s *Store) Disk() *segment.Store { return s.disk }

// NextRescue returns a channel that closes when a log has next written rescued files.
func (s *Store) NextRescue() <-chan struct{} { return s.rescued.Next() }

// ReportRecovery reports what opening a log found. Mended says that a second copy made up for the damage.
func (s *Store) ReportRecovery(label string, recovery segment.Recovery, mended bool) {
	for _, d := range recovery.Damage {
		s.Report(Damage{Queue: label, File: d.File.Path(), Offset: d.Offset, End: d.End, Mended: mended})
	}
	for _, cut := range recovery.Cuts {
		s.reportCut(Cut{Time: time.Now(), Queue: label, File: cut.File.Path(), Offset: cut.Offset, Kept: cut.Kept})
	}
}

func (s *Store) reportCut(cut Cut) {
	s.cutTails.Add(1)
	s.options.Logger.Warn("a log's last write was torn by a crash or damaged just after it, and has been cut",
		"queue", cut.Queue, "file", cut.File, "offset", cut.Offset, "kept", cut.Kept)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cuts = append(s.cuts[max(0, len(s.cuts)-maxDamageReports+1):], cut)
}

// Cuts returns the latest since the node started, oldest first.
func (s *Store) Cuts() []Cut {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.cuts)
}

// Upkeep takes no log's lock.
func (s *Store) Upkeep() Upkeep {
	windows, bytes := s.pager.Usage()
	return Upkeep{
		PagerWindows: windows, PagerBytes: bytes, PagerBudget: s.options.PagerBudget,
		Compactions: s.compactions.Load(), Compressions: s.compressions.Load(), RewriteTime: time.Duration(s.rewriteTime.Load()),
		DamagedRanges: s.damagedRanges.Load(), MendedRanges: s.mendedRanges.Load(),
		CutTails: s.cutTails.Load(), LostMessages: s.lostMessages.Load(),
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
