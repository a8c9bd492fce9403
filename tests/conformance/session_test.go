package conformance

import (
	"crypto/rand"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/raw"
)

const (
	classic = "classic"
	quorum  = "quorum"
)

// session is a client that makes uniquely named objects, and deletes them when
// its test ends.
type session struct {
	*client.Client
	t         *testing.T
	vhost     string
	queueType string // Given to every queue it declares, unless empty.
}

// begin makes a test parallel and connects it to the URL's vhost.
func begin(t *testing.T) *session {
	t.Helper()
	t.Parallel()
	return (&session{t: t, vhost: nextURI(t).Vhost}).another()
}

// eachType runs a test on a classic and on a quorum queue.
func eachType(t *testing.T, test func(t *testing.T, s *session)) {
	t.Parallel()
	for _, queueType := range []string{classic, quorum} {
		t.Run(queueType, func(t *testing.T) {
			s := begin(t)
			s.queueType = queueType
			test(t, s)
		})
	}
}

// nativeTo is eachType for a feature that RabbitMQ has on one type only.
func nativeTo(t *testing.T, queueType string, test func(t *testing.T, s *session)) {
	eachType(t, func(t *testing.T, s *session) {
		if s.queueType != queueType {
			onlyWarren(t, "every-feature")
		}
		test(t, s)
	})
}

func unique() string { return "t" + strings.ToLower(rand.Text()[:12]) }

func (s *session) url() string {
	uri := nextURI(s.t)
	uri.Vhost = s.vhost
	return uri.String()
}

// another returns the same session on a new connection.
func (s *session) another() *session {
	s.t.Helper()
	other := *s
	other.Client = client.Dial(s.t, s.url())
	return &other
}

func (s *session) raw(options raw.Options) *raw.Conn {
	s.t.Helper()
	return raw.Dial(s.t, s.url(), options)
}

// name returns a name that is free for a queue or an exchange.
func (s *session) name() string {
	name := unique()
	s.t.Cleanup(func() {
		// Errors are no matter here: the test may have deleted its own vhost.
		if channel, err := s.Conn.Channel(); err == nil {
			_ = channel.ExchangeDelete(name, false, false)
			_, _ = channel.QueueDelete(name, false, false, false)
		}
	})
	return name
}

func (s *session) declare(name string, args amqp.Table) {
	s.t.Helper()
	all := amqp.Table{}
	if s.queueType != "" {
		all["x-queue-type"] = s.queueType
	}
	maps.Copy(all, args)
	s.Declare(name, all)
}

// queue declares a durable queue that holds a message for each body.
func (s *session) queue(args amqp.Table, bodies ...string) string {
	s.t.Helper()
	name := s.name()
	s.declare(name, args)
	s.Fill(name, bodies...)
	return name
}

// deadLettering declares a queue, and another that takes its dead letters.
func (s *session) deadLettering(args amqp.Table) (queue, dead string) {
	s.t.Helper()
	dead = s.queue(nil)
	return s.queue(deadLetterTo(dead, args)), dead
}

func deadLetterTo(queue string, args amqp.Table) amqp.Table {
	all := amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}
	maps.Copy(all, args)
	return all
}

func (s *session) exchange(kind string, args amqp.Table) string {
	s.t.Helper()
	name := s.name()
	declare := func(c *client.Client) { c.Must(c.ExchangeDeclare(name, kind, true, false, false, false, args)) }
	if kind == "x-delayed-message" {
		s.replicate(name, "?kind=exchange", declare)
	}
	declare(s.Client)
	return name
}

// boundQueue declares a queue that is bound with each key.
func (s *session) boundQueue(exchange string, keys ...string) string {
	s.t.Helper()
	queue := s.queue(nil)
	for _, key := range keys {
		s.Bind(queue, exchange, key)
	}
	return queue
}

func (s *session) exchangeExists(name string) bool {
	s.t.Helper()
	err := s.Sibling().ExchangeDeclarePassive(name, "direct", false, false, false, false, nil)
	if client.Code(err) == amqp.NotFound {
		return false
	}
	s.Must(err)
	return true
}

// outlive returns once the broker's own clock has run on by that much.
func (s *session) outlive(milliseconds int) {
	s.t.Helper()
	timer, rung := s.deadLettering(amqp.Table{"x-message-ttl": milliseconds})
	s.Fill(timer, "ring")
	s.Holds(rung, "ring")
}

func (s *session) theQueue(name string) string {
	return fmt.Sprintf("queue '%s' in vhost '%s'", name, s.vhost)
}

func (s *session) theExchange(name string) string {
	return fmt.Sprintf("exchange '%s' in vhost '%s'", name, s.vhost)
}

func withHeaders(body string, headers amqp.Table) amqp.Publishing {
	return amqp.Publishing{Body: []byte(body), Headers: headers}
}

func expiring(body, expiration string) amqp.Publishing {
	return amqp.Publishing{Body: []byte(body), Expiration: expiration}
}

func numbered(count int) (bodies []string) {
	for i := range count {
		bodies = append(bodies, strconv.Itoa(i))
	}
	return bodies
}
