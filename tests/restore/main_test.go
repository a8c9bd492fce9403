//go:build external

package restore

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // The tests mostly wait. The command line is parsed later, and wins.
	os.Exit(node.Main(m))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var quorum = amqp.Table{"x-queue-type": "quorum"}

// three is a cluster with the quorum queue "q" on all its nodes.
type three struct {
	t       *testing.T
	a, b, c *node.Member
}

func start(t *testing.T) three {
	t.Parallel()
	members := node.NewMembers(t, "a", "b", "c")
	node.Form(members...)
	c := three{t, members[0], members[1], members[2]}
	c.a.Dial().Declare("q", quorum)
	c.awaitCopies("q")
	return c
}

func (c three) all() []*node.Member { return []*node.Member{c.a, c.b, c.c} }

func replicasOf(t *testing.T, m *node.Member, queue string) (r cluster.Replicas) {
	_, body := m.API().Do("GET", client.Path("replicas", "/", queue), nil)
	_ = json.Unmarshal(body, &r) // An error leaves it with no members.
	return r
}

func (c three) awaitCopies(queue string) {
	c.t.Helper()
	client.Await(c.t, "three equal copies of "+queue, func() (cluster.Replicas, bool) {
		r := replicasOf(c.t, c.a, queue)
		behind := slices.ContainsFunc(r.Members, func(m cluster.Replica) bool { return !m.Votes || !m.Synchronised || m.Lag > 0 })
		return r, r.Leader != "" && len(r.Members) == 3 && !behind
	})
}

// elect has a queue change its leader between two nodes so many times.
func (c three) elect(times int, between ...*node.Member) {
	for i := range times {
		to := between[i%2]
		client.Eventually(c.t, "the leader to move", func() bool {
			status, _ := to.API().Do("POST", client.Path("replicas", "/", "q", "leader"), map[string]string{"node": to.Name})
			return status < 300
		})
	}
}

// snapshot copies a node's directory, and returns the step that puts the copy back.
func snapshot(t *testing.T, m *node.Member) (restore func()) {
	m.Stop()
	copied := filepath.Join(t.TempDir(), "copy")
	must(t, os.CopyFS(copied, os.DirFS(m.DataDir())))
	m.Restart()
	return func() {
		must(t, os.RemoveAll(m.DataDir()))
		must(t, os.Rename(copied, m.DataDir()))
		_ = os.Chmod(filepath.Join(m.DataDir(), "cookie"), 0o600) // It may be elsewhere.
	}
}

func startAll(members ...*node.Member) {
	for _, m := range members {
		m.Begin()
	}
	for _, m := range members {
		m.AwaitReady()
	}
}

func numbered(prefix string, count int) (bodies []string) {
	for i := range count {
		bodies = append(bodies, fmt.Sprintf("%s-%04d", prefix, i))
	}
	return bodies
}

// fill publishes again what a change of leader refuses.
func fill(t *testing.T, m *node.Member, queue string, bodies []string) {
	t.Helper()
	c := m.Dial()
	for _, body := range bodies {
		client.Eventually(t, "a confirm", func() bool {
			return c.Offer("", queue, false, amqp.Publishing{Body: []byte(body), DeliveryMode: amqp.Persistent})
		})
	}
}

// expectAll consumes until it has had every body.
func expectAll(t *testing.T, m *node.Member, queue string, bodies ...[]string) (deliveries []amqp.Delivery) {
	t.Helper()
	owed := map[string]bool{}
	for _, body := range slices.Concat(bodies...) {
		owed[body] = true
	}
	defer func() {
		if len(owed) > 0 {
			t.Errorf("%d messages of %s never came", len(owed), queue)
		}
	}()
	c := m.Dial()
	for from := c.Subscribe(queue, "", nil); len(owed) > 0; {
		d := client.Receive(t, from)
		c.Must(d.Ack(false))
		delete(owed, string(d.Body))
		deliveries = append(deliveries, d)
	}
	return deliveries
}

func awaitHealth(t *testing.T, m *node.Member, text string) {
	t.Helper()
	client.Await(t, m.Name+"'s health to say "+text, func() (string, bool) {
		status, body := m.API().Do("GET", "/api/health/checks/storage", nil)
		return string(body), status == 503 && strings.Contains(string(body), text)
	})
}

// awaitEqualDefinitions returns them once all the nodes agree, and have what is wanted.
func (c three) awaitEqualDefinitions(wanted func(definitions string) bool) {
	c.t.Helper()
	client.Await(c.t, "equal metadata", func() (all []string, done bool) {
		for _, m := range c.all() {
			all = append(all, string(m.API().Succeed("GET", "/api/definitions", nil)))
		}
		return all, all[0] == all[1] && all[0] == all[2] && wanted(all[0])
	})
}
