package queue

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

// TestMain fixes rapid's seed, unless the command line gives another.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func check(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func equal[T comparable](t failer, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func eventually(t failer, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(100 * time.Microsecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// owner records what a queue forwards.
type owner struct {
	descriptor []byte
	// before runs first in Accept, and may fail it.
	before func() error
	// unbound leaves letters with no route, and rebinds counts its changes.
	unbound atomic.Bool
	rebinds atomic.Uint64

	mu        sync.Mutex
	forwarded []message.Message
	reasons   []fsm.Reason
}

func (o *owner) Label() string      { return "test" }
func (o *owner) Descriptor() []byte { return o.descriptor }

func (o *owner) ID() segment.LogID        { return segment.LogID{2} }
func (o *owner) RoutesVersion() uint64    { return 1 + o.rebinds.Load() }
func (o *owner) Count(stats.Exit, uint64) {}

func (o *owner) bind(bound bool) {
	o.unbound.Store(!bound)
	o.rebinds.Add(1)
}

// Route sends everything to the owner itself.
func (o *owner) Route(letters []Letter) {
	for i := range letters {
		if o.unbound.Load() {
			letters[i].Verdict = fsm.AwaitRoute
		} else {
			letters[i].Targets = []Target{o}
		}
	}
}

func (o *owner) Accept(letters []*Letter) []error {
	if o.before != nil {
		if err := o.before(); err != nil {
			return slices.Repeat([]error{err}, len(letters))
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, letter := range letters {
		o.forwarded, o.reasons = append(o.forwarded, letter.Message), append(o.reasons, letter.Reason)
	}
	return make([]error, len(letters))
}

func (o *owner) count() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.forwarded)
}

// await waits for count messages, and returns all as "body/reason".
func (o *owner) await(t failer, count int) string {
	t.Helper()
	eventually(t, "forwarded messages", func() bool { return o.count() >= count })
	o.mu.Lock()
	defer o.mu.Unlock()
	var words []string
	for i, m := range o.forwarded {
		words = append(words, fmt.Sprintf("%s/%s", m.Body, o.reasons[i]))
	}
	return strings.Join(words, " ")
}

// sink keeps copies of its deliveries.
type sink struct {
	mu        sync.Mutex
	got       []Delivery
	cancelled bool
}

func (s *sink) Ready() bool { return true }
func (s *sink) Take() bool  { return true }
func (s *sink) Cancelled()  { s.cancelled = true }

// wholeCopy has no body if a large one cannot be read.
func wholeCopy(m message.Message) message.Message {
	_ = m.Load()
	m.Large = nil
	return m.Clone()
}

func (s *sink) Deliver(deliveries []Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range deliveries {
		d.Message = wholeCopy(d.Message)
		s.got = append(s.got, d)
	}
}

func (s *sink) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.got)
}

// take waits for count deliveries, and returns all since the last call.
func (s *sink) take(t failer, count int) (got []Delivery) {
	t.Helper()
	eventually(t, fmt.Sprintf("%d deliveries", count), func() bool { return s.count() >= count })
	s.mu.Lock()
	defer s.mu.Unlock()
	got, s.got = s.got, nil
	return got
}

type receipt struct {
	refused []int
	done    chan error
}

func newReceipt() *receipt              { return &receipt{done: make(chan error, 1)} }
func (r *receipt) Refused(position int) { r.refused = append(r.refused, position) }
func (r *receipt) Synced(err error)     { r.done <- err }

// setup is all that stays the same across a rig's restarts.
type setup struct {
	store      segment.Options
	node       msglog.Options
	config     fsm.Config
	class      segment.Class
	descriptor []byte
	// beforeForward becomes the owner's before.
	beforeForward func() error
}

// rig is one queue on a simulated disk.
type rig struct {
	*Queue
	setup
	t       failer
	slot    *Slot
	logs    *msglog.Store
	files   *segment.Store
	disk    *simfs.FS
	owner   *owner
	stopped bool
}

