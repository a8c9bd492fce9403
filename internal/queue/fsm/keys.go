package fsm

import (
	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/segment"
)

// KeyLane stores the keys by which a queue deduplicates, each as a small message that is retained and never live.
const KeyLane segment.Lane = 259

// keyState is the keys that count.
type keyState struct {
	ids index.Set
	// The keys before synced have reached the disk with their messages. Those before
	// probeNext will have, once the entry probeIndex has. No snapshot has these three.
	synced, probeNext segment.MessageID
	probeIndex        uint64
}

// noteRecord takes a publish, after which the key lane goes on at next.
func (k *keyState) noteRecord(r *segment.Record, next segment.MessageID) {
	if r.Synced >= k.probeIndex {
		k.synced, k.probeNext, k.probeIndex = k.probeNext, next, r.Index
	}
}

// tentative is what takes effect together with the next record of messages, so that no crash leaves one without the other.
// A leader that cannot append that record cancels it, and so does the next.
type tentative struct {
	// keys are those of the messages. They are retained meanwhile.
	keys index.Run
	// originals are the delayed messages that they are copies of, with their bodies' size.
	originals index.Set
	bytes     int64
	// producer, unless it is empty, has sent them, and mark is the last one's.
	producer string
	mark     segment.Mark
}

func (t *tentative) isEmpty() bool {
	return t.keys.Len() == 0 && t.originals.Len() == 0 && t.producer == ""
}

func (t *tentative) addCancellation(cs *Commands) {
	if !t.isEmpty() {
		cs.addRun(command{op: opCancel}, index.Run{})
	}
}

// CancelCommands returns what must come before any record of messages but the one that the last entries were for.
func (s *State) CancelCommands() *Commands {
	cs := new(Commands)
	s.tentative.addCancellation(cs)
	return cs
}

// ReplaceCommands has the next record of messages settle some delayed ones, which are no more than a Sort has.
func ReplaceCommands(originals *index.Set, bytes int64) *Commands {
	cs := new(Commands)
	cs.add(command{op: opReplace, first: uint64(bytes)}, originals)
	return cs
}

func (s *State) addKeys(run index.Run) {
	run.First = max(run.First, s.NextID(KeyLane))
	if run.First >= run.Next {
		return
	}
	if s.tentative.keys.Len() == 0 {
		s.tentative.keys.First = run.First
	}
	s.tentative.keys.Next = run.Next
	s.keys.ids.Add(run)
	s.retainMore().Add(run)
	s.spend(run.Next)
}

// complete follows a record of messages.
func (s *State) complete(r *segment.Record) {
	if s.keys.ids.Len() > 0 {
		s.keys.noteRecord(r, s.NextID(KeyLane))
	}
	if s.tentative.isEmpty() {
		return
	}
	t := s.tentative
	s.tentative = tentative{}
	if t.producer != "" {
		s.asStream().producers.put(t.producer, producer{t.mark, r.Index})
		return
	}
	s.depart(&t.originals, NotKept, 0, 0)
	s.settle(&t.originals)
	s.bytes, s.delayedBytes = subtractBytes(s.bytes, uint64(t.bytes)), subtractBytes(s.delayedBytes, uint64(t.bytes))
	s.resetEmptyTotals()
}

// DoubtUnsynced forgets the keys whose messages may never reach the disk, so that a publisher's second try is not dropped.
// A stream forgets all its producers, for the same reason.
func (s *State) DoubtUnsynced() {
	if s.stream != nil {
		clear(s.stream.producers)
	}
	s.forget(new(s.keys.ids.Part(index.Run{First: s.keys.synced, Next: KeyLane.Limit()})), false)
}

// Keys returns the keys that count, and the ID below which none is tentative. The caller must not change the set.
func (s *State) Keys() (keys *index.Set, end segment.MessageID) {
	if s.tentative.keys.Len() > 0 {
		return &s.keys.ids, s.tentative.keys.First
	}
	return &s.keys.ids, s.NextID(KeyLane)
}

// trimKeys forgets the oldest keys beyond the limit, and all if the queue no longer deduplicates.
func (c *contents) trimKeys(out *Effects) {
	keys, most := &c.state.keys.ids, c.config.Keys.Size
	if !c.config.Keys.Dedup.IsSet() {
		most = Limit{Set: true}
	}
	if most.Set && keys.Len() > uint64(most.Value) {
		out.Commands.forget(new(keys.Take(0, keys.Len()-uint64(most.Value))), false)
	}
}

func (e *KeysExpired) apply(m *Machine) {
	m.out.Commands.forget(new(e.IDs.Common(&m.contents.state.keys.ids)), false)
}
