// Package rollback notices a node that has gone back in time, as one does that is restored from a snapshot or a backup.
//
// Each node counts its runs, and the ticks of each, and tells the others only of a count that it has
// synced. They store the last that they heard. When two nodes meet, each looks for what the
// other remembers in its own history: if that is not there, its disk has forgotten it.
package rollback

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/statelog"
	"github.com/warrenmq/warren/segment"
)

const (
	// A node ticks often while it stores anything, so a copy that is a second old can be told from the present.
	busyTick = 500 * time.Millisecond
	idleTick = 10 * time.Second
	// maxRuns is how far a history goes back.
	maxRuns = 64
	// writesInFile keeps the log short, as a boot replays it.
	writesInFile = 1000
)

// Mark is a moment in a node's life. The zero one is before them all.
type Mark struct {
	// Run counts its boots. ID is random, as a restored node counts the same ones again.
	Run, ID, Tick uint64
}

// History has the last mark of each of a node's latest runs, oldest first.
type History []Mark

// Includes reports whether the node has lived through a moment. One from before the history is taken on trust.
func (h History) Includes(m Mark) bool {
	if m.Run == 0 || len(h) > 0 && m.Run < h[0].Run {
		return true
	}
	return slices.ContainsFunc(h, func(own Mark) bool { return own.Run == m.Run && own.ID == m.ID && own.Tick >= m.Tick })
}

// Detector keeps a node's history and what it has heard of the others. Only Open, Run and Close wait for the disk.
type Detector struct {
	disk *segment.Store
	// log's lock guards stored.
	log    statelog.Log
	stored record
	// urgent is sent to when a node's new run should be stored at once.
	urgent chan struct{}

	mu sync.Mutex
	// history has been synced.
	history History
	heard   map[string]Mark
}

// Open begins a new run. If the disk takes no writes, Run tries again.
func Open(disk *segment.Store) (*Detector, error) {
	d := &Detector{disk: disk, stored: record{others: map[string]Mark{}}, urgent: make(chan struct{}, 1)}
	if _, err := d.log.Open(disk, segment.Peers, &d.stored); err != nil {
		return nil, fmt.Errorf("opening the record of the nodes' runs: %w", err)
	}
	d.log.AcceptLoss() // The node then seems to have gone back, which errs on the safe side.
	d.history, d.heard = slices.Clone(d.stored.own), maps.Clone(d.stored.others)
	next := Mark{Run: d.Own().Run + 1, ID: rand.Uint64()}
	d.log.Lock()
	d.log.Append(appendMark(nil, self, next))
	d.log.Unlock()
	d.tick(false)
	return d, nil
}

// Own is the node's latest mark that is durable.
func (d *Detector) Own() Mark {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.history) == 0 {
		return Mark{}
	}
	return d.history[len(d.history)-1]
}

// History returns the node's own. The caller must not change it.
func (d *Detector) History() History {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.history
}

// Recall returns the last mark that a node was heard to have reached.
func (d *Detector) Recall(node string) Mark {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.heard[node]
}

// Remember takes a node's own word of its latest mark, once the two have compared their memories.
func (d *Detector) Remember(node string, mark Mark) {
	d.mu.Lock()
	defer d.mu.Unlock()
	isNewRun := d.heard[node].ID != mark.ID
	d.heard[node] = mark
	if isNewRun {
		select {
		case d.urgent <- struct{}{}:
		default:
		}
	}
}

// Run ticks until ctx ends.
func (d *Detector) Run(ctx context.Context) {
	ticker := time.NewTicker(busyTick)
	defer ticker.Stop()
	syncs, tickedAt := d.disk.Syncs(), time.Now()
	for writes := 1; ; {
		urgent := false
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-d.urgent:
			urgent = true
		}
		if urgent || d.disk.Syncs() != syncs || time.Since(tickedAt) >= idleTick {
			syncs, tickedAt = d.disk.Syncs(), time.Now()
			d.tick(writes%writesInFile == 0)
			writes++
		}
	}
}

// tick stores the next mark and what has been heard. It leaves a failure to the next one.
func (d *Detector) tick(newFile bool) {
	if d.disk.Full() {
		return // What space there is goes to draining the queues.
	}
	d.log.Lock()
	defer d.log.Unlock()
	next := d.stored.own[len(d.stored.own)-1]
	next.Tick++
	d.log.Append(d.appendNews(appendMark(nil, self, next)))
	if newFile {
		d.log.Changed()
	}
	if d.log.Sync() != nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.history = slices.Clone(d.stored.own)
}

func (d *Detector) appendNews(command []byte) []byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	for node, mark := range d.heard {
		if d.stored.others[node] != mark {
			command = appendMark(command, node, mark)
		}
	}
	return command
}

// Close follows the end of Run.
func (d *Detector) Close() error {
	d.tick(false)
	return d.log.Close()
}

// self stands for this node in the log.
const self = ""

// record implements statelog.State. A command and a snapshot are both a series of nodes and their marks.
type record struct {
	own    History
	others map[string]Mark
}

func appendMark(dst []byte, node string, mark Mark) []byte {
	return field.AppendNumbers(field.AppendBytes(dst, node), mark.Run, mark.ID, mark.Tick)
}

func (r *record) Snapshot() (raw []byte) {
	for _, mark := range r.own {
		raw = appendMark(raw, self, mark)
	}
	for node, mark := range r.others {
		raw = appendMark(raw, node, mark)
	}
	return raw
}

func (r *record) Restore(snapshot []byte) error {
	*r = record{others: map[string]Mark{}}
	return r.Execute(snapshot)
}

func (r *record) Execute(command []byte) error {
	fields := field.Reader{Rest: command}
	for fields.More() {
		node := fields.Text()
		mark := Mark{Run: fields.Number(), ID: fields.Number(), Tick: fields.Number()}
		switch last := len(r.own) - 1; {
		case node != self:
			r.others[node] = mark
		case last >= 0 && r.own[last].Run == mark.Run:
			r.own[last] = mark
		default:
			r.own = append(r.own[max(0, len(r.own)-maxRuns+1):], mark)
		}
	}
	return fields.Err()
}
