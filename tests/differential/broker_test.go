//go:build external && linux

package differential

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/tests/internal/client"
)

// The channels of a connection.
const (
	// probeChannel reads the depths of queues. The client opens it as it connects.
	probeChannel uint16 = 1 + iota
	// These three stay open, and hold consumers and unacked messages.
	firstChannel
	secondChannel
	txChannel
	// scratchChannel is opened anew for each request that may be refused.
	scratchChannel
)

var lastingChannels = []uint16{firstChannel, secondChannel, txChannel}

// server is where Warren or RabbitMQ listens.
type server struct{ amqpAddress, httpURL string }

// broker is one virtual host of a server. It serves one sequence at a time.
type broker struct {
	server
	t   testing.TB
	api client.API
	// vhost is also the name and the password of the user whose permissions change.
	vhost string
	// admin may do anything, and limited has the permissions that the sequence sets.
	admin, limited *connection
}

func newBroker(t testing.TB, s server, vhost string) *broker {
	b := &broker{server: s, t: t, api: client.API{T: t, URL: s.httpURL}, vhost: vhost}
	b.api.Put(client.Path("vhosts", vhost), client.Object{})
	b.api.Put(client.Path("users", vhost), client.Object{"password": vhost, "tags": ""})
	b.api.Put(client.Path("permissions", vhost, "guest"), permit{".*", ".*", ".*"})
	b.api.Put(client.Path("permissions", vhost, vhost), permit{".*", ".*", ".*"})
	setup := b.dial("guest")
	defer setup.close()
	for _, kind := range exchanges {
		setup.call(probeChannel, &wire.ExchangeDeclare{Exchange: kind, Type: kind, Durable: true})
	}
	return b
}

func (b *broker) dial(user string) *connection {
	return dial(b.t, fmt.Sprintf("amqp://%s:%s@%s/%s", user, user, b.amqpAddress, b.vhost))
}

func (b *broker) connect() {
	b.admin, b.limited = b.dial("guest"), b.dial(b.vhost)
	for _, channel := range lastingChannels {
		b.open(channel)
	}
}

func (b *broker) open(channel uint16) {
	b.admin.call(channel, &wire.ChannelOpen{})
	if channel == txChannel {
		b.admin.call(channel, &wire.TxSelect{})
	}
}

// reset undoes what a sequence has made.
func (b *broker) reset(m *model) {
	for _, name := range queueNames {
		b.admin.call(probeChannel, &wire.QueueDelete{Queue: name})
	}
	b.admin.close()
	b.limited.close()
	for _, p := range m.policies {
		b.api.Delete(p.path(b.vhost))
	}
	if m.restricted {
		b.api.Put(client.Path("permissions", b.vhost, b.vhost), permit{".*", ".*", ".*"})
		b.api.Do(http.MethodDelete, client.Path("topic-permissions", b.vhost, b.vhost), nil)
	}
}

// onScratchChannel makes a request on a channel of its own. RabbitMQ's channels
// cache permissions and whether a quorum queue is full, and a new one does neither.
func (b *broker) onScratchChannel(by user, request func(c *connection) reply) reply {
	c := b.admin
	if by == limited {
		c = b.limited
	}
	c.call(scratchChannel, &wire.ChannelOpen{})
	answer := request(c)
	if !answer.closed {
		c.call(scratchChannel, &wire.ChannelClose{ReplyCode: 200})
	}
	return answer
}

func (b *broker) request(by user, method wire.Method) reply {
	return b.onScratchChannel(by, func(c *connection) reply { return c.call(scratchChannel, method) })
}

func (b *broker) publishAndConfirm(by user, method *wire.BasicPublish, msg content) reply {
	return b.onScratchChannel(by, func(c *connection) reply {
		c.send(scratchChannel, &wire.ConfirmSelect{NoWait: true})
		c.publish(scratchChannel, method, msg)
		return describeReply(c.await(scratchChannel))
	})
}

func (b *broker) put(path string, body any) reply {
	status, _ := b.api.Do(http.MethodPut, path, body)
	return reply{text: fmt.Sprint("HTTP ", status)}
}

// events returns those since the last clearEvents. Only each channel's are in a defined order.
func (b *broker) events() []event {
	events := slices.Concat(b.admin.events, b.limited.events)
	slices.SortStableFunc(events, func(a, b event) int { return int(a.channel) - int(b.channel) })
	return events
}

func (b *broker) clearEvents() { b.admin.events, b.limited.events = nil, nil }

// depths declares queues passively.
func (b *broker) depths(queues []*queue) (depths []*wire.QueueDeclareOk) {
	var requests []wire.Method
	for _, q := range queues {
		requests = append(requests, &wire.QueueDeclare{Queue: q.name, Passive: true})
	}
	b.admin.send(probeChannel, requests...)
	for _, q := range queues {
		answer := b.admin.await(probeChannel)
		depth, found := answer.(*wire.QueueDeclareOk)
		if !found {
			b.t.Fatalf("a passive declare of %s got %s", q.name, describeReply(answer).text)
		}
		depths = append(depths, depth)
	}
	return depths
}

// listedQueue is a row of the management API's list of queues.
type listedQueue struct {
	Name           string `json:"name"`
	Policy         string `json:"policy"`
	OperatorPolicy string `json:"operator_policy"`
	// RabbitMQ may write an empty definition as a list.
	Definition any `json:"effective_policy_definition"`
	Messages   int `json:"messages"`
	Ready      int `json:"messages_ready"`
	Unacked    int `json:"messages_unacknowledged"`
	// Only Warren counts dropped messages, by reason.
	Dropped map[string]int `json:"messages_dropped"`
}

func (b *broker) listQueues(query string) (queues []listedQueue) {
	body := b.api.Expect(http.StatusOK, http.MethodGet, client.Path("queues", b.vhost)+"?"+query, nil)
	if err := json.Unmarshal(body, &queues); err != nil {
		b.t.Fatal(err)
	}
	slices.SortFunc(queues, func(a, b listedQueue) int { return strings.Compare(a.Name, b.Name) })
	return queues
}

// policiesInForce says which policies each queue follows, and what they ask together.
func (b *broker) policiesInForce(query string) reply {
	var lines []string
	for _, q := range b.listQueues(query) {
		if q.Policy != "" || q.OperatorPolicy != "" {
			lines = append(lines, fmt.Sprintf("%s follows %q and %q: %v", q.Name, q.Policy, q.OperatorPolicy, q.Definition))
		}
	}
	return reply{text: strings.Join(lines, "; ")}
}
