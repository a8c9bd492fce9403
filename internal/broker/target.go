package broker

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"slices"

	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

// queueTarget is a queue that takes messages from another, and implements queue.Target.
type queueTarget struct {
	queue *Queue
	// mustFit has it refuse what it would otherwise drop messages for.
	mustFit bool
}

// failureList has an error or nil for each tag, and implements Confirmer.
type failureList []error

func (l failureList) Confirmed(_ uint64, nacks []Nack) {
	for _, nack := range nacks {
		l[nack.Tag-1] = cmp.Or(nack.Err, queue.ErrRefused)
	}
}

func (t queueTarget) ID() segment.LogID { return t.queue.log }

// Accept syncs the letters even if they are transient: their source is about to forget them.
func (t queueTarget) Accept(letters []*queue.Letter) []error {
	to := []*Queue{t.queue}
	return t.store(len(letters), func(b *batcher, i int) {
		letter := letters[i]
		if lost := !letter.MustArrive && !t.mustFit; lost != b.lostIfRefused || letter.IsNew == b.skipsDedup {
			b.flush() // A batch has only one kind.
			b.lostIfRefused, b.skipsDedup = lost, !letter.IsNew
		}
		b.add(&letter.Message, to, &storage{persistent: true, delay: letter.Delay, delayedProperties: letter.DelayedProperties})
	})
}

// store has add give each of count messages to a batcher, and waits for their outcomes.
func (t queueTarget) store(count int, add func(b *batcher, i int)) []error {
	if !t.queue.handle.Reachable() {
		return slices.Repeat([]error{ErrNodeDown}, count)
	}
	failures := make(failureList, count)
	b := &batcher{forwards: true, mustFit: t.mustFit, skipsDedup: true}
	b.confirmTo(failures)
	for i := range count {
		add(b, i)
	}
	b.await()
	// Such a queue has dead-lettered what it refused, and another try would do that again.
	if config := &t.queue.settings.Load().Queue; config.Overflow == fsm.RejectPublishDLX && config.DeadLetters && !t.mustFit {
		for i, err := range failures {
			if errors.Is(err, queue.ErrRefused) {
				failures[i] = nil
			}
		}
	}
	return failures
}

// replyTarget is a direct reply-to address, which takes a letter if its consumer is still there. It implements queue.Target.
type replyTarget struct {
	replies        *replyTable
	vhost, address string
}

func (t replyTarget) ID() (id segment.LogID) {
	sum := sha256.Sum256([]byte(t.address))
	return segment.LogID(sum[:len(id)])
}

func (t replyTarget) Accept(letters []*queue.Letter) []error {
	failures := make([]error, len(letters))
	for i, letter := range letters {
		if !t.replies.send(t.vhost, t.address, &letter.Message) {
			failures[i] = queue.ErrRefused
		}
	}
	return failures
}
