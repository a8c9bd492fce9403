package broker

import (
	"context"
	"sync"
	"sync/atomic"
)

// lifetime says whether the broker is stopping, and keeps track of its background work.
type lifetime struct {
	// stopping is set before the clients are disconnected, and running ends after they have gone.
	stopping atomic.Bool
	// drained keeps clients away, while the node goes on working for the others.
	drained atomic.Bool
	running context.Context
	cancel  context.CancelFunc

	// mu keeps work from starting once running has ended.
	mu   sync.Mutex
	work sync.WaitGroup
}

func newLifetime() *lifetime {
	l := new(lifetime)
	l.running, l.cancel = context.WithCancel(context.Background())
	return l
}

// start runs work in the background, unless the broker is closing.
func (l *lifetime) start(work func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running.Err() == nil {
		l.work.Go(work)
	}
}

// end tells the background work to finish.
func (l *lifetime) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cancel()
}

// wait returns once it has.
func (l *lifetime) wait() { l.work.Wait() }
