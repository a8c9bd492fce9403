package conformance

import (
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

func TestTheLowerTTLWinsWithNoConsumer(t *testing.T) {
	eachType(t, func(_ *testing.T, s *session) {
		for _, test := range []struct {
			args       amqp.Table
			expiration string
		}{
			{amqp.Table{"x-message-ttl": 50}, ""},
			{nil, "50"},
			{amqp.Table{"x-message-ttl": 50}, "600000"},
			{amqp.Table{"x-message-ttl": 600000}, "50"},
		} {
			queue, dead := s.deadLettering(test.args)
			s.Send("", queue, expiring("a", test.expiration))
			s.Holds(dead, "a")
			s.Holds(queue)
		}
	})
}

func TestTTLsBeyond32Bits(t *testing.T) {
	eachType(t, func(_ *testing.T, s *session) {
		const long = int64(1<<32 + 1)
		queue := s.queue(amqp.Table{"x-message-ttl": long, "x-expires": long}, "a")
		s.Send("", queue, expiring("b", strconv.FormatInt(long, 10)))
		s.outlive(50)
		s.Holds(queue, "a", "b")
	})
}

func TestMessagesExpireOnlyAtTheHead(t *testing.T) {
	eachType(t, func(t *testing.T, s *session) {
		queue, dead := s.deadLettering(nil)
		s.Fill(queue, "head")
		s.Send("", queue, expiring("behind", "20"))
		s.outlive(100)
		client.Equal(t, "ready", s.Inspect(queue).Messages, 2)
		s.Must(s.Take(queue).Ack(false))
		s.Holds(dead, "behind")
	})
}

func TestZeroTTLReachesOnlyAWaitingConsumer(t *testing.T) {
	eachType(t, func(_ *testing.T, s *session) {
		queue, dead := s.deadLettering(amqp.Table{"x-message-ttl": 0})
		s.Fill(queue, "nobody waits")
		s.Holds(dead, "nobody waits")
		deliveries := s.Subscribe(queue, "", nil)
		s.Fill(queue, "a")
		s.Expect(deliveries, "a")
	})
}

func TestAnUnackedMessagesClockRuns(t *testing.T) {
	eachType(t, func(_ *testing.T, s *session) {
		queue, dead := s.deadLettering(amqp.Table{"x-message-ttl": 500})
		deliveries := s.Subscribe(queue, "c", nil)
		s.Fill(queue, "a")
		held := s.Expect(deliveries, "a")[0]
		s.outlive(600)
		s.Holds(dead)
		s.Must(held.Reject(true))
		s.Holds(dead, "a")
	})
}

func TestExpiryGoesOnAfterTheHeadChanges(t *testing.T) {
	eachType(t, func(_ *testing.T, s *session) {
		dead := s.queue(nil)
		withWaiting := func(expiration string) string {
			queue := s.queue(deadLetterTo(dead, nil))
			s.Send("", queue, expiring("head", expiration))
			s.Send("", queue, expiring("next", "300"))
			return queue
		}
		s.Must(s.Take(withWaiting("600000")).Ack(false))
		s.Holds(dead, "next")

		purged := withWaiting("600000")
		_, err := s.QueuePurge(purged, false)
		s.Must(err)
		s.Send("", purged, expiring("after the purge", "100"))
		s.Holds(dead, "after the purge")

		s.requeue(withWaiting("2000"), 1)
		s.AwaitReady(dead, 2)
	})
}
