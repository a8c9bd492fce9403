package queue

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/dedup"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

const (
	// sortBytes bounds the messages that are sorted in memory at once.
	sortBytes = 6 << 20
	// sortedRecordBytes is small, as every sorted lane has one record in memory while they merge.
	sortedRecordBytes = 16 << 10
)

// sorter copies a schedule's messages in order of due time. It packs them into
// one arena, which has no pointers for the collector to follow.
type sorter struct {
	arena    []byte
	messages []packedMessage
	// large has a hold on each body that has a file of its own.
	large []*body.Body
	// unreadable has the messages at which it stopped, if they are damaged.
	unreadable index.Run
}

type packedMessage struct {
	id                       segment.MessageID
	arrived, ttl, dueAt, due int64
	group                    uint64
	// ends has the arena offsets that bound its exchange, key, hidden headers, properties and body.
	ends [6]uint32
	// large is its body's place among the sorter's, from 1, or else zero.
	large                          uint32
	format                         message.Format
	priority                       uint8
	hasTTL, mandatory, keyReplaced bool
}

// startSort does a Sort in the background.
func (d *driver) startSort(job *fsm.Sort) {
	config, full := *d.config, d.writer.IsFull()
	d.log.Go(func() {
		var s sorter
		defer s.release()
		if !full {
			s.read(d, &job.IDs, &config)
		}
		slices.SortStableFunc(s.messages, func(a, b packedMessage) int {
			return cmp.Or(cmp.Compare(a.due, b.due), cmp.Compare(a.arrived, b.arrived))
		})
		if job.Releases {
			s.joinQueue(d, &config, job.IDs.Len())
		} else {
			d.report(s.write(d, job.Lane))
		}
	})
}

// read takes messages until the arena is full, or one cannot be read.
func (s *sorter) read(d *driver, ids *index.Set, config *fsm.Config) {
	scanner := d.log.NewScanner(true)
	defer scanner.Close()
	s.messages = make([]packedMessage, 0, ids.Len())
	for id := range ids.IDs() {
		m, unreadable, _ := scanner.Read(id)
		if s.unreadable = unreadable; m == nil || !s.takeLarge(d, m) {
			return
		}
		packed := packedMessage{
			id: id, arrived: m.Time, ttl: m.TTL, dueAt: m.DueAt, due: config.DueAt(m), group: m.Group,
			format: m.Format, priority: m.Priority, hasTTL: m.HasTTL, mandatory: m.Mandatory, keyReplaced: m.KeyReplaced,
		}
		if m.Large != nil {
			packed.large = uint32(len(s.large))
		}
		packed.ends[0] = uint32(len(s.arena))
		for i, field := range [...][]byte{m.Exchange, m.RoutingKey, m.Hidden, m.Properties, m.Body} {
			s.arena = append(s.arena, field...)
			packed.ends[i+1] = uint32(len(s.arena))
		}
		s.messages = append(s.messages, packed)
		if len(s.arena) >= sortBytes-segment.MaxRecordBytes {
			return
		}
	}
}

// takeLarge keeps the next message's body if that has a file, and otherwise has it join the arena. It reports whether it could.
func (s *sorter) takeLarge(d *driver, m *message.Message) bool {
	if m.Large == nil || !m.Large.HasFile() {
		return m.Load() == nil
	}
	incoming, err := d.writer.Bodies().File(m.Large)
	if err != nil {
		return false
	}
	s.large = append(s.large, incoming)
	return true
}

func (s *sorter) release() {
	for _, incoming := range s.large {
		incoming.Release()
	}
}

func (s *sorter) unpack(p *packedMessage) message.Message {
	field := func(i int) []byte { return s.arena[p.ends[i]:p.ends[i+1]] }
	var large *body.Body
	if p.large > 0 {
		large = s.large[p.large-1]
	}
	return message.Message{
		Time: p.arrived, TTL: p.ttl, HasTTL: p.hasTTL, DueAt: p.dueAt, Group: p.group,
		Format: p.format, Priority: p.priority, Mandatory: p.mandatory, KeyReplaced: p.keyReplaced,
		Exchange: field(0), RoutingKey: field(1), Hidden: field(2), Properties: field(3), Body: field(4), Large: large,
	}
}

// write appends the copies, and lets publishers have the lock between records.
func (s *sorter) write(d *driver, lane segment.Lane) *fsm.Sorted {
	sorted := &fsm.Sorted{Lane: lane, Originals: new(index.Set), Failed: len(s.messages) == 0}
	var batch segment.Batch
	for rest := s.messages; len(rest) > 0 && !sorted.Failed; {
		batch.Reset()
		for len(rest) > 0 && batch.Size() < sortedRecordBytes && batch.Add(new(s.unpack(&rest[0]))) {
			sorted.Originals.Add(index.One(rest[0].id))
			rest = rest[1:]
		}
		run, err := d.appendCopies(&batch, lane)
		if sorted.Copies.Len() == 0 {
			sorted.Copies.First = run.First
		}
		sorted.Copies.Next, sorted.Failed = max(sorted.Copies.Next, run.Next), err != nil
	}
	return sorted
}

// appendCopies takes the lock. The copies of a queue that has stopped are dropped when it is next served.
func (d *driver) appendCopies(batch *segment.Batch, lane segment.Lane) (index.Run, error) {
	d.log.Lock()
	defer d.log.Unlock()
	if err := d.log.Stopped(); err != nil {
		return index.Run{}, err
	}
	run, spent, err := d.appendWithKeys(batch, lane, d.keysOfCopies(batch))
	if spent.First.Lane() == fsm.KeyLane {
		d.run(&fsm.AppendFailed{Spent: spent})
	}
	return run, err
}

// keysOfCopies returns nil unless keys count while their messages are live, and so must follow those to their new IDs.
func (d *driver) keysOfCopies(batch *segment.Batch) []dedup.Digest {
	var keyed keyedBatch
	if keys := &d.config.Keys; !keys.Dedup.IsSet() || keys.TTL.Set || !keyed.read(batch, keys.Dedup) {
		return nil
	}
	return keyed.Digests
}
