package broker

import (
	"cmp"
	"crypto/sha256"
	"errors"

	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/segment"
)

// target is a queue that takes messages from another, and implements queue.Target.
type target struct {
	queue *Queue
	// mustFit has it refuse what it would otherwise drop messages for.
	mustFit bool
}

// outcomeList has an error for each message of a staging, and implements Confirmer.
type outcomeList []error

func (o outcomeList) Confirmed(_ uint64, nacks []Nack) {
	for _, nack := range nacks {
		o[nack.Tag-1] = cmp.Or(nack.Err, queue.ErrRefused)
	}
}

func (t target) ID() segment.LogID { return t.queue.log }

// Accept syncs the letters even if they are transient: their source is about to forget them.
func (t target) Accept(letters []*queue.Letter) []error {
	to := &route{queues: []*Queue{t.queue}}
	return t.store(len(letters), func(s *staging, i int) {
		if lost := !letters[i].MustArrive && !t.mustFit; lost != s.lostIfRefused {
			s.Flush() // A batch has only one kind.
			s.lostIfRefused = lost
		}
		to.delay = letters[i].Delay
		s.stage(&letters[i].Message, to, letters[i].DelayedProperties, true)
	})
}

// store has add stage each of count messages, and waits for their outcomes.
func (t target) store(count int, add func(s *staging, i int)) []error {
	failures := make(outcomeList, count)
	if !t.queue.Reachable() {
		for i := range failures {
			failures[i] = ErrNodeDown
		}
		return failures
	}
	s := &staging{forwards: true, mustFit: t.mustFit}
	s.Confirm(failures)
	for i := range count {
		add(s, i)
	}
	s.Await()
	// Such a queue has dead-lettered what it refused, and another try would do that again.
	if config := t.queue.settings.Load().config; config.Overflow == fsm.RejectPublishDLX && config.DeadLetters && !t.mustFit {
		for i, err := range failures {
			if errors.Is(err, queue.ErrRefused) {
				failures[i] = nil
			}
		}
	}
	return failures
}

// replyTarget is a direct reply-to address, which takes a letter if its consumer is still there.
type replyTarget struct {
	from *Queue
	name string
}

func (t replyTarget) ID() (id segment.LogID) {
	sum := sha256.Sum256([]byte(t.name))
	return segment.LogID(sum[:len(id)])
}

func (t replyTarget) Accept(letters []*queue.Letter) []error {
	failures := make([]error, len(letters))
	for i, letter := range letters {
		if !t.from.broker.Reply(t.from.vhost, t.name, &letter.Message) {
			failures[i] = queue.ErrRefused
		}
	}
	return failures
}
