package queue

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

// entry is a message in the plain queue. Its time is its serial number.
type entry struct {
	message.Message
	confirmed, delivered, redelivered bool
	held, settled                     bool
	id                                segment.MessageID
	holder                            *Consumer
}

// seen counts what the whole run exercised.
type seen struct{ compacted, compressed, recycled, journaled, slept atomic.Int64 }

// model runs a queue beside a plain one.
type model struct {
	*rig
	seen *seen
	// entries are in order of delivery. Settled ones stay while a power cut could bring them back.
	entries []*entry
	serial  int64
	random  *rand.ChaCha8
}

func TestAgainstPlainQueue(t *testing.T) {
	var seen seen
	rapid.Check(t, func(t *rapid.T) {
		disk := simfs.New(rapid.Uint64().Draw(t, "disk"))
		m := &model{rig: boot(t, disk, drawSetup(t)), seen: &seen, random: rand.NewChaCha8([32]byte{})}
		defer func() { m.stop() }()
		m.disk.SetHook(m.watch)
		t.Repeat(map[string]func(*rapid.T){
			"publish": m.publish, "publish more": m.publish, "publish again": m.publish,
			"get": m.getOne, "consume": m.consumeSome, "settle": m.settleSome, "settle more": m.settleSome,
			"purge": m.purge, "tend": m.tend, "restart": m.restartCleanly, "crash": m.crash, "": m.checkCounts,
		})
		m.restartCleanly(t)
		m.receive(nil, m.getAll(), len(m.ready()))
		m.checkCounts(t)
	})
	for what, count := range map[string]*atomic.Int64{
		"compaction": &seen.compacted, "compression": &seen.compressed, "recycling": &seen.recycled,
		"journal": &seen.journaled, "sleep": &seen.slept,
	} {
		if t.Logf("%s: %d", what, count.Load()); count.Load() == 0 {
			t.Errorf("the run had no %s", what)
		}
	}
}

func pick[T any](t *rapid.T, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, label)
}

func drawSetup(t *rapid.T) setup {
	return setup{
		store: segment.Options{
			SegmentBytes: pick[int64](t, "segment", 2<<10, 8<<10, 64<<10, 4<<20),
			DirectSyncs:  pick(t, "direct syncs", 4, -1), // Below zero, every append goes through the journal.
			MaxOpenFiles: pick(t, "descriptors", 64, 1),
		},
		node: msglog.Options{
			PagerBudget:   pick[int64](t, "budget", 1, 256<<10, 64<<20),
			UpkeepEvery:   pick(t, "tend", time.Hour, time.Millisecond),
			CompactAfter:  time.Nanosecond,
			CompressAfter: pick(t, "compress", time.Hour, time.Nanosecond),
			SleepAfter:    pick(t, "sleep", time.Nanosecond, time.Hour),
		},
		config:     fsm.Config{Lazy: pick(t, "lazy", false, true), MaxPriority: pick[uint8](t, "priorities", 0, 3)},
		descriptor: make([]byte, pick(t, "descriptor", 0, 700)),
	}
}

func (m *model) watch(op simfs.Op) error {
	switch {
	case op.Kind == simfs.OpRename && strings.HasSuffix(op.Path, ".free"):
		m.seen.recycled.Add(1)
	case op.Kind == simfs.OpSync && strings.Contains(op.Path, "/journal/"):
		m.seen.journaled.Add(1)
	}
	return nil
}

func (m *model) where(keep func(*entry) bool) []*entry {
	return slices.DeleteFunc(slices.Clone(m.entries), func(e *entry) bool { return !keep(e) })
}

func (m *model) ready() []*entry {
	return m.where(func(e *entry) bool { return !e.held && !e.settled })
}

// synced notes that all so far is durable.
func (m *model) synced() {
	m.entries = m.where(func(e *entry) bool { e.confirmed = true; return !e.settled })
}

func (m *model) newMessage(t *rapid.T) message.Message {
	size := pick(t, "size", 5, 0, 16, 200, 200, 900, 900, 3000, 3000, 10<<10)
	if rapid.IntRange(0, 60).Draw(t, "large") == 37 {
		size = pick(t, "large size", 70<<10, segment.MaxPayloadBytes-70, segment.MaxPayloadBytes, 600<<10)
	}
	m.serial++
	body := bytes.Repeat(fmt.Appendf(nil, "{n:%d}", m.serial), size/5+1)[:size]
	if rapid.IntRange(0, 3).Draw(t, "random") == 3 {
		_, _ = m.random.Read(body)
	}
	return message.Message{
		Time: m.serial, Priority: uint8(rapid.IntRange(0, 4).Draw(t, "priority")), Body: body,
		Exchange: []byte("x"), RoutingKey: fmt.Append(nil, m.serial/3), Properties: make([]byte, m.serial/2%3),
	}
}

