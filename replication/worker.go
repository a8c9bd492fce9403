package replication

import (
	"context"
	"sync"
	"time"
)

// tasks is the goroutines that a Manager waits for when it closes.
type tasks struct {
	ctx    context.Context
	cancel context.CancelFunc
	// mu keeps a start from coming after stop.
	mu      sync.RWMutex
	running sync.WaitGroup
}

func newTasks() *tasks {
	t := new(tasks)
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

// start runs work in a goroutine, unless stop has been called.
func (t *tasks) start(work func()) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.ctx.Err() == nil {
		t.running.Go(work)
	}
}

func (t *tasks) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cancel()
}

// stepInterval is how soon a worker that has something left to do takes its next step, unless it is woken.
const stepInterval = 250 * time.Millisecond

// worker takes one replica's background steps. It has a goroutine only while there is something to do.
type worker struct {
	ctx   context.Context
	tasks *tasks
	// step reports whether nothing is left to do until the next wake, and otherwise when to take the next.
	step  func() (done bool, pause time.Duration)
	wakes chan struct{}

	mu      sync.Mutex
	running bool
}

func newWorker(ctx context.Context, tasks *tasks) *worker {
	return &worker{ctx: ctx, tasks: tasks, wakes: make(chan struct{}, 1)}
}

// wake has a step taken soon. It does not block.
func (w *worker) wake() {
	select {
	case w.wakes <- struct{}{}:
	default:
	}
	w.mu.Lock()
	wasRunning := w.running
	w.running = true
	w.mu.Unlock()
	if !wasRunning {
		w.tasks.start(w.run)
	}
}

func (w *worker) run() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-w.ctx.Done():
			return
		case <-w.wakes:
		case <-timer.C:
		}
		done, pause := w.step()
		if done && w.retire() {
			return
		}
		timer.Reset(pause)
	}
}

// retire reports whether the goroutine may end, which it may not if it was woken during its step.
func (w *worker) retire() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running = len(w.wakes) > 0
	return !w.running
}

// slots bounds how many of a node's replicas do one kind of work at once.
type slots chan struct{}

// inSlot runs part of a step in a slot, and reports whether it did.
// A wake ends the wait for one, as it may bring something more urgent.
func (w *worker) inSlot(s slots, work func()) bool {
	select {
	case s <- struct{}{}:
		defer func() { <-s }()
		work()
		return true
	case <-w.wakes:
		w.wake()
	case <-w.ctx.Done():
	}
	return false
}
