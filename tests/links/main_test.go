package links

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"net/http"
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
	_ = flag.Set("test.parallel", "5") // The tests mostly wait. The command line is parsed later, and wins.
	os.Exit(node.Main(m))
}

// local is the URI of the default vhost on the broker that runs a shovel.
const local = "amqp://"

// keys is a link's definition.
type keys = client.Object

// site is one vhost of a broker, Warren or RabbitMQ, as its administrator sees it.
type site struct {
	*client.Client
	t              *testing.T
	api            client.API
	address, vhost string
	node           *node.Node // Nil for RabbitMQ.
}

// start starts a Warren whose AMQP port outlasts a restart.
func start(t *testing.T, config ...string) *site {
	t.Helper()
	address := node.ReserveAddress(t)
	n := node.Start(t, node.Options{Config: strings.Join(config, "\n"), Flags: []string{"--amqp-listen", address}})
	return visit(t, n, address)
}

// pair starts two brokers, for a test that runs in parallel.
func pair(t *testing.T) (a, b *site) {
	t.Parallel()
	return start(t), start(t)
}

func visit(t *testing.T, n *node.Node, address string) *site {
	s := &site{t: t, api: client.API{T: t, URL: n.HTTPURL()}, address: address, vhost: "/", node: n}
	s.Client = client.Dial(t, s.uri())
	return s
}

func (s *site) restart() {
	s.node.Restart()
	*s = *visit(s.t, s.node, s.address)
}

// tenant makes a vhost on the same broker.
func (s site) tenant(t *testing.T, vhost string) *site {
	s.t, s.api.T, s.vhost = t, t, vhost
	s.api.Put(client.Path("vhosts", vhost), nil)
	s.permit("guest", ".*", ".*", ".*")
	s.Client = client.Dial(t, s.uri())
	return &s
}

func (s *site) uri() string { return s.uriAt(s.address) }

// localURI is the site's URI for a shovel on the same broker.
func (s *site) localURI() string { return "amqp:///" + url.PathEscape(s.vhost) }

func (s *site) uriAt(address string) string {
	return "amqp://guest:guest@" + address + "/" + url.PathEscape(s.vhost)
}

func (s *site) uriAs(user, password string) string {
	return strings.Replace(s.uri(), "guest:guest", url.UserPassword(user, password).String(), 1)
}

// addUser returns the site with the API of a new user, whose password is the name and "-password".
func (s site) addUser(name, tags string) *site {
	s.api.Put(client.Path("users", name), keys{"password": name + "-password", "tags": tags})
	s.permit(name, ".*", ".*", ".*")
	s.api.URL = strings.Replace(s.api.URL, "guest:guest", name+":"+name+"-password", 1)
	return &s
}

func (s *site) permit(user, configure, write, read string) {
	s.api.Put(client.Path("permissions", s.vhost, user), keys{"configure": configure, "write": write, "read": read})
}

// between defines a shovel from the queue "out" to the queue "in". A nil in more removes its key.
func between[S, D string | []string](source S, destination D, more ...keys) keys {
	definition := keys{"src-uri": source, "src-queue": "out", "dest-uri": destination, "dest-queue": "in", "reconnect-delay": 1}
	for _, changes := range more {
		maps.Copy(definition, changes)
	}
	for key, value := range definition {
		if value == nil {
			delete(definition, key)
		}
	}
	return definition
}

func toExchange(name, key string) keys {
	return keys{"dest-queue": nil, "dest-exchange": name, "dest-exchange-key": key}
}

func (s *site) shovelPath() string { return client.Path("parameters", "shovel", s.vhost, "link") }

// shovel sets the site's one dynamic shovel.
func (s *site) shovel(definition keys) {
	s.t.Helper()
	s.api.Put(s.shovelPath(), keys{"value": definition})
}

// refuses checks that a shovel cannot be set, and returns the answer, which must name the cause.
func (s *site) refuses(definition keys, cause string) string {
	s.t.Helper()
	status, answer := s.api.Do(http.MethodPut, s.shovelPath(), keys{"value": definition})
	if status/100 != 4 || !strings.Contains(string(answer), cause) {
		s.t.Fatalf("%v: status %d, want a refusal that says %q: %s", definition, status, cause, answer)
	}
	s.api.Expect(http.StatusNotFound, http.MethodGet, s.shovelPath(), nil)
	return string(answer)
}

