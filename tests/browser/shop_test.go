//go:build external

package browser

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// shop is three nodes with a virtual host of that name. The first leads its queues, the browser shows the second, and the client uses the third.
type shop struct {
	*tab
	t       *testing.T
	members []*node.Member
	c       *client.Client
	api     client.API
}

var everything = object{"configure": ".*", "write": ".*", "read": ".*"}

func dialShop(t *testing.T, m *node.Member) *client.Client {
	return client.Dial(t, strings.TrimSuffix(m.URL(), "/")+"/shop")
}

func newShop(t *testing.T) *shop {
	t.Parallel()
	members := formCluster(t, 300_000)
	api := members[2].API()
	api.Put("/api/vhosts/shop", object{})
	b := loggedIn(t, members[1].Node, http.StatusBadRequest, http.StatusNotFound, http.StatusPreconditionFailed, http.StatusServiceUnavailable)
	return &shop{b, t, members, dialShop(t, members[2]), api}
}

// declare makes a quorum queue, unless its arguments name another type, and fills it.
func (s *shop) declare(name string, arguments amqp.Table, bodies ...string) {
	all := amqp.Table{"x-queue-type": "quorum"}
	maps.Copy(all, arguments)
	dialShop(s.t, s.members[0]).Declare(name, all)
	s.c.Fill(name, bodies...)
}

// twin gives the virtual host "/" a queue of the same name, which must keep its message.
func (s *shop) twin(name string) (check func()) {
	root := s.members[2].Dial()
	root.Declare(name, nil)
	root.Fill(name, "another's")
	return func() { root.Holds(name, "another's") }
}

// failOver kills the queues' leader, and waits until others have taken over from it.
func (s *shop) failOver() {
	s.members[0].Kill()
	isStranded := func(q object) bool {
		return q["type"] != "classic" && (q["state"] == "down" || q["node"] == "warren-1")
	}
	client.Eventually(s.t, "new leaders", func() bool {
		status := s.members[1].Status()
		return status.Current && status.Leader != "" && status.Leader != "warren-1" && !slices.ContainsFunc(s.api.List("/api/queues"), isStranded)
	})
}

func (s *shop) show(page, name string) { s.visit(aboutIn("shop", page, name)) }

func (s *shop) text(path string) string { return string(s.api.Succeed("GET", path, nil)) }

func deadLettersTo(queue string) amqp.Table {
	return amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}
}

// centre is where a pointer would go for an element.
func (b *tab) centre(element string) (x, y float64) {
	at := evaluate[[]float64](b, "{ const r = ("+element+").getBoundingClientRect(); [r.x + r.width / 2, r.y + r.height / 2] }")
	return at[0], at[1]
}