func (m *model) publish(t *rapid.T) {
	var messages []message.Message
	for range rapid.IntRange(1, 12).Draw(t, "count") {
		messages = append(messages, m.newMessage(t))
		m.entries = append(m.entries, &entry{Message: messages[len(messages)-1]})
	}
	top := m.setup.config.MaxPriority
	slices.SortStableFunc(m.entries, func(a, b *entry) int { return cmp.Compare(min(b.Priority, top), min(a.Priority, top)) })
	if rapid.Bool().Draw(t, "confirm") {
		m.confirm(messages...)
		m.synced()
	} else {
		m.send(messages...)
	}
}

func (m *model) same(d *Delivery, e *entry) {
	if d.Time != e.Time || d.Priority != e.Priority || !bytes.Equal(d.Body, e.Body) || !bytes.Equal(d.Exchange, e.Exchange) ||
		!bytes.Equal(d.RoutingKey, e.RoutingKey) || !bytes.Equal(d.Properties, e.Properties) {
		m.t.Fatalf("got message %d of %d bytes, want message %d of %d bytes", d.Time, len(d.Body), e.Time, len(e.Body))
	}
}

// receive checks that the deliveries are the first ready messages.
func (m *model) receive(c *Consumer, got []Delivery, want int) []*entry {
	equal(m.t, "deliveries", len(got), want)
	ready := m.ready()[:want]
	for i, e := range ready {
		m.same(&got[i], e)
		equal(m.t, fmt.Sprint("redelivered flag of ", e.Time), got[i].Redelivered, e.redelivered)
		e.held, e.delivered, e.redelivered, e.id, e.holder = true, true, true, got[i].ID, c
	}
	return ready
}

func (m *model) getOne(*rapid.T) {
	var got []Delivery
	if d, found := m.get(); found {
		got = append(got, d)
	}
	m.receive(nil, got, min(1, len(m.ready())))
}

// consumeSome takes a few windows of messages, and acks all but the last.
func (m *model) consumeSome(t *rapid.T) {
	prefetch := rapid.IntRange(1, 15).Draw(t, "prefetch")
	c, sink := m.consume(ConsumerOptions{}, prefetch)
	for windows := rapid.IntRange(1, 3).Draw(t, "windows"); windows > 0; windows-- {
		want := min(prefetch, len(m.ready()))
		if held := m.receive(c, sink.take(t, want), want); windows > 1 {
			m.end(c, held, Ack)
		}
	}
	m.Cancel(c)
	equal(t, "deliveries past the prefetch", sink.count(), 0)
}

func (m *model) end(c *Consumer, entries []*entry, outcome Outcome) {
	var held []Held
	for _, e := range entries {
		held = append(held, Held{ID: e.id, Size: len(e.Body)})
		e.held, e.settled = false, outcome == Ack || outcome == Reject
	}
	m.Settle(c, held, outcome)
}

func (m *model) settleSome(t *rapid.T) {
	outcome := pick(t, "outcome", Ack, Ack, Requeue, Reject)
	for _, e := range m.where(func(e *entry) bool { return e.held }) {
		if rapid.IntRange(0, 3).Draw(t, "skip") < 3 {
			m.end(e.holder, []*entry{e}, outcome)
		}
	}
}

func (m *model) purge(t *rapid.T) {
	ready := m.ready()
	if len(ready) == 0 || rapid.Bool().Draw(t, "rather not") {
		t.Skip()
	}
	count, err := m.Purge()
	check(t, err)
	equal(t, "purged", count, len(ready))
	for _, e := range ready {
		e.settled = true
	}
	m.synced()
}

func (m *model) tendFully() {
	for range 4 {
		m.log.RunUpkeep()
	}
}

func (m *model) tend(*rapid.T) {
	m.tendFully()
	if m.isAsleep() {
		m.seen.slept.Add(1)
	}
	for _, file := range filesEnding(m.disk, segment.Extension) {
		name, _ := segment.ParseName(path.Base(file))
		if raw, err := m.disk.Bytes(file); err == nil && name.Generation > 0 {
			table, err := index.Build(bytes.NewReader(raw), name.Seed)
			check(m.t, err)
			if table.Compressed {
				m.seen.compressed.Add(1)
			} else if m.node.CompressAfter == time.Hour {
				m.seen.compacted.Add(1)
			}
		}
	}
}

