package queue

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/dedup"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/segment"
)

// keysInMemory is how many keys a queue gathers before it writes them to a file of its index.
const keysInMemory = 1 << 15

// keyKeeper has one copy's index of deduplication keys, and keeps it up with the log, on a follower too. The log's lock guards it.
type keyKeeper struct {
	log *msglog.Log
	// index is nil until the queue has a use for it.
	index *dedup.Index
	// expire has the queue forget keys if this node serves it. It takes the lock.
	expire    func(*index.Set)
	isTending bool
}

func (k *keyKeeper) open() *dedup.Index {
	if k.index == nil {
		fsys, dir := k.log.Dir()
		k.index = dedup.New(fsys, dir, keysInMemory)
	}
	return k.index
}

// view lasts until the next entry.
func (k *keyKeeper) view() dedup.View {
	state := stateOf(k.log)
	keys, end := state.Keys()
	return dedup.View{Keys: keys, End: end, Live: state.Unsettled()}
}

// snapshot is a view that outlasts the lock.
func (k *keyKeeper) snapshot() dedup.View {
	v := k.view()
	v.Keys, v.Live = new(v.Keys.Clone()), new(v.Live.Clone())
	return v
}

// follow waits for the disk, so the caller does not hold the lock.
func (k *keyKeeper) follow(x *dedup.Index, v dedup.View) error {
	return k.log.Scan(func(scanner *msglog.Scanner) error {
		var lost index.Run
		return x.Follow(v, func(id segment.MessageID) (e dedup.Entry, nonce uint64, err error) {
			if lost.Contains(id) {
				return e, 0, nil
			}
			m, unreadable, err := scanner.Read(id)
			if unreadable.Len() > 0 && k.log.AwaitCopy(unreadable, copyPatience) {
				m, unreadable, err = scanner.Read(id)
			}
			if m == nil {
				lost = unreadable
				return e, 0, cmp.Or(err, k.giveUp(unreadable))
			}
			if e, valid := dedup.ParseEntry(id, m.Body); valid {
				return e, new(field.Reader{Rest: m.Properties}).Number(), nil
			}
			return e, 0, nil
		})
	})
}

var errKeysMissing = errors.New("some deduplication keys are being fetched from another node")

// giveUp forgets unreadable keys, unless a peer may have them. It takes the lock.
func (k *keyKeeper) giveUp(unreadable index.Run) error {
	k.log.Lock()
	missing := k.view().Keys.Part(unreadable) // The others have been forgotten since, and their files removed.
	isLost := missing.Len() == 0 || k.log.ReportUnreadable(&missing)
	k.log.Unlock()
	if !isLost {
		return errKeysMissing
	}
	k.expire(&missing)
	return nil
}

// tend has the index brought up to date in the background. Only a leader drops keys for their age.
func (k *keyKeeper) tend(leads bool) {
	if k.isTending || k.index == nil && k.view().Keys.Len() == 0 || !msglog.CanBeTailed(k.log) {
		return
	}
	k.isTending = true
	x, v, at := k.open(), k.snapshot(), int64(0)
	if leads {
		at = now()
	}
	k.log.Go(func() {
		err := k.follow(x, v)
		if err == nil {
			var expired index.Set
			expired, err = x.Expire(v, at)
			k.expire(&expired)
			err = errors.Join(err, x.Flush(v))
		}
		k.log.Lock()
		k.isTending = false
		k.log.Unlock()
		if err = cmp.Or(err, x.Merge(v)); !k.log.IsStopping() && !vfs.IsFull(err) {
			k.log.Warn("indexing deduplication keys", err)
		}
	})
}

func (k *keyKeeper) close() {
	if k.index != nil {
		k.log.Go(k.index.Close)
	}
}

// keyedBatch is a batch with its messages' keys.
type keyedBatch struct {
	dedup.Probe
	arrivals []fsm.Time
}

// read finds the keys, and reports whether there are any.
func (b *keyedBatch) read(batch *segment.Batch, source message.KeySource) (hasKeys bool) {
	b.Digests, b.arrivals = make([]dedup.Digest, batch.Len()), make([]fsm.Time, batch.Len())
	batch.Each(func(position int, m *message.Message) {
		if key, found := source.Key(m); found {
			b.Digests[position], b.arrivals[position], hasKeys = dedup.DigestOf(key), m.Time, true
		}
	})
	return hasKeys
}

