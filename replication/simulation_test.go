package replication_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	envelope "github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/segment"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the simulation's first seed")
	seeds     = flag.Uint64("seeds", 8, "how many seeds the simulation runs")
)

const simulationRounds = 30

// A seed fixes the choices, but not how goroutines interleave, so a failure may take several runs to repeat.
func TestSimulation(t *testing.T) {
	t.Parallel()
	count := *seeds
	if testing.Short() {
		count = 2
	}
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			s := &simulation{
				cluster: start(t, setup{seed: seed, segmentBytes: 8 << 10, sleepAfter: 30 * time.Millisecond, config: fsm.Config{MaxPriority: 2}}),
				random:  rand.New(rand.NewPCG(seed, 0)), bodies: map[segment.MessageID]message{},
				sums: map[string]uint32{}, owed: map[string]bool{}, acked: map[string]bool{}, gone: map[segment.MessageID]bool{},
			}
			s.setFilter(s.jitter())
			for range simulationRounds {
				s.disturb()
				s.work()
			}
			s.finish()
		})
	}
}

// simulation is a client that resends what is unconfirmed, and remembers what it was promised.
type simulation struct {
	*cluster
	random *rand.Rand

	session *session
	batches int
	pending []*pendingBatch
	// sums has every published word's checksum. Owed are the confirmed words, and acked those that may be gone.
	sums        map[string]uint32
	owed, acked map[string]bool
	// bodies has each message that was seen, and gone those whose ack came before a confirmed publish.
	bodies map[segment.MessageID]message
	gone   map[segment.MessageID]bool
	// disksFailed excuses reports of damage.
	disksFailed bool
	// ambushes counts the crashes that came in the middle of something.
	ambushes atomic.Int64
}

// session is the client's time with one serving queue.
type session struct {
	*sink
	queue    *queue.Queue
	consumer *queue.Consumer
	held     []delivery
	acks     []segment.MessageID
}

type pendingBatch struct {
	*segment.Batch
	words   []string
	receipt *receipt
	// acks were made on the same session before it was sent.
	acks []segment.MessageID
}

// jitter delays some calls, which reorders them, and loses a few.
func (s *simulation) jitter() func(call) bool {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(s.seed, 1))
	return func(k call) bool {
		mu.Lock()
		luck := random.IntN(200)
		mu.Unlock()
		if luck < 10 {
			time.Sleep(time.Duration(luck*luck) * time.Millisecond / 4)
		}
		return luck > 0 || slices.Contains(replication.NeverResent, k.kind)
	}
}

func (s *simulation) anyNode() *node { return s.node(everyone[s.random.IntN(len(everyone))]) }

// target is the leader half of the time.
func (s *simulation) target() *node {
	if n := s.anyNode(); s.random.IntN(2) == 0 || s.session == nil {
		return n
	}
	return s.node(s.session.from.name)
}

func (s *simulation) disturb() {
	if s.random.IntN(3) > 0 {
		s.repair()
	}
	switch n := s.target(); s.random.IntN(12) {
	case 0:
		s.isolate(n.name)
	case 1, 2:
		s.isolateUnawares(n.name)
		s.publishSome()
	case 3:
		s.sever(n.name, s.anyNode().name)
	case 4:
		s.publishSome()
		n.powerCut()
	case 5:
		s.publishSome()
		n.crash((*simfs.FS).Kill)
	case 6:
		s.publishSome()
		for _, n := range s.running() {
			n.powerCut()
		}
		s.repair()
	case 7:
		s.want([][]string{everyone, everyone, {n.name}, n.Peers()}[s.random.IntN(4)]...)
	case 8:
		s.leaving.Go(func() { _ = n.host.Command(s.t.Context(), logID, n.name, replication.HandOver, "") }) // It may not lead.
	case 9:
		s.loseDisk(n.name)
	default:
		s.want(everyone...)
	}
}

