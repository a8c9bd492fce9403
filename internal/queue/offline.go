package queue

import (
	"errors"
	"slices"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/pager"
	"github.com/warrenmq/warren/segment"
)

// Offline is a queue's log and state with no loop, for tools that work on a
// stopped node. Nothing expires, and nothing is written unless asked for. One
// goroutine uses it, though any may scan its files.
type Offline struct {
	Recovery segment.Recovery
	q        *Queue
}

// Fate is what the state says of a live message.
type Fate struct {
	// Delivered says that it may have been delivered before.
	Delivered bool
	Returns   uint32
	// Doomed says that it waits to be dead-lettered, for Reason.
	Doomed bool
	Reason Reason
}

// OpenOffline recovers a queue's log as a boot would.
func (n *Node) OpenOffline(spec Spec) (*Offline, error) {
	q := n.New(spec, Config{})
	q.ended = ErrClosed // It keeps turns and the keeper from running.
	recovery, err := q.load()
	return &Offline{recovery, q}, err
}

// Files are its segments, oldest first.
func (o *Offline) Files() []*segment.File { return filesOf(o.q.machine.catalog.Segments()) }

// Live returns the messages that are not settled, without any half-made copies of them.
func (o *Offline) Live() index.Set { return o.q.machine.stored() }

// Each visits the live messages in order of ID, and returns how many were unreadable.
func (o *Offline) Each(visit func(*segment.Message, Fate) error) (lost uint64, err error) {
	reader := o.q.node.pager.NewReader(o.q.machine.catalog, nil)
	defer reader.Rest()
	defer reader.Wait()
	live := o.Live()
	for run := range live.Runs() {
		for id := run.First; id < run.Next; id++ {
			m, err := reader.Read(id)
			if missing, isLost := errors.AsType[*pager.LostError](err); isLost {
				next := min(missing.Run.Next, run.Next)
				lost, id = lost+uint64(next-id), next-1
				continue
			} else if err == nil {
				err = visit(m, o.q.machine.fate(id))
			}
			if reader.Release(); err != nil {
				return lost, err
			}
		}
	}
	return lost, nil
}

// Append adds messages that share a lane and a fate.
func (o *Offline) Append(batch *segment.Batch, lane segment.Lane, fate Fate) error {
	q := o.q
	if o.Replicated() {
		return errReplicated
	} else if err := q.heal(); err != nil {
		return err
	}
	run, err := q.append(batch, lane)
	if err != nil {
		return err
	}
	if fate.Delivered {
		q.recordRun(command{op: opMark, first: uint64(run.Next)}, index.Run{})
	}
	for range fate.Returns {
		q.recordRun(command{op: opReturn}, run)
	}
	if fate.Doomed {
		q.recordRun(command{opDoom, uint64(batch.BodyBytes), uint64(fate.Reason)}, run)
	}
	return q.log.Broken()
}

// Restart settles lost messages, and durably starts a new segment, after which
// any of the present ones may be rewritten or removed.
func (o *Offline) Restart(lost *index.Set) error {
	q := o.q
	q.mu.Lock()
	defer q.mu.Unlock()
	if o.Replicated() {
		return errReplicated
	}
	q.log.Abandon(segment.ErrCorrupt)
	if lost.Len() > 0 {
		q.record(command{op: opSettle, first: uint64(q.machine.bytes) / q.machine.live.Len() * lost.Len()}, lost)
	}
	if err := q.heal(); err != nil {
		return err
	}
	return q.log.SyncUnlocked(&q.mu)
}

// Salvage replaces a file that is not the active one with its intact live messages, compressed if asked.
func (o *Offline) Salvage(old *segment.File, compress bool) error {
	live, table := o.Live(), new(index.Table)
	file, err := o.q.log.Rewrite(old, segment.Rewrite{
		Live: live.Contains, Compress: compress, SkipDamage: true,
		Written: func(r *segment.Record) error {
			table.Note(r)
			return nil
		},
	})
	if err != nil {
		return err
	}
	for _, s := range o.segmentsOf(old) {
		o.q.machine.catalog.Replace(s, file, table)
	}
	return o.Remove(old)
}

// Remove deletes a file that is not the active one, and its index.
func (o *Offline) Remove(file *segment.File) error {
	o.q.machine.catalog.Remove(o.segmentsOf(file))
	// An index without its segment would say that the segment has vanished.
	if err := index.RemoveFile(o.q.node.store.FS(), file); err != nil {
		return err
	}
	return o.q.log.Remove(file)
}

func (o *Offline) segmentsOf(file *segment.File) []*index.Segment {
	return slices.DeleteFunc(o.q.machine.catalog.Segments(), func(s *index.Segment) bool { return s.File != file })
}

// Seal closes the log cleanly, and writes the indexes that vouch for what was appended.
func (o *Offline) Seal() error {
	q := o.q
	q.mu.Lock()
	defer q.mu.Unlock()
	q.machine.alarm = alarm{} // The head may have changed, so the next boot has to look at it.
	if q.log.Sealed() {
		return nil
	}
	if err := q.log.Seal(&q.mu); err != nil {
		return err
	}
	q.keeper.indexDue = true
	q.saveIndexes()
	return nil
}

// Close gives up the queue's descriptors.
func (o *Offline) Close() { o.q.machine.catalog.Rest() }

var errReplicated = errors.New("the log is replicated, and only its leader may add to it")

// Replicated reports whether the log is one of a group's copies.
func (o *Offline) Replicated() bool { return o.q.machine.ledger != nil }

// Members are the IDs of the nodes in its group.
func (o *Offline) Members() (nodes []string) {
	if o.Replicated() {
		for _, m := range o.q.machine.ledger.Membership().Members {
			nodes = append(nodes, m.Node)
		}
	}
	return nodes
}

// Missing returns the live messages that, as of its last checkpoint, it had yet to fetch from its peers.
func (o *Offline) Missing() index.Set { return o.q.machine.missing.Clone() }

// Dissolve makes a replicated log a local one. Seal makes that durable.
func (o *Offline) Dissolve() error {
	if err := o.q.heal(); err != nil || !o.Replicated() {
		return err
	}
	return o.q.log.Append(segment.KindMembership, nil)
}
