package queue

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/body"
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

// sorter copies a scheduled queue's messages in order of due time. It packs them
// into one arena, which has no pointers for the collector to follow.
type sorter struct {
	arena     []byte
	messages  []packedMessage
	originals index.Set
	// large has a hold on each body that has a file of its own.
	large []*body.Body
}

type packedMessage struct {
	arrived, due fsm.Time
	// ends has the arena offsets that bound its exchange, key, hidden headers, properties and body.
	ends                   [6]uint32
	mandatory, keyReplaced bool
	// large is its body's place among the sorter's, from 1, or else zero.
	large uint32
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
		slices.SortStableFunc(s.messages, func(a, b packedMessage) int { return cmp.Compare(a.due, b.due) })
		copies, failed := s.write(d, job.Lane)
		d.report(&fsm.Sorted{Lane: job.Lane, Originals: &s.originals, Copies: copies, Failed: failed})
	})
}

// read takes messages until the arena is full, or one cannot be read. That is found again when it is due.
func (s *sorter) read(d *driver, ids *index.Set, config *fsm.Config) {
	scanner := d.log.NewScanner(true)
	defer scanner.Close()
	s.arena, s.messages = make([]byte, 0, sortBytes), make([]packedMessage, 0, ids.Len())
	for id := range ids.IDs() {
		m, _, _ := scanner.Read(id)
		if m == nil || !s.takeLarge(d, m) {
			return
		}
		packed := packedMessage{arrived: m.Time, due: config.Deadline(m), mandatory: m.Mandatory, keyReplaced: m.KeyReplaced}
		if m.Large != nil {
			packed.large = uint32(len(s.large))
		}
		packed.ends[0] = uint32(len(s.arena))
		for i, field := range [...][]byte{m.Exchange, m.RoutingKey, m.Hidden, m.Properties, m.Body} {
			s.arena = append(s.arena, field...)
			packed.ends[i+1] = uint32(len(s.arena))
		}
		s.messages = append(s.messages, packed)
		s.originals.Add(index.One(id))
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
		Large: large,
		Time:  p.arrived, TTL: p.due - p.arrived, HasTTL: true, Mandatory: p.mandatory, KeyReplaced: p.keyReplaced,
		Exchange: field(0), RoutingKey: field(1), Hidden: field(2), Properties: field(3), Body: field(4),
	}
}

// write appends the copies, and lets publishers have the lock between records. It returns the IDs that it used.
func (s *sorter) write(d *driver, lane segment.Lane) (copies index.Run, failed bool) {
	var batch segment.Batch
	for rest := s.messages; len(rest) > 0; {
		batch.Reset()
		for len(rest) > 0 && batch.Size() < sortedRecordBytes && batch.Add(new(s.unpack(&rest[0]))) {
			rest = rest[1:]
		}
		run, err := d.appendCopies(&batch, lane)
		if copies.Len() == 0 {
			copies.First = run.First
		}
		copies.Next = run.Next
		if err != nil {
			return copies, true
		}
	}
	return copies, len(s.messages) == 0
}

// appendCopies takes the lock. The copies of a queue that has stopped are dropped when it is next served.
func (d *driver) appendCopies(batch *segment.Batch, lane segment.Lane) (index.Run, error) {
	d.log.Lock()
	defer d.log.Unlock()
	if err := d.log.Stopped(); err != nil {
		return index.Run{}, err
	}
	run, _, err := appendToLane(d.writer, d.state, batch, lane)
	return run, err
}