// settle ends the faults, and waits until there are three equal replicas.
func (s *simulation) settle() {
	for _, n := range s.running() {
		n.disk.SetHook(nil)
	}
	s.rewire(func() { s.unaware = "" })
	s.reconnect()
	s.want(everyone...)
	s.eventually("the group to settle", func() bool {
		for _, name := range everyone {
			if n := s.node(name); n.dead.Load() {
				n.reboot()
			}
		}
		return s.converged()
	})
}

// loseDisk wipes a node, or fails a write or a sync, which may cost it its copy. A group survives one such loss at a time.
func (s *simulation) loseDisk(name string) {
	s.settle()
	n := s.node(name)
	if s.random.IntN(3) == 0 {
		n.powerCut()
		s.note("%s is wiped", name)
		s.boot(name, simfs.New(s.random.Uint64()))
		return
	}
	var left atomic.Int64
	left.Store(1 + s.random.Int64N(8))
	kind := []simfs.OpKind{simfs.OpWrite, simfs.OpSync}[s.random.IntN(2)]
	n.disk.SetHook(func(op simfs.Op) error {
		if op.Kind != kind || left.Add(-1) != 0 {
			return nil
		}
		s.note("%s fails %v", name, op)
		return syscall.EIO
	})
	s.work()
	s.disksFailed = true
	s.settle()
}

// repair ends the partitions and boots the dead, and may set an ambush for the catching up that follows.
func (s *simulation) repair() {
	for _, name := range everyone {
		n := s.node(name)
		if n.dead.Load() {
			n = n.reboot()
		}
		if s.random.IntN(4) == 0 {
			s.ambush(n)
		}
	}
	s.rewire(func() { s.unaware = "" })
	s.reconnect()
}

// ambush cuts a node's power a few disk operations into its next cut, install, fetch or conversion.
func (s *simulation) ambush(n *node) {
	steps := []string{").CutLog", ").install", ").WriteFetched", ").found", ").dissolve"}
	var left atomic.Int64
	var sprung atomic.Bool
	left.Store(1 + s.random.Int64N(12))
	step := steps[s.random.IntN(len(steps))]
	n.disk.SetHook(func(op simfs.Op) error {
		if op.Kind != simfs.OpRead && (sprung.Load() || calledFrom(step)) {
			if sprung.Store(true); left.Add(-1) == 0 && !n.dead.Load() {
				s.note("%s is ambushed in %s, before %v", n.name, step, op)
				s.ambushes.Add(1)
				n.powerCut()
			}
		}
		return nil
	})
}

// calledFrom reports whether a function whose name has the suffix is on this goroutine's stack.
func calledFrom(suffix string) bool {
	var callers [32]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for {
		if frame, more := frames.Next(); strings.HasSuffix(frame.Function, suffix) {
			return true
		} else if !more {
			return false
		}
	}
}

// work lets the client and the replicas run for a while, whether or not they can get anything done.
func (s *simulation) work() {
	for range 5 + s.random.IntN(30) {
		s.follow()
		s.publishSome()
		s.consumeSome()
		time.Sleep(4 * time.Millisecond)
	}
}

// follow collects the confirms, and moves to another serving queue if there is one.
func (s *simulation) follow() {
	s.pending = slices.DeleteFunc(s.pending, func(p *pendingBatch) bool {
		if !p.receipt.confirmed() {
			return false
		}
		for _, word := range p.words {
			s.owed[word] = true
		}
		for _, id := range p.acks {
			s.gone[id] = true
		}
		return true
	})
	failed := slices.ContainsFunc(s.pending, func(p *pendingBatch) bool { return p.receipt.answered() && !p.receipt.confirmed() })
	if n := s.anyNode(); !n.dead.Load() {
		if q := n.serving(); q != nil && (s.session == nil || q != s.session.queue || failed) {
			s.connect(n, q)
		}
	}
}