func (m *model) checkCounts(t *rapid.T) {
	var want Status
	for _, e := range m.entries {
		if e.held {
			want.Unacked, want.UnackedBytes = want.Unacked+1, want.UnackedBytes+int64(len(e.Body))
		} else if !e.settled {
			want.Ready, want.ReadyBytes = want.Ready+1, want.ReadyBytes+int64(len(e.Body))
		}
	}
	equal(t, "status", m.counts(), want)
	noDamage(m.rig)
}

func noDamage(r *rig) {
	r.t.Helper()
	if damage := r.damage(); len(damage) > 0 {
		r.t.Fatalf("damage reported: %+v", damage)
	}
}

func (m *model) bootOn(t *rapid.T, disk *simfs.FS) {
	if rapid.Bool().Draw(t, "delete indexes") {
		for _, file := range filesEnding(disk, index.Extension) {
			check(t, disk.Remove(file))
		}
	}
	disk.SetHook(m.watch)
	m.rig = boot(t, disk, m.setup)
	for _, e := range m.entries {
		e.held = false
	}
}

func (m *model) restartCleanly(t *rapid.T) {
	m.stop()
	noDamage(m.rig)
	equal(t, "open files", m.disk.OpenFiles(), 0)
	equal(t, "mappings", m.disk.Mappings(), 0)
	m.synced()
	m.bootOn(t, m.disk.PowerCut())
}

// interrupt returns the disk as a crash leaves it at some call during work, or after it.
func interrupt(disk *simfs.FS, calls int, crash func(*simfs.FS) *simfs.FS, work func()) *simfs.FS {
	take := sync.OnceValue(func() *simfs.FS { return crash(disk) })
	if calls == 0 {
		take()
	}
	var count atomic.Int64
	disk.SetHook(func(simfs.Op) error {
		if count.Add(1) == int64(calls) {
			take()
		}
		return nil
	})
	work()
	return take()
}

// crash strikes at once, in housekeeping or in a stop, and perhaps again in the recovery.
func (m *model) crash(t *rapid.T) {
	crash, cut := (*simfs.FS).Kill, rapid.IntRange(0, 2).Draw(t, "kind") < 2
	if cut {
		crash = (*simfs.FS).PowerCut
	}
	calls, tend := pick(t, "calls", 0, rapid.IntRange(0, 60).Draw(t, "later")), rapid.Bool().Draw(t, "tend")
	disk := interrupt(m.disk, calls, crash, func() {
		if tend {
			m.tendFully()
		}
		m.stop()
	})
	noDamage(m.rig)
	if again := rapid.IntRange(0, 2).Draw(t, "again"); again == 2 {
		first := disk
		disk, cut = interrupt(first, rapid.IntRange(15, 70).Draw(t, "calls"), (*simfs.FS).PowerCut, func() {
			boot(t, first, m.setup).stop()
		}), true
	}
	probe := boot(t, disk.Kill(), m.setup)
	// While the journal is in use, a log's last unsynced bytes may be in the process alone.
	m.reconcile(probe.getAll(), cut || m.store.DirectSyncs < 0)
	probe.stop()
	noDamage(probe)
	m.bootOn(t, disk)
	check(t, m.AwaitDurable()) // Opening the queue makes what survived durable, by the end of its first sync.
	m.synced()
}

// reconcile checks what a crash left, and adopts it where there was a choice.
func (m *model) reconcile(found []Delivery, powerCut bool) {
	var kept []*entry
	for _, e := range m.entries {
		if len(found) == 0 || found[0].Time != e.Time {
			if !e.settled && (e.confirmed || !powerCut) {
				m.t.Fatalf("message %d is lost or out of order: confirmed %t, power cut %t", e.Time, e.confirmed, powerCut)
			}
			continue
		}
		m.same(&found[0], e)
		if e.settled && !powerCut || e.delivered && !found[0].Redelivered {
			m.t.Fatalf("message %d came back: settled %t, flagged %t", e.Time, e.settled, found[0].Redelivered)
		}
		e.settled, e.redelivered = false, found[0].Redelivered
		kept, found = append(kept, e), found[1:]
	}
	if len(found) > 0 {
		m.t.Fatalf("message %d came back after it was durably settled", found[0].Time)
	}
	m.entries = kept
}
