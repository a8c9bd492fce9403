package messages

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // The tests mostly wait. The command line is parsed later, and wins.
	os.Exit(node.Main(m))
}

// site is a broker: clients use one node, and the operator perhaps another.
type site struct {
	*client.Client
	t   *testing.T
	api client.API
	// kind is the arguments that every queue gets.
	kind amqp.Table
}

func alone(t *testing.T) (*site, *node.Node) {
	n := node.Start(t, node.Options{})
	return &site{client.Dial(t, n.URL()), t, client.API{T: t, URL: n.HTTPURL()}, nil}, n
}

func clustered(t *testing.T) (*site, []*node.Member) {
	members := node.NewMembers(t, "a", "b", "c")
	node.Form(members...)
	return &site{members[0].Dial(), t, members[1].API(), amqp.Table{"x-queue-type": "quorum"}}, members
}

// everywhere runs a test on a lone node, and on replicated queues through a follower.
func everywhere(t *testing.T, test func(*site)) {
	t.Parallel()
	t.Run("alone", func(t *testing.T) {
		s, _ := alone(t)
		test(s)
	})
	t.Run("replicated", func(t *testing.T) {
		s, _ := clustered(t)
		test(s)
	})
}

func (s *site) queue(name string, arguments amqp.Table, bodies ...string) {
	all := amqp.Table{}
	for _, table := range []amqp.Table{s.kind, arguments} {
		for key, value := range table {
			all[key] = value
		}
	}
	s.Declare(name, all)
	s.Fill(name, bodies...)
}

func decode[T any](s *site, raw []byte) (value T) {
	s.t.Helper()
	s.Must(json.Unmarshal(raw, &value))
	return value
}

func (s *site) page(path string) admin.MessagePage {
	s.t.Helper()
	return decode[admin.MessagePage](s, s.api.Expect(http.StatusOK, "GET", "/api/messages/%2F/"+path, nil))
}

func (s *site) act(path string, action client.Object) admin.MessageOutcome {
	s.t.Helper()
	return decode[admin.MessageOutcome](s, s.api.Expect(http.StatusOK, "POST", "/api/messages/%2F/"+path, action))
}

func (s *site) shows(path string, want ...string) admin.MessagePage {
	s.t.Helper()
	page := s.page(path)
	var got []string
	for _, m := range page.Messages {
		got = append(got, m.Payload.Payload)
	}
	client.Equal(s.t, path, got, want)
	return page
}

func numbered(count int) (bodies []string) {
	for i := range count {
		bodies = append(bodies, fmt.Sprint("m", i))
	}
	return bodies
}

// flood is Fill without a wait for each confirm.
func (s *site) flood(queue string, bodies []string) {
	for _, body := range bodies[:len(bodies)-1] {
		s.Must(s.Publish("", queue, false, false, amqp.Publishing{Body: []byte(body), DeliveryMode: amqp.Persistent}))
	}
	s.Fill(queue, bodies[len(bodies)-1])
}
