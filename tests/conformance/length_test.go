package conformance

import (
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

func TestDropHead(t *testing.T) {
	eachType(t, func(t *testing.T, s *session) {
		for _, args := range []amqp.Table{{"x-max-length": 2}, {"x-max-length-bytes": 5, "x-overflow": "drop-head"}} {
			queue, dead := s.deadLettering(args)
			s.Fill(queue, "aa", "bb", "cc", "dd")
			s.Holds(queue, "cc", "dd")
			client.Equal(t, "reason", s.Holds(dead, "aa", "bb")[0].Headers["x-first-death-reason"], "maxlen")
		}
	})
}

func TestLengthLimitsCountReadyMessagesOnly(t *testing.T) {
	eachType(t, func(t *testing.T, s *session) {
		queue, dead := s.deadLettering(amqp.Table{"x-max-length": 2})
		s.Fill(queue, "a")
		held := s.Take(queue)
		s.Fill(queue, "b", "c")
		s.Holds(dead)
		s.Must(held.Reject(true))
		if s.queueType == classic || differs(t, "exact-length-limits") {
			s.Holds(dead, "a")
			s.Holds(queue, "b", "c")
		}
	})
}

func TestZeroLengthQueueReachesOnlyAWaitingConsumer(t *testing.T) {
	s := begin(t)
	queue := s.queue(amqp.Table{"x-max-length": 0}, "dropped")
	deliveries := s.Subscribe(queue, "", nil)
	s.Fill(queue, "a")
	s.Expect(deliveries, "a")
}

func TestDropHeadDropsTheHighestPriority(t *testing.T) {
	nativeTo(t, classic, func(_ *testing.T, s *session) {
		queue := s.queue(amqp.Table{"x-max-length": 2, "x-max-priority": 5}, "a")
		s.Send("", queue, amqp.Publishing{Priority: 5, Body: []byte("urgent")})
		s.Fill(queue, "b")
		s.Holds(queue, "a", "b")
	})
}

// accepted offers each body to a queue, and returns those that were acked.
func (s *session) accepted(queue string, bodies ...string) []string {
	return slices.DeleteFunc(bodies, func(body string) bool { return !s.Offer("", queue, false, client.Text(body)) })
}

func TestRejectPublish(t *testing.T) {
	eachType(t, func(t *testing.T, s *session) {
		byCount, byBytes := []string{"a", "b"}, []string{"aaa", "c"}
		if s.queueType == quorum && !differs(t, "exact-length-limits") {
			byCount, byBytes = []string{"a", "b", "c"}, []string{"aaa", "bbb"}
		}
		queue, dead := s.deadLettering(amqp.Table{"x-max-length": 2, "x-overflow": "reject-publish"})
		client.Equal(t, "accepted by count", s.accepted(queue, "a", "b", "c", "d"), byCount)
		s.Holds(queue, byCount...)
		s.Holds(dead)
		client.Eventually(t, "room again", func() bool { return len(s.accepted(queue, "e")) == 1 })

		queue = s.queue(amqp.Table{"x-max-length-bytes": 5, "x-overflow": "reject-publish"})
		client.Equal(t, "accepted by bytes", s.accepted(queue, "aaa", "bbb", "c"), byBytes)
	})
}

func TestRejectPublishDLX(t *testing.T) {
	nativeTo(t, classic, func(t *testing.T, s *session) {
		queue, dead := s.deadLettering(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish-dlx"})
		client.Equal(t, "accepted", s.accepted(queue, "a", "b"), []string{"a"})
		client.Equal(t, "reason", s.Holds(dead, "b")[0].Headers["x-first-death-reason"], "maxlen")
		s.Holds(queue, "a")
	})
}

func TestOnlyAQuorumQueueLetsAMessageThatCannotFitThroughToAConsumer(t *testing.T) {
	eachType(t, func(t *testing.T, s *session) {
		queue := s.queue(amqp.Table{"x-max-length-bytes": 2, "x-overflow": "reject-publish"})
		deliveries := s.Subscribe(queue, "", nil)
		want := map[string][]string{classic: {"b"}, quorum: {"aaa", "b"}}[s.queueType]
		client.Equal(t, "accepted", s.accepted(queue, "aaa", "b"), want)
		s.Expect(deliveries, want...)
	})
}

func TestOnlyAQuorumQueueTakesDeadLettersPastItsLimit(t *testing.T) {
	eachType(t, func(_ *testing.T, s *session) {
		full := s.queue(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"}, "a")
		exchange := s.exchange("fanout", nil)
		s.Bind(full, exchange, "")
		witness := s.boundQueue(exchange, "")
		source := s.queue(amqp.Table{"x-dead-letter-exchange": exchange}, "b", "c", "d")
		for range 3 {
			s.Must(s.Take(source).Reject(false))
		}
		s.Holds(witness, "b", "c", "d")
		if s.queueType == quorum {
			s.Holds(full, "a", "b", "c", "d")
		} else {
			client.Equal(s.t, "messages", s.Inspect(full).Messages, 1)
		}
	})
}

func TestAMessageOverflowsBeforeItExpires(t *testing.T) {
	eachType(t, func(t *testing.T, s *session) {
		queue, dead := s.deadLettering(amqp.Table{"x-max-length": 0, "x-message-ttl": 0})
		s.Fill(queue, "a")
		client.Equal(t, "reason", s.Holds(dead, "a")[0].Headers["x-first-death-reason"], "maxlen")
	})
}
