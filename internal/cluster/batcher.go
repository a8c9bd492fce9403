package cluster

import (
	"sync"
	"time"
)

const (
	// maxBatchBytes bounds the commands that share a Raft entry.
	maxBatchBytes = 128 << 10
	lingerTime    = 2 * time.Millisecond
)

// batcher commits the leader's commands. Those that arrive while one entry is being committed share the next.
type batcher struct {
	env *env
	// commit returns once this node has applied a command. Then publish returns once all the others have.
	commit  func(command []byte) (push, error)
	publish func(push)

	mu      sync.Mutex
	waiting []*batch
	running bool
	// count is the commands that wait. Full closes when it reaches expected.
	count, expected int
	full            chan struct{}
}

type batch struct {
	command []byte
	count   int
	done    chan struct{}
	index   uint64
	err     error
}

// replicate returns a command's index, once every node in contact has applied it.
func (b *batcher) replicate(command []byte) (uint64, error) {
	joined := b.add(command)
	<-joined.done
	return joined.index, joined.err
}

func (b *batcher) add(command []byte) *batch {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) == 0 || len(b.waiting[len(b.waiting)-1].command)+len(command) > maxBatchBytes {
		b.waiting = append(b.waiting, &batch{done: make(chan struct{})})
	}
	last := b.waiting[len(b.waiting)-1]
	last.command = append(last.command, command...)
	last.count++
	b.count++
	if b.full != nil && b.count >= b.expected {
		close(b.full)
		b.full = nil
	}
	if !b.running {
		b.running = true
		go b.run()
	}
	return last
}

// next returns nil, and ends the run, when nothing waits.
func (b *batcher) next() *batch {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) == 0 {
		b.running = false
		return nil
	}
	first := b.waiting[0]
	b.waiting[0] = nil
	b.waiting = b.waiting[1:]
	b.count -= first.count
	return first
}

func (b *batcher) run() {
	for {
		next := b.next()
		if next == nil {
			return
		}
		committed, err := b.commit(next.command)
		next.index, next.err = committed.Index, err
		if err != nil {
			close(next.done)
			continue
		}
		go func() {
			b.publish(committed)
			close(next.done)
		}()
		b.linger(next.count)
	}
}

// linger gives the clients that were just answered a moment to ask again. An
// entry costs three syncs and four calls whatever it holds, and without this
// busy clients settle into several small groups that take turns.
func (b *batcher) linger(answered int) {
	full := make(chan struct{})
	b.mu.Lock()
	b.expected, b.full = b.count+answered, full
	b.mu.Unlock()
	b.env.pause(lingerTime, full)
}
