package federation

import (
	"flag"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // The tests mostly wait. The command line is parsed later, and wins.
	os.Exit(node.Main(m))
}

// Every site has this topic exchange, and policies federate it and the queue.
const exchange, workQueue = "events", "work"

type keys = client.Object

// site is one vhost of a broker, Warren or RabbitMQ.
type site struct {
	*client.Client
	t              *testing.T
	api            client.API
	address, vhost string
	node           *node.Node
}

func start(t *testing.T) *site {
	t.Helper()
	return visit(t, node.Start(t, node.Options{Flags: []string{"--amqp-listen", node.ReserveAddress(t)}}))
}

func pair(t *testing.T) (up, down *site) {
	t.Parallel()
	return start(t), start(t)
}

func visit(t *testing.T, n *node.Node) *site {
	return site{api: client.API{URL: n.HTTPURL()}, address: n.Address("amqp"), node: n}.enter(t, "/")
}

// enter makes a vhost on the same broker, if it is not there.
func (s site) enter(t *testing.T, vhost string) *site {
	s.t, s.api.T, s.vhost = t, t, vhost
	s.api.Put(client.Path("vhosts", vhost), keys{})
	s.api.Put(client.Path("permissions", vhost, "guest"), keys{"configure": ".*", "write": ".*", "read": ".*"})
	s.Client = client.Dial(t, s.uri())
	s.Must(s.ExchangeDeclare(exchange, "topic", true, false, false, false, nil))
	return &s
}

func (s *site) restart() {
	s.node.Restart()
	*s = *visit(s.t, s.node)
}

func (s *site) uri() string { return s.uriAt(s.address) }

func (s *site) uriAt(address string) string {
	return "amqp://guest:guest@" + address + "/" + url.PathEscape(s.vhost)
}

func (s *site) clusterName() string { return s.Conn.Properties["cluster_name"].(string) }

func (s *site) set(component, name string, value any) {
	s.t.Helper()
	s.api.Put(client.Path("parameters", component, s.vhost, name), keys{"value": value})
}

func (s *site) policy(definition keys) {
	s.t.Helper()
	s.api.Put(client.Path("policies", s.vhost, "federate"), keys{"pattern": "^(events|work)$", "apply-to": "all", "definition": definition})
}

// federate gives the site its one upstream.
func (s *site) federate(uri string, more keys) {
	s.t.Helper()
	value := keys{"uri": uri, "reconnect-delay": 1}
	maps.Copy(value, more)
	s.set("federation-upstream", "up", value)
	s.policy(keys{"federation-upstream": "up"})
}

func (s *site) links() []client.Object { return s.api.List(client.Path("federation-links", s.vhost)) }

func (s *site) awaitRunning(count int) []client.Object {
	s.t.Helper()
	return client.Await(s.t, fmt.Sprint(count, " running links"), func() ([]client.Object, bool) {
		links := s.links()
		return links, len(links) == count && !slices.ContainsFunc(links, func(l client.Object) bool { return l["status"] != "running" })
	})
}

// awaitError waits for a link to tell of an error. The field is error while it is down, and last_error from then on.
func (s *site) awaitError(field, text string) {
	s.t.Helper()
	client.Await(s.t, field+" with "+text, func() ([]client.Object, bool) {
		links := s.links()
		return links, slices.ContainsFunc(links, func(l client.Object) bool {
			said, _ := l[field].(string)
			return strings.Contains(said, text)
		})
	})
}

// listen binds the queue "seen" to the exchange.
func (s *site) listen(bindingKeys ...string) {
	s.t.Helper()
	s.Declare("seen", nil)
	for _, key := range bindingKeys {
		s.Bind("seen", exchange, key)
	}
}

// awaitBound waits until links have bound exactly these keys to the site's exchange, through one gate each.
func (s *site) awaitBound(want ...string) {
	s.t.Helper()
	client.Await(s.t, fmt.Sprint("links to bind ", want), func() (got []string, done bool) {
		for _, b := range s.api.List(client.Path("exchanges", s.vhost, exchange, "bindings", "source")) {
			if b["destination_type"] == "exchange" {
				got = append(got, b["routing_key"].(string))
			}
		}
		slices.Sort(got)
		return got, slices.Equal(got, want)
	})
}

// emit publishes a message for each key, with the key as its body.
func (s *site) emit(routingKeys ...string) {
	s.t.Helper()
	for _, key := range routingKeys {
		s.Send(exchange, key, client.Text(key))
	}
}

func bufferOf(down *site) string { return "federation: events -> " + down.clusterName() }

func trail(d amqp.Delivery, field string) (values []any) {
	steps, _ := d.Headers["x-received-from"].([]any)
	for _, step := range steps {
		values = append(values, step.(amqp.Table)[field])
	}
	return values
}

func numbered(count int) (bodies []string) {
	for i := range count {
		bodies = append(bodies, fmt.Sprint("m", i))
	}
	return bodies
}

func (s *site) awaitConsumers(queue string, want int) {
	s.t.Helper()
	client.Eventually(s.t, fmt.Sprint(want, " consumers of ", queue), func() bool { return s.Inspect(queue).Consumers == want })
}

// work starts a consumer of the federated queue on a channel of its own.
func (s *site) work(prefetch int) (*client.Client, <-chan amqp.Delivery) {
	worker := s.Sibling()
	worker.Must(worker.Qos(prefetch, 0, false))
	return worker, worker.Subscribe(workQueue, "", nil)
}
