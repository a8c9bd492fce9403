package broker

import (
	"context"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/wake"
)

const (
	// reconcilerWorkers bounds the tasks that run at once, as one policy may open thousands of logs.
	reconcilerWorkers = 4
	// stallTime is how long a task may take before another worker goes on with the rest.
	stallTime = 100 * time.Millisecond
	// reconcilePatience bounds how long an operator's answer, or the janitor, waits for the
	// queues to follow a change. Any that has yet to by then does so before it is next used.
	reconcilePatience = time.Second
)

// reconciler runs the work that a change to the metadata leaves for the queues. A
// task may wait for a disk for any time, and holds up the others for stallTime at most.
type reconciler struct {
	// progress is raised when a worker ends.
	progress wake.Signal

	mu      sync.Mutex
	waiting []func()
	// workers leaves out those that are stalled, and running counts their tasks too.
	workers, running int
}

// schedule has a task run soon. It does not block.
func (r *reconciler) schedule(task func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting = append(r.waiting, task)
	if r.workers < reconcilerWorkers {
		r.workers++
		go r.work()
	}
}

func (r *reconciler) work() {
	defer r.progress.Raise()
	for task := r.next(); task != nil; task = r.next() {
		replacement := time.AfterFunc(stallTime, r.work)
		task()
		replaced := !replacement.Stop()
		r.finishTask()
		if replaced {
			return
		}
	}
}

// next returns the oldest task. If there is none, it counts the worker as ended.
func (r *reconciler) next() func() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.waiting) == 0 {
		r.workers--
		return nil
	}
	task := r.waiting[0]
	r.waiting[0] = nil
	r.waiting = r.waiting[1:]
	r.running++
	return task
}

func (r *reconciler) finishTask() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running--
}

func (r *reconciler) counts() (workers, running int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.workers, r.running
}

// awaitIdle waits, for a while at most, until every task has finished or stalled.
func (r *reconciler) awaitIdle(patience time.Duration) {
	r.progress.Await(context.Background(), patience, func() bool {
		workers, _ := r.counts()
		return workers == 0
	})
}

// drain returns once every task has finished.
func (r *reconciler) drain() {
	for {
		progress := r.progress.Next()
		if workers, running := r.counts(); workers == 0 && running == 0 {
			return
		}
		<-progress
	}
}