func (s *simulation) connect(n *node, q *queue.Queue) {
	next := &session{sink: &sink{from: n}, queue: q}
	var err error
	if next.consumer, err = q.Consume(queue.ConsumerOptions{}, next.sink); err != nil {
		return
	}
	if old := s.session; old != nil {
		old.queue.Cancel(old.consumer)
		for s.receive(); len(old.held) > 0; old.held = old.held[1:] {
			old.queue.Settle(old.consumer, []queue.Held{old.held[0].held}, queue.Requeue)
		}
	}
	s.session = next
	q.Start(next.consumer, 20)
	for _, p := range s.pending {
		s.submit(p)
	}
}

func (s *simulation) submit(p *pendingBatch) {
	p.receipt, p.acks, s.session.acks = &receipt{from: s.session.from}, s.session.acks, nil
	batch := p.Batch
	if batch.Large() != nil && batch.Sequence/fsm.SequenceStep%3 > 0 {
		batch = s.session.from.filed(batch)
	}
	s.session.queue.Publish(batch, true, p.receipt)
	if batch != p.Batch {
		batch.Reset()
	}
}

func (s *simulation) publishSome() {
	for count := s.random.IntN(3); count > 0 && s.session != nil && len(s.pending) < 30; count-- {
		s.batches++
		p, size := new(pendingBatch), s.random.IntN(1500)
		for i := range 1 + s.random.IntN(3) {
			p.words = append(p.words, fmt.Sprint(s.batches, ".", i, strings.Repeat("!", s.random.IntN(5)/2)))
		}
		if s.random.IntN(60) == 0 {
			p.words, size = p.words[:1], segment.MaxRecordBytes+size
		}
		p.Batch = numbered(s.batches, batchOf(strings.Join(p.words, " "), size))
		p.Each(func(i int, m *envelope.Message) { s.sums[p.words[i]] = messageOf(0, *m).sum })
		s.pending = append(s.pending, p)
		s.submit(p)
	}
}

func (s *simulation) receive() {
	for _, d := range s.session.take() {
		s.see(d.message)
		s.session.held = append(s.session.held, d)
	}
}

func (s *simulation) see(m message) {
	if before, seen := s.bodies[m.id]; seen && before != m {
		s.t.Fatalf("one ID has two bodies: %v and %v", before, m)
	} else if s.sums[m.word] != m.sum {
		s.t.Fatalf("%v is not as it was published", m)
	}
	s.bodies[m.id] = m
}

func (s *simulation) consumeSome() {
	if s.session == nil {
		return
	}
	s.receive()
	for count, c := s.random.IntN(4), s.session; count > 0 && len(c.held) > 0; count-- {
		at := s.random.IntN(len(c.held))
		d := c.held[at]
		c.held, c.acks, s.acked[d.word] = slices.Delete(c.held, at, at+1), append(c.acks, d.id), true
		c.queue.Settle(c.consumer, []queue.Held{d.held}, queue.Ack)
	}
}

// finish ends the faults, has every batch confirmed, and audits the replicas.
func (s *simulation) finish() {
	s.settle()
	for _, n := range s.running() {
		n.powerCut()
	}
	s.heal()
	s.settle()
	s.eventually("every batch to be confirmed", func() bool {
		s.follow()
		return len(s.pending) == 0 && s.session != nil
	})
	s.session.queue.Cancel(s.session.consumer)
	s.receive()
	left := map[string]bool{}
	for _, m := range s.converge() {
		if s.see(m); left[m.word] {
			s.t.Fatalf("%v is in the queue twice", m)
		} else if s.gone[m.id] {
			s.t.Fatalf("%v is back, though a publish was confirmed after its ack", m)
		}
		left[m.word] = true
	}
	for word := range s.owed {
		if !left[word] && !s.acked[word] {
			s.t.Fatalf("%s was confirmed, and is lost", word)
		}
	}
	for _, n := range s.running() {
		if reports := n.owner.Damage(); len(reports) > 0 && !s.disksFailed {
			s.t.Errorf("%s reports damage: %v", n.name, reports)
		}
	}
	s.t.Logf("%d confirmed, %d acked, %d ambushes", len(s.owed), len(s.acked), s.ambushes.Load())
}
