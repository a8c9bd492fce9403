package links

import (
	"fmt"
	"strings"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
)

// buffers lists the queues that shovels from exchanges have declared.
func (s *site) buffers() (found []client.Object) {
	for _, queue := range s.api.List(client.Path("queues", s.vhost)) {
		if strings.HasPrefix(fmt.Sprint(queue["name"]), "shovel: ") {
			found = append(found, queue)
		}
	}
	return found
}

func (s *site) awaitBindings(want ...string) {
	s.t.Helper()
	client.Await(s.t, fmt.Sprint("the bindings ", want), func() (got []string, done bool) {
		for _, binding := range s.api.List(client.Path("exchanges", s.vhost, "amq.topic", "bindings", "source")) {
			got = append(got, fmt.Sprint(binding["routing_key"]))
		}
		return got, fmt.Sprint(got) == fmt.Sprint(want)
	})
}

// fromTopic makes a shovel from an exchange, to one that has no queue yet.
func fromTopic(key, queueType string) keys {
	return keys{
		"src-queue": nil, "src-exchange": "amq.topic", "src-exchange-key": key, "src-queue-args": keys{"x-queue-type": queueType},
		"dest-queue": nil, "dest-exchange": "amq.direct", "dest-exchange-key": "in",
	}
}

// fillBuffer sets a shovel that cannot deliver, and gives it messages.
func (r route) fillBuffer(bodies []string, queueType string) (owner *site, buffer string) {
	owner = r.shovel(fromTopic("old", queueType))
	r.source.awaitBindings("old")
	for _, body := range bodies {
		r.source.Send("amq.topic", "old", client.Text(body))
	}
	owner.await("all to be held", func(now status) bool { return now.Pending == len(bodies) })
	return owner, fmt.Sprint(r.source.buffers()[0]["name"])
}

func TestABufferThatHoldsMessagesStays(t *testing.T) {
	t.Parallel()
	for name, check := range bufferChecks("classic") {
		t.Run(name, func(t *testing.T) { eachWay(t, check) })
	}
}

func bufferChecks(queueType string) map[string]func(*testing.T, route) {
	bodies := numbered(30)
	stays := func(t *testing.T, r route, owner *site, buffer string) {
		client.Eventually(t, "the log to name the buffer", func() bool { return strings.Contains(owner.node.Log(), buffer) })
		r.source.holdsInAnyOrder(buffer, bodies...)
	}
	return map[string]func(*testing.T, route){
		"deleted": func(t *testing.T, r route) {
			owner, buffer := r.fillBuffer(bodies, queueType)
			if arguments := fmt.Sprint(r.source.buffers()[0]["arguments"]); strings.Contains(arguments, "x-expires") {
				t.Errorf("the buffer has the arguments %s", arguments)
			}
			owner.api.Delete(owner.shovelPath())
			r.source.awaitBindings()
			stays(t, r, owner, buffer)
		},
		"another key": func(t *testing.T, r route) {
			owner, buffer := r.fillBuffer(bodies, queueType)
			r.shovel(fromTopic("new", queueType))
			r.source.awaitBindings("new")
			stays(t, r, owner, buffer)
		},
		"set again": func(t *testing.T, r route) {
			owner, _ := r.fillBuffer(bodies, queueType)
			owner.api.Delete(owner.shovelPath())
			r.source.awaitBindings()
			r.destination.Declare("in", nil)
			r.destination.Bind("in", "amq.direct", "in")
			r.shovel(fromTopic("old", queueType))
			r.destination.holdsInAnyOrder("in", bodies...)
			owner.awaitForwarded(len(bodies))
			owner.api.Delete(owner.shovelPath())
			client.Eventually(t, "the empty buffer to go", func() bool { return len(r.source.buffers()) == 0 })
		},
		"discarded": func(t *testing.T, r route) {
			owner, buffer := r.fillBuffer(bodies, queueType)
			owner.api.Delete(owner.shovelPath() + "?discard=true")
			client.Eventually(t, "the buffer to go", func() bool { return !r.source.Exists(buffer) })
		},
	}
}
