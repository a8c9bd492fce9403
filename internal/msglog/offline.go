package msglog

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/segment"
)

var errReplicated = errors.New("the log is replicated, and only its leader may add to it")

// Offline is a log with no owner and no upkeep, for tools that work on a stopped node. Nothing
// is written unless asked for. One goroutine uses it, though any may scan its files.
type Offline struct {
	Recovery segment.Recovery
	log      *Log

	mu     sync.Mutex
	mended []segment.Damage
}

// offlineOwner has a state and no work.
type offlineOwner struct{ state State }

func (o offlineOwner) NewState() State                     { return o.state }
func (offlineOwner) Start(*Writer)                         {}
func (offlineOwner) Stop(error)                            {}
func (offlineOwner) Pause()                                {}
func (offlineOwner) Maintain()                             {}
func (offlineOwner) Wake()                                 {}
func (offlineOwner) Discard(*Writer, *index.Set) index.Set { return index.Set{} }

// OpenOffline recovers a log into an empty state, as a boot would.
func (s *Store) OpenOffline(spec Spec, state State) (*Offline, error) {
	l := newLog(s, spec)
	l.owner = offlineOwner{state}
	l.stopped = ErrClosed // It keeps the janitor from running.
	o := &Offline{log: l}
	l.mended = o.noteMended
	var err error
	o.Recovery, err = l.load()
	return o, err
}

func (o *Offline) noteMended(d segment.Damage) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.mended = append(o.mended, d)
}

// Mended returns the bytes that parity has rebuilt since it was opened.
func (o *Offline) Mended() []segment.Damage {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.mended)
}

// Files are its segments, oldest first.
func (o *Offline) Files() []*segment.File { return filesOf(o.log.recorder.catalog.Segments()) }

// NewScanner returns a reader of its messages.
func (o *Offline) NewScanner() *Scanner {
	return &Scanner{o.log.store.pager.NewReader(o.log.recorder.catalog, nil)}
}

// Writer returns a way to append to a local log, whose state is ahead of its files if Broken says so afterwards.
func (o *Offline) Writer() (*Writer, error) {
	if o.Replicated() {
		return nil, errReplicated
	}
	return o.log.writer, o.log.writer.heal()
}

// Broken returns why the files take no entries, or nil.
func (o *Offline) Broken() error { return o.log.files.Broken() }

// Restart applies commands, and durably starts a new segment with the result, after
// which any of the present ones may be rewritten or removed.
func (o *Offline) Restart(commands ...[]byte) error {
	l := o.log
	l.Lock()
	defer l.Unlock()
	if o.Replicated() {
		return errReplicated
	}
	l.files.Abandon(segment.ErrCorrupt)
	for _, command := range commands {
		l.writer.AppendCommand(command)
	}
	return l.writer.AwaitCommit()
}

// Salvage replaces a file that is not the active one with those of some messages that are intact in it, compressed if asked.
func (o *Offline) Salvage(old *segment.File, keep *index.Set, compress bool) error {
	table := new(index.Table)
	file, err := o.log.files.Rewrite(old, segment.Rewrite{
		Live: keep.Contains, Compress: compress, SkipDamage: true,
		Written: func(r *segment.Record) error {
			table.Note(r)
			return nil
		},
	})
	if err != nil {
		return err
	}
	for _, s := range o.segmentsOf(old) {
		o.log.recorder.catalog.Replace(s, file, table)
	}
	return o.Remove(old)
}

// Remove deletes a file that is not the active one, and its index.
func (o *Offline) Remove(file *segment.File) error {
	o.log.recorder.catalog.Remove(o.segmentsOf(file))
	// An index without its segment would say that the segment has vanished.
	if err := index.RemoveFile(o.log.store.disk.FS(), file); err != nil {
		return err
	}
	return o.log.files.Remove(file)
}

// RemoveBodies deletes the links of those settled messages that have one. Seal makes that durable.
func (o *Offline) RemoveBodies(settled *index.Set) error {
	l := o.log
	l.Lock()
	defer l.Unlock()
	l.janitor.links.list()
	removal := l.files.Links().BeginRemoval()
	defer removal.End()
	for id := range new(l.recorder.linked.Common(settled)).IDs() {
		if _, err := removal.Remove(uint64(id)); err != nil {
			return err
		}
	}
	return nil
}

func (o *Offline) segmentsOf(file *segment.File) []*index.Segment {
	return slices.DeleteFunc(o.log.recorder.catalog.Segments(), func(s *index.Segment) bool { return s.File != file })
}

// Seal closes the log cleanly, and writes the indexes that vouch for what was appended.
func (o *Offline) Seal() error {
	l := o.log
	l.Lock()
	defer l.Unlock()
	if l.files.Sealed() {
		return nil
	}
	if err := l.seal(); err != nil {
		return err
	}
	l.saveIndexes()
	return nil
}

// Close gives up the log's descriptors.
func (o *Offline) Close() { o.log.recorder.catalog.Rest() }

// Replicated reports whether the log is one of a group's copies.
func (o *Offline) Replicated() bool { return o.log.recorder.raft != nil }

// Members are the IDs of the nodes in its group.
func (o *Offline) Members() (nodes []string) {
	if o.Replicated() {
		for _, m := range o.log.recorder.raft.Membership().Members {
			nodes = append(nodes, m.Node)
		}
	}
	return nodes
}

// Missing returns the retained messages that, as of its last checkpoint, it had yet to fetch from its peers.
func (o *Offline) Missing() index.Set { return o.log.recorder.missing.Clone() }

// MakeLocal makes a replicated log a local one. Seal makes that durable.
func (o *Offline) MakeLocal() error { return o.log.role().leaveGroup() }

// Explain says in words what a record does, unless it is a command, which only its state understands.
func Explain(r *segment.Record) string {
	switch r.Kind {
	case segment.KindPublish:
		if reference, filed := r.Filed(); filed {
			return fmt.Sprintf("message %s, whose %d bytes are in the file of body %s", r.First, reference.Size, reference.ID)
		}
		return "messages " + index.Run{First: r.First, Next: r.First + segment.MessageID(r.Count)}.String()
	case segment.KindChunk:
		return fmt.Sprintf("part %d of message %s", r.Count+1, r.First)
	case segment.KindMembership:
		return explainMembership(r.Payload)
	}
	return ""
}

func explainMembership(raw []byte) string {
	membership, err := replication.DecodeMembership(raw)
	if err != nil {
		return "malformed"
	}
	if len(membership.Members) == 0 {
		return "no longer replicated"
	}
	var members []string
	for _, m := range membership.Members {
		name := strconv.Quote(m.Node)
		if !m.Voter {
			name += " (no vote)"
		}
		members = append(members, name)
	}
	return "members " + strings.Join(members, ", ")
}
