package broker

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/internal/vfs/simfs"
)

// These tests run on the real clock, as their goroutines wait for mutexes. What
// they guard against is a wait without end, so a minute only bounds a failure.
const hangPatience = time.Minute

// start runs a step that is expected to wait, and returns its result's channel.
func start(step func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- step() }()
	return result
}

func await(t *testing.T, what string, result <-chan error) {
	t.Helper()
	select {
	case err := <-result:
		if err != nil {
			t.Fatalf("%s: %v", what, err)
		}
	case <-time.After(hangPatience):
		t.Fatalf("%s is held up", what)
	}
}

func goesThrough(t *testing.T, what string, step func() error) {
	t.Helper()
	await(t, what, start(step))
}

// hang makes the writes to a directory wait until resume, and runs a step until it is stuck in one.
func (n *testNode) hang(dir string, step func() error) (stuck <-chan error, resume func()) {
	n.t.Helper()
	entered, resumed := make(chan error, 1), make(chan struct{})
	noteEntered := sync.OnceFunc(func() { entered <- nil })
	n.disk.SetHook(func(op simfs.Op) error {
		if op.Kind == simfs.OpWrite && strings.Contains(op.Path, dir) {
			noteEntered()
			<-resumed
		}
		return nil
	})
	resume = sync.OnceFunc(func() { close(resumed) })
	n.t.Cleanup(resume)
	stuck = start(step)
	await(n.t, "reaching the disk", entered)
	return stuck, resume
}

// hangQueue leaves a publisher of one message waiting for the disk, with the queue's lock.
func (n *testNode) hangQueue(s *Session, name string) (stuck <-chan error, resume func()) {
	return n.hang(n.tables.queue(s.vhost, name).log.String(), func() error { return fill(s, name, 1) })
}

func TestAQueueWhoseDiskHangsHoldsUpNoChange(t *testing.T) {
	n := startNode(t, durableQueue("stuck"), durableQueue("well"))
	s, consumer := n.connect("/"), new(recordingClient)
	check(t, errors.Join(fill(s, "stuck", 5), fill(s, "well", 5)))
	_, err := s.Subscribe(SubscribeRequest{Queue: "stuck"}, consumer)
	check(t, err)
	publishing, resume := n.hangQueue(s, "stuck")

	// These wait for that queue, and must hold nothing else while they do.
	deleting := start(func() error {
		_, err := s.DeleteQueue(QueueDeletion{Name: "stuck", IfEmpty: true})
		if refusal, _ := errors.AsType[*Error](err); refusal == nil || refusal.Kind != Invalid {
			return fmt.Errorf("deleting a queue that is not empty gave %w", err)
		}
		return nil
	})
	// The first has the queue drop messages, though the second would let it keep them.
	goesThrough(t, "a policy", func() error { return n.Definitions.Define(lengthPolicy(".*", 2)) })
	wantDepth(t, s, "well", 2)
	goesThrough(t, "another policy", func() error { return n.Definitions.Define(lengthPolicy(".*", 4)) })
	goesThrough(t, "a declaration", func() error {
		_, err := n.connect("/").DeclareQueue(QueueDeclaration{Name: "new", Durable: true})
		return errors.Join(err, fill(s, "new", 1))
	})
	goesThrough(t, "another queue's deletion", func() error {
		_, err := s.DeleteQueue(QueueDeletion{Name: "well"})
		return err
	})
	goesThrough(t, "revoking its consumer", func() error {
		return n.Definitions.Define(&meta.Permission{VHost: "/", User: "u", Configure: ".*", Write: ".*"})
	})
	if !consumer.cancelled.Load() {
		t.Error("the consumer was not cancelled")
	}

	resume()
	await(t, "the publisher", publishing)
	await(t, "the deletion", deleting)
	wantDepth(t, s, "stuck", 2)
}

func TestAVHostIsDeletedThoughOneOfItsQueuesHangs(t *testing.T) {
	n := startNode(t, &meta.VHost{Name: "v"}, fullPermission("v"), &meta.Queue{VHost: "v", Name: "stuck", Durable: true})
	s := n.connect("v")
	check(t, fill(s, "stuck", 2))
	publishing, resume := n.hangQueue(s, "stuck")
	goesThrough(t, "the deletion", func() error {
		_, err := n.Definitions.Undefine(meta.VHostKey("v"))
		return err
	})
	goesThrough(t, "a sweep for deleted files", n.janitor.sweep)
	resume()
	await(t, "the publisher", publishing)
	n.reconciler.drain()
	var report stats.Report
	n.Reporter.Report(stats.Query{Parts: stats.VHosts}, &report)
	if dropped := report.VHost("").Exits[stats.QueueDeleted]; dropped != 3 {
		t.Errorf("%d messages are counted as deleted, want 3", dropped)
	}
}

// On another node than the one that answers, nothing waits for the reconciler.
func TestAChangeIsInEffectBeforeTheReconcilerHasRun(t *testing.T) {
	n := startNode(t, durableQueue("q"))
	s := n.connect("/")
	check(t, fill(s, "q", 5))
	n.reconciler.workers = reconcilerWorkers // So none is started.
	defer func() {
		n.reconciler.workers = 1
		n.reconciler.work()
	}()
	check(t, n.metadata.submit(func() ([]meta.Change, error) {
		return []meta.Change{{Op: meta.Put, Entity: lengthPolicy("q", 2)}}, nil
	}, nil))
	wantDepth(t, s, "q", 2)
}

func TestClientsConnectAndConsumeWhileTheMetadatasDiskHangs(t *testing.T) {
	limits := &meta.Parameter{VHost: "/", Component: meta.VHostLimitsComponent, Name: "limits", JSON: `{"max-connections":9}`}
	n := startNode(t, durableQueue("q"), limits)
	check(t, fill(n.connect("/"), "q", 3))
	defining, resume := n.hang("/metadata/", func() error { return n.Definitions.Define(durableQueue("other")) })
	if free := n.metadata.store.TryLock(); free {
		n.metadata.store.Unlock()
		t.Fatal("the write does not hold the metadata's lock, so this test shows nothing")
	}
	consumer := new(recordingClient)
	goesThrough(t, "a client", func() error {
		s, err := n.Connect(n.Users.Principal("u"), "/", consumer)
		if err != nil {
			return err
		}
		defer s.Close()
		if err = s.OpenChannel(); err != nil {
			return err
		}
		subscription, err := s.Subscribe(SubscribeRequest{Queue: "q", NoAck: true}, consumer)
		if err != nil {
			return err
		}
		defer subscription.Cancel()
		subscription.Start(0)
		if err = fill(s, "q", 1); err != nil {
			return err
		}
		if !consumer.progress.Await(t.Context(), hangPatience, func() bool { return consumer.delivered.Load() == 4 }) {
			return fmt.Errorf("%d messages were delivered, want 4", consumer.delivered.Load())
		}
		return nil
	})
	resume()
	await(t, "the definition", defining)
}

func TestStalledTasksHoldUpNoOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r reconciler
		var started, finished atomic.Int64
		resumed := make(chan struct{})
		for range 2 * reconcilerWorkers {
			r.schedule(func() {
				started.Add(1)
				<-resumed
			})
		}
		r.schedule(func() { finished.Add(1) })
		synctest.Wait()
		if started.Load() != reconcilerWorkers {
			t.Errorf("%d tasks started at once", started.Load())
		}
		r.awaitIdle(time.Hour)
		if finished.Load() != 1 {
			t.Error("the last task did not run")
		}
		close(resumed)
		r.drain()
	})
}
