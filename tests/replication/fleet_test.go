//go:build external

package replication

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

type object = client.Object

// fleet is a cluster whose nodes are named a, b, c and so on.
type fleet struct {
	t       *testing.T
	members []*node.Member
	// network is nil unless the fleet was formed with proxies.
	network *node.Network
	// unreachable runs, but is not asked anything.
	unreachable *node.Member
}

// option changes a fleet before it starts.
type option func(*fleet)

func proxies(f *fleet) { f.network = node.NewNetwork(f.t, f.members...) }

func configured(line string) option {
	return func(f *fleet) {
		for _, m := range f.members {
			m.Options.Config += line + "\n"
		}
	}
}

var smallSegments = configured("segment_size = 64KiB")

// shortTick is for tests that wait for a nack, which takes three ticks and a second.
func shortTick(f *fleet) {
	for _, m := range f.members {
		m.Tick = time.Second
	}
}

// form marks the test parallel, and starts a cluster.
func form(t *testing.T, size int, options ...option) *fleet {
	t.Parallel()
	f := &fleet{t: t, members: node.NewMembers(t, strings.Split("abcdefg"[:size], "")...)}
	for _, change := range options {
		change(f)
	}
	node.Form(f.members...)
	return f
}

func three(t *testing.T, options ...option) (f *fleet, a, b, c *node.Member) {
	f = form(t, 3, options...)
	return f, f.members[0], f.members[1], f.members[2]
}

func (f *fleet) named(name string) *node.Member {
	f.t.Helper()
	at := slices.IndexFunc(f.members, func(m *node.Member) bool { return m.Name == name })
	if at < 0 {
		f.t.Fatalf("no node is named %q", name)
	}
	return f.members[at]
}

func (f *fleet) reachable() []*node.Member {
	return slices.DeleteFunc(slices.Clone(f.members), func(m *node.Member) bool { return !m.Running() || m == f.unreachable })
}

func (f *fleet) api() client.API { return f.reachable()[0].API() }

// settle waits until the reachable nodes agree that they are the ones running.
func (f *fleet) settle() {
	f.t.Helper()
	node.AwaitCluster(f.reachable()...)
}

func (f *fleet) restart(members ...*node.Member) {
	f.t.Helper()
	for _, m := range members {
		m.Begin()
	}
	f.settle()
}

func (f *fleet) join(name string) {
	f.t.Helper()
	joiner := node.NewMember(f.t, name).Join(f.reachable()...)
	f.members = append(f.members, joiner)
	f.restart(joiner)
}

// abandon kills every other node, and makes the survivor a cluster of its own.
func (f *fleet) abandon(survivor *node.Member) {
	f.t.Helper()
	for _, m := range f.members {
		if m != survivor {
			m.Kill()
		}
	}
	survivor.Stop()
	f.run("cluster", "recover", "--yes", "--data-dir", survivor.DataDir())
	survivor.Options.Flags = nil
	node.Form(survivor)
}

// run runs a warren command that must succeed, and returns its output.
func (f *fleet) run(args ...string) string {
	f.t.Helper()
	output, err := exec.CommandContext(f.t.Context(), node.Binary(f.t), args...).CombinedOutput()
	if err != nil {
		f.t.Fatalf("warren %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return string(output)
}

var (
	manualMirrors    = object{"ha-mode": "all"}
	automaticMirrors = object{"ha-mode": "all", "ha-sync-mode": "automatic"}
	policyPath       = client.Path("policies", "/", "ha")
)

func mirrorsOn(nodes ...string) object {
	return object{"ha-mode": "nodes", "ha-params": nodes, "ha-sync-mode": "automatic"}
}

func exactly(copies int) object {
	return object{"ha-mode": "exactly", "ha-params": copies, "ha-sync-mode": "automatic"}
}

// policy sets the one policy, which applies to all queues.
func (f *fleet) policy(definition object) {
	f.t.Helper()
	f.api().Put(policyPath, object{"pattern": "", "apply-to": "queues", "definition": definition})
}

// declare declares a durable queue on a node, which is then the first to lead it.
func (f *fleet) declare(on *node.Member, name string, args amqp.Table) queue {
	f.t.Helper()
	on.Dial().Declare(name, args)
	return queue{fleet: f, name: name}
}

// quorum declares a quorum queue, and waits for its three copies.
func (f *fleet) quorum(on *node.Member, name string, args amqp.Table) queue {
	f.t.Helper()
	q := f.declare(on, name, quorumWith(args))
	client.Equal(f.t, "the first leader", q.awaitCopies(3).Leader, on.Name)
	return q
}

func quorumWith(args amqp.Table) amqp.Table {
	all := amqp.Table{"x-queue-type": "quorum"}
	for name, value := range args {
		all[name] = value
	}
	return all
}

func (f *fleet) replicated() (all []cluster.Replicas) {
	f.t.Helper()
	must(f.t, json.Unmarshal(f.api().Expect(200, "GET", "/api/replicas", nil), &all))
	return all
}