func boot(t failer, disk *simfs.FS, s setup) *rig {
	t.Helper()
	s.store.ReserveBytes = 4 << 10
	if s.node.UpkeepEvery == 0 {
		s.node.UpkeepEvery = time.Hour
	}
	store, err := segment.OpenStore(disk, "/data", s.store)
	check(t, err)
	stored, err := store.Logs(segment.Durable)
	check(t, err)
	r := &rig{setup: s, t: t, disk: disk, owner: &owner{descriptor: s.descriptor, before: s.beforeForward}}
	spec := msglog.Spec{Class: s.class, ID: segment.LogID{1}, Stored: len(stored) > 0, Declaration: r.owner}
	s.config.Transient = s.class == segment.Transient
	r.files, r.logs = store, msglog.NewStore(store, s.node)
	r.slot = NewSlot(r.logs, spec, s.config, r.owner)
	r.Queue = r.slot.Current()
	if spec.Stored {
		r.Survey()
		r.Protect()
	}
	return r
}

// start boots a new disk, and stops the rig with the test.
func start(t *testing.T, s setup) *rig {
	r := boot(t, simfs.New(1), s)
	t.Cleanup(func() { r.stop() })
	return r
}

func (r *rig) stop() {
	r.t.Helper()
	if r.stopped {
		return
	}
	r.stopped = true
	check(r.t, r.slot.Close())
	check(r.t, r.files.Close())
}

func (r *rig) restart() {
	r.t.Helper()
	r.restartOn(r.disk)
}

func (r *rig) restartOn(disk *simfs.FS) {
	r.t.Helper()
	r.stop()
	*r = *boot(r.t, disk, r.setup)
}

func (r *rig) damage() []msglog.Damage { return r.logs.Damage() }

// send publishes messages in as few batches as hold them, and returns the receipts.
func (r *rig) send(messages ...message.Message) (receipts []*receipt) {
	for len(messages) > 0 {
		var batch segment.Batch
		for ; len(messages) > 0; messages = messages[1:] {
			m := messages[0]
			if m.Time == 0 {
				m.Time = time.Now().UnixMilli()
			}
			if !batch.Add(&m) {
				break
			}
		}
		receipts = append(receipts, newReceipt())
		r.Publish(&batch, true, receipts[len(receipts)-1])
	}
	return receipts
}

// confirm is send that waits, and returns the refused positions.
func (r *rig) confirm(messages ...message.Message) (refused []int) {
	r.t.Helper()
	for _, receipt := range r.send(messages...) {
		check(r.t, <-receipt.done)
		refused = append(refused, receipt.refused...)
	}
	return refused
}

// words makes one message of each word.
func words(text string) (messages []message.Message) {
	for word := range strings.FieldsSeq(text) {
		messages = append(messages, message.Message{Body: []byte(word)})
	}
	return messages
}

func bodies(deliveries []Delivery) string {
	var words []string
	for _, d := range deliveries {
		words = append(words, string(d.Body))
	}
	return strings.Join(words, " ")
}

func (r *rig) get() (got Delivery, found bool) {
	r.t.Helper()
	found, err := r.Get(false, func(d *Delivery, _ int) {
		got = *d
		got.Message = wholeCopy(d.Message)
	})
	check(r.t, err)
	return got, found
}

// getAll leaves every message held.
func (r *rig) getAll() (all []Delivery) {
	r.t.Helper()
	for d, found := r.get(); found; d, found = r.get() {
		all = append(all, d)
	}
	return all
}

func (r *rig) consume(options ConsumerOptions, prefetch int) (*Consumer, *sink) {
	r.t.Helper()
	s := new(sink)
	c, err := r.Consume(options, s)
	check(r.t, err)
	r.Start(c, prefetch)
	return c, s
}

func (r *rig) settle(c *Consumer, outcome Outcome, deliveries ...Delivery) {
	var held []Held
	for _, d := range deliveries {
		held = append(held, Held{ID: d.ID, Size: len(d.Body)})
	}
	r.Settle(c, held, outcome)
}

func (r *rig) counts() Status {
	r.t.Helper()
	status, err := r.Status()
	check(r.t, err)
	return status
}

func filesEnding(disk *simfs.FS, extension string) []string {
	return slices.DeleteFunc(disk.Files(), func(path string) bool {
		return !strings.HasPrefix(path, "/data/queues/") || !strings.HasSuffix(path, extension)
	})
}