// findRepeats returns a batch's keys, and fsm.Published.Repeats. It releases the lock to look in the
// index's files, and returns with the queue served and no key added since its answer was worked out.
func (q *Queue) findRepeats(batch *segment.Batch) (digests []dedup.Digest, repeats []int, err error) {
	var keyed keyedBatch
	var hasKeys bool
	source, x := q.config.Keys.Dedup, q.keys.open()
	// An exchange checks all that is routed through it, or two that are bound to each other would pass a message round for ever.
	checks := !batch.SkipsDedup || q.config.Scheduled && !batch.MustFit
	q.log.Unlocked(func() {
		if hasKeys = keyed.read(batch, source); hasKeys && checks {
			x.Probe(&keyed.Probe)
		}
	})
	if !hasKeys {
		return nil, nil, q.log.Serve()
	}
	for {
		if err = q.log.Serve(); err != nil || !checks {
			return keyed.Digests, nil, err
		}
		if repeats, isSure := keyed.repeats(x, q.keys.view()); isSure {
			return keyed.Digests, repeats, nil
		}
		if err = q.probeAgain(x, &keyed.Probe); err != nil {
			return nil, nil, cmp.Or(q.log.Stopped(), err)
		}
	}
}

func (q *Queue) probeAgain(x *dedup.Index, probe *dedup.Probe) (err error) {
	if !x.IsCurrent(q.keys.view().End) {
		v := q.keys.snapshot()
		q.log.Unlocked(func() { err = q.keys.follow(x, v) })
	}
	q.log.Unlocked(func() { x.Probe(probe) })
	return err
}

func (b *keyedBatch) repeats(x *dedup.Index, v dedup.View) (repeats []int, isSure bool) {
	note := func(position, first int) {
		if repeats == nil {
			repeats = slices.Repeat([]int{fsm.NoRepeat}, len(b.Digests))
		}
		repeats[position] = first
	}
	isSure = x.Visit(&b.Probe, v.End, func(position int, e *dedup.Entry) {
		if v.Counts(e, b.arrivals[position]) {
			note(position, position)
		}
	})
	firsts := make(map[dedup.Digest]int, len(b.Digests))
	for position, d := range b.Digests {
		if d.IsZero() || repeats != nil && repeats[position] != fsm.NoRepeat {
			continue
		}
		if first, seen := firsts[d]; seen {
			note(position, first)
		} else {
			firsts[d] = position
		}
	}
	return repeats, isSure
}

var keyBatches = sync.Pool{New: func() any { return new(segment.Batch) }}

// keyRecord is the keys that go ahead of a record of messages.
type keyRecord struct {
	entries []dedup.Entry
	nonce   uint64
}

// appendKeys appends those of a batch whose messages are about to be numbered from first.
func (d *driver) appendKeys(batch *segment.Batch, first segment.MessageID, digests []dedup.Digest) (written keyRecord, spent index.Run, err error) {
	written = keyRecord{entries: make([]dedup.Entry, 0, len(digests)), nonce: rand.Uint64()}
	next, ttl := d.state.NextID(fsm.KeyLane), d.config.Keys.TTL
	batch.Each(func(position int, m *message.Message) {
		if digests[position].IsZero() {
			return
		}
		e := dedup.Entry{Digest: digests[position], ID: next + segment.MessageID(len(written.entries))}
		if ttl.Set {
			e.Until = m.Time + ttl.Value
		} else {
			e.Message = first + segment.MessageID(position)
		}
		written.entries = append(written.entries, e)
	})
	record := keyBatches.Get().(*segment.Batch)
	defer keyBatches.Put(record)
	key := message.Message{Time: batch.Time(), Properties: field.AppendNumbers(nil, written.nonce)}
	for rest := written.entries; len(rest) > 0; {
		for record.Reset(); len(rest) > 0; rest = rest[1:] {
			if key.Body = rest[0].AppendBody(key.Body[:0]); !record.Add(&key) {
				break
			}
		}
		if run, wasSpent, err := appendToLane(d.writer, d.state, record, fsm.KeyLane); err != nil {
			return written, spentRun(run, wasSpent), err
		}
	}
	return written, spent, nil
}
