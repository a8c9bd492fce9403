package replication_test

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/index"
	envelope "github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

// message is what tests compare. A body is a word, and then perhaps spaces.
type message struct {
	id   segment.MessageID
	word string
	sum  uint32
}

func messageOf(id segment.MessageID, m envelope.Message) message {
	if err := m.Load(); err != nil {
		return message{id, err.Error(), 0}
	}
	word, _, _ := bytes.Cut(m.Body, []byte(" "))
	return message{id, string(word), crc32.ChecksumIEEE(m.Body)}
}

func (m message) String() string { return fmt.Sprintf("%s=%s", m.id, m.word) }

// contents reads the live messages from the node's own files.
func (n *node) contents() (messages []message, err error) {
	var all index.Set
	all.Add(index.Run{Next: segment.Lane(10).Start()})
	_, err = n.slot.Load().Export(&all, func(first segment.MessageID, batch *segment.Batch) bool {
		batch.Each(func(position int, m *envelope.Message) {
			messages = append(messages, messageOf(first+segment.MessageID(position), *m))
		})
		return true
	})
	return messages, err
}

// batchOf makes a message of each word, padded to a size. Each "!" in a word raises its priority.
func batchOf(words string, size int) *segment.Batch {
	batch := new(segment.Batch)
	for word := range strings.FieldsSeq(words) {
		body := word + strings.Repeat(" ", max(0, size-len(word)))
		if !batch.Add(&envelope.Message{Body: []byte(body), Priority: uint8(strings.Count(word, "!")), Time: time.Now().UnixMilli()}) {
			panic("the words do not fit in one batch")
		}
	}
	return batch
}

// filed returns a copy of a large batch whose body has a file on the node, or the same batch if it cannot have one. Reset follows.
func (n *node) filed(batch *segment.Batch) *segment.Batch {
	incoming, err := n.store.Bodies().File(batch.Large())
	if err != nil {
		return batch
	}
	copied := new(segment.Batch)
	batch.Each(func(_ int, m *envelope.Message) {
		m.Large = incoming
		copied.Add(m)
	})
	copied.Attach(incoming)
	copied.Source, copied.Sequence = batch.Source, batch.Sequence
	return copied
}

// numbered makes a batch one source's nth, so that a queue knows it when it is sent again.
func numbered(nth int, batch *segment.Batch) *segment.Batch {
	batch.Source, batch.Sequence = 7, uint64(nth)*fsm.SequenceStep
	return batch
}

// receipt is what a client hears of a batch. From a dead node it hears only that the link is gone.
type receipt struct {
	from    *node
	refused []int
	outcome atomic.Pointer[error]
}

func (r *receipt) Refused(position int) { r.refused = append(r.refused, position) }

func (r *receipt) Synced(err error) {
	if r.from.dead.Load() {
		err = errUnreachable
	}
	if r.outcome.Swap(&err) != nil {
		r.from.t.Error("a batch was answered twice")
	}
}

func (r *receipt) answered() bool  { return r.outcome.Load() != nil }
func (r *receipt) confirmed() bool { return r.answered() && *r.outcome.Load() == nil }

func (r *receipt) await() error {
	r.from.t.Helper()
	r.from.eventually("a batch's answer", r.answered)
	return *r.outcome.Load()
}

func (r *receipt) expectMoved() {
	r.from.t.Helper()
	if err := r.await(); !errors.Is(err, queue.ErrMoved) {
		r.from.t.Fatalf("a batch that no majority has was answered with %v", err)
	}
}

func (n *node) send(batch *segment.Batch) *receipt {
	r := &receipt{from: n}
	n.slot.Load().Current().Publish(batch, true, r)
	return r
}

func (n *node) publish(words string) *receipt { return n.send(batchOf(words, 0)) }

func (n *node) confirm(words string) {
	n.t.Helper()
	check(n.t, n.publish(words).await())
}

// confirmAnywhere resends a batch until a leader, other than the given ones, confirms it. The first call's is the source's first batch.
func (c *cluster) confirmAnywhere(words string, except ...*node) (leader *node) {
	c.t.Helper()
	c.resent++
	c.eventually("a confirm", func() bool {
		leader = c.leader(except...)
		return leader.send(numbered(c.resent, batchOf(words, 0))).await() == nil
	})
	return leader
}

// fill confirms messages of 1 KiB one by one, and returns their words.
func (n *node) fill(prefix string, count int) string {
	n.t.Helper()
	words := make([]string, count)
	for i := range words {
		words[i] = fmt.Sprint(prefix, i)
		check(n.t, n.send(batchOf(words[i], 1<<10)).await())
	}
	return strings.Join(words, " ")
}

// delivery is a message that a consumer holds.
type delivery struct {
	message
	held queue.Held
}

// sink gathers a consumer's deliveries.
type sink struct {
	from *node
	mu   sync.Mutex
	got  []delivery
}

func (*sink) Ready() bool { return true }
func (*sink) Take() bool  { return true }
func (*sink) Cancelled()  {}

func (s *sink) Deliver(deliveries []queue.Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := 0; i < len(deliveries) && !s.from.dead.Load(); i++ {
		d := &deliveries[i]
		s.got = append(s.got, delivery{messageOf(d.ID, d.Message), d.Held()})
	}
}

func (s *sink) take() (got []delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	got, s.got = s.got, nil
	return got
}