type status struct {
	Name, State, Node, Reason string
	LastError                 string `json:"last_error"`
	Forwarded, Pending        int
}

func (s *site) statuses() (all []status) {
	s.t.Helper()
	s.Must(json.Unmarshal(s.api.Expect(http.StatusOK, http.MethodGet, client.Path("shovels", s.vhost), nil), &all))
	return all
}

// await waits until there is exactly one shovel, and its status passes.
func (s *site) await(what string, passes func(status) bool) status {
	s.t.Helper()
	return client.Await(s.t, what, func() ([]status, bool) {
		all := s.statuses()
		return all, len(all) == 1 && passes(all[0])
	})[0]
}

func (s *site) awaitRunning() status {
	s.t.Helper()
	return s.await("the shovel to run", func(now status) bool { return now.State == "running" })
}

// awaitTrouble waits for the shovel to say that it does not run, for a reason that holds the text in any case.
func (s *site) awaitTrouble(text string) status {
	s.t.Helper()
	return s.await("trouble with "+text, func(now status) bool {
		return now.State != "running" && now.LastError != "" && strings.Contains(strings.ToLower(now.LastError), strings.ToLower(text))
	})
}

// awaitGone waits for the shovel to have deleted itself.
func (s *site) awaitGone() {
	s.t.Helper()
	client.Eventually(s.t, "the shovel to end", func() bool {
		code, _ := s.api.Do(http.MethodGet, s.shovelPath(), nil)
		return code == http.StatusNotFound
	})
}

// unshovel deletes the shovel, and waits for its source to take back what it held.
func (s *site) unshovel(source *site) {
	s.t.Helper()
	s.api.Delete(s.shovelPath())
	client.Eventually(s.t, "the shovel to let go", func() bool { return source.Inspect("out").Consumers == 0 })
}

// stock declares the source's queue with messages in it, and the destination's.
func stock(source, destination *site, bodies ...string) {
	source.Declare("out", nil)
	destination.Declare("in", nil)
	source.flood("out", bodies)
}

// flood is Fill without a wait for each confirm.
func (s *site) flood(queue string, bodies []string) {
	for i, body := range bodies {
		if i == len(bodies)-1 {
			s.Fill(queue, body)
		} else {
			s.Must(s.Publish("", queue, false, false, amqp.Publishing{Body: []byte(body), DeliveryMode: amqp.Persistent}))
		}
	}
}

// holdsInAnyOrder is Holds for messages that were offered more than once.
func (s *site) holdsInAnyOrder(queue string, bodies ...string) {
	s.t.Helper()
	s.AwaitReady(queue, len(bodies))
	client.Equal(s.t, queue, slices.Sorted(slices.Values(client.Bodies(s.Drain(queue)))), slices.Sorted(slices.Values(bodies)))
}

func numbered(count int) (bodies []string) {
	for i := range count {
		bodies = append(bodies, fmt.Sprint("m", i))
	}
	return bodies
}

// placement is where a shovel runs.
type placement string

const (
	pushed placement = "pushed"
	pulled placement = "pulled"
)

// arrange returns the site that runs the shovel, and its definition.
func (p placement) arrange(source, destination *site, more ...keys) (*site, keys) {
	if p == pushed {
		return source, between(source.localURI(), destination.uri(), more...)
	}
	return destination, between(source.uri(), destination.localURI(), more...)
}

// route is two sites, and how a shovel joins them.
type route struct {
	placement
	source, destination *site
}

// shovel sets a shovel along the route, and returns the site that runs it.
func (r route) shovel(more ...keys) *site {
	owner, definition := r.arrange(r.source, r.destination, more...)
	owner.shovel(definition)
	return owner
}

// eachWay runs a test between two Warrens, with the local end at the source and then at the destination.
func eachWay(t *testing.T, test func(*testing.T, route)) {
	t.Parallel()
	for _, p := range []placement{pushed, pulled} {
		t.Run(string(p), func(t *testing.T) {
			source, destination := pair(t)
			test(t, route{p, source, destination})
		})
	}
}
