package admin

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/pcre"
)

const replicatedFixture = `{"queues": [
	{"vhost": "/", "name": "one", "type": "quorum"}, {"vhost": "/", "name": "two", "type": "quorum"}, {"vhost": "other", "name": "two", "type": "quorum"},
	{"vhost": "/", "name": "mirrored"}, {"vhost": "/", "name": "passing", "durable": false}],
"exchanges": [{"vhost": "/", "name": "later", "type": "x-delayed-message", "arguments": {"x-delayed-type": "direct"}}]}`

// recordedReplication has the nodes a, b and c. What is named one is on a, and all else on a and b.
type recordedReplication struct{ recordedMembership }

func (*recordedReplication) Status() cluster.Status {
	return cluster.Status{Members: []cluster.Member{{Name: "a"}, {Name: "b"}, {Name: "c"}}}
}

func (*recordedReplication) Replicas(key meta.Key) (cluster.Replicas, error) {
	r := cluster.Replicas{VHost: key.VHost, Name: key.Name, Type: "quorum", Leader: "a", Members: []cluster.Replica{{Node: "a"}, {Node: "b"}}}
	if key.Name == "one" {
		r.Members = r.Members[:1]
	}
	return r, nil
}

func (*recordedReplication) AllReplicas() []cluster.Replicas {
	return []cluster.Replicas{{VHost: "other", Name: "two"}, {VHost: "/", Name: "odd\xff"}}
}

func shortKey(key meta.Key) string {
	return map[meta.Kind]string{meta.KindExchange: "exchange "}[key.Kind] + strings.Trim(key.VHost+"/"+key.Name, "/")
}

func (r *recordedReplication) SyncMirrors(key meta.Key, start bool) error {
	return r.note("sync", shortKey(key), start)
}

func (r *recordedReplication) AddReplica(key meta.Key, node string) error {
	return r.note("add", shortKey(key), node)
}

func (r *recordedReplication) RemoveReplica(key meta.Key, node string) error {
	if key.Name == "one" {
		return &cluster.RefusedError{Reason: "it is the last member"}
	}
	return r.note("remove", shortKey(key), node)
}

func (r *recordedReplication) Rebalance() (int, error) { return 4, r.note("rebalance") }

func (r *recordedReplication) MoveLeader(key meta.Key, node string) error {
	return r.note("lead", shortKey(key), node)
}

func (r *recordedReplication) MoveQueue(key meta.Key, node string) error {
	return r.note("move", shortKey(key), node)
}

func (r *recordedReplication) RecoverQueue(key meta.Key, node string) error {
	return r.note("recover", shortKey(key), node)
}

func newReplicatedAPI(t *testing.T) (*api, *recordedReplication) {
	a, r := newAPI(t, broker.Options{}), new(recordedReplication)
	must(t, definitions.Import(a.broker, []byte(replicatedFixture), "", slog.New(slog.DiscardHandler)))
	a.handler = NewHandler(a.broker, Options{Cluster: r, Replication: r})
	return a, r
}

func growth(vhosts, queues, strategy string) string {
	return fmt.Sprintf(`{"vhost_pattern": %q, "queue_pattern": %q, "strategy": %q}`, vhosts, queues, strategy)
}

func TestReplicaRoutes(t *testing.T) {
	const onC, growC = `{"node": "c"}`, "POST queues/quorum/replicas/on/c/grow"
	a, r := newReplicatedAPI(t)
	for _, c := range []struct {
		line, body  string
		status      int
		part, asked string
	}{
		{"GET replicas/%2F/two", "", 200, `{"vhost":"/","name":"two","type":"quorum","leader":"a"`, ""},
		{"GET replicas/%2F/later", "", 404, "queue_not_found", ""},
		{"GET replicas/%2F/two?kind=exchange", "", 404, "exchange_not_found", ""},
		{"GET replicas/none/two", "", 404, "vhost_not_found", ""},
		{"GET replicas/%2F/two?kind=stream", "", 400, "queue or exchange", ""},
		{"GET replicas/%2F/passing", "", 400, "only a durable queue", ""},
		{"GET replicas/%2F/amq.topic?kind=exchange", "", 400, "exchange that delays", ""},
		{"POST replicas/%2F/later/leader?kind=exchange", onC, 204, "", "lead exchange later c"},
		{"POST replicas/%2F/two/leader", "", 400, "node", ""},
		{"POST replicas/%2F/two/recover", "", 204, "", "recover two"},
		{"POST replicas/%2F/two/recover", onC, 204, "", "recover two c"},
		{"POST replicas/%2F/two/recover", `{"node": 1}`, 400, "node", ""},
		{"POST queues/%2F/mirrored/actions", `{"action": "sync"}`, 204, "", "sync mirrored true"},
		{"POST queues/%2F/mirrored/actions", `{"action": "cancel_sync"}`, 204, "", "sync mirrored false"},
		{"POST queues/%2F/mirrored/actions", `{"action": "purge"}`, 400, "sync or cancel_sync", ""},
		{"POST queues/quorum/other/two/replicas/add", onC, 204, "", "add other/two c"},
		{"DELETE queues/quorum/%2F/two/replicas/delete", onC, 204, "", "remove two c"},
		{"DELETE queues/quorum/%2F/one/replicas/delete", onC, 400, "last member", ""},
		{growC, growth("", "", "all"), 204, "", "add exchange later c, add one c, add other/two c, add two c"},
		{growC, growth("^/$", "o", "even"), 204, "", "add two c"},
		{"POST queues/quorum/replicas/on/b/grow?report=true", growth("", "", "all"), 200, `[{"vhost":"/","name":"one","type":"quorum"}]`, "add one b"},
		{"POST queues/quorum/replicas/on/d/grow", growth("", "", "all"), 404, "no such node", ""},
		{growC, growth("", "", "odd"), 400, "all or even", ""},
		{growC, growth("", "(", "all"), 400, "queue_pattern", ""},
		{growC, growth(strings.Repeat("v", pcre.MaxBytes+1), "", "all"), 400, "vhost_pattern: the pattern is longer", ""},
		{"DELETE queues/quorum/replicas/on/c/shrink", "", 202, "", ""},
		{"DELETE queues/quorum/replicas/on/a/shrink", "", 400, "3 changed and 1 refused", "remove exchange later a, remove other/two a, remove two a"},
		{"POST rebalance/queues", "", 204, "", "rebalance"},
		{"POST rebalance/queues?report=true", "", 200, `{"moved":4}`, "rebalance"},
	} {
		r.asked = nil
		a.expect(request("guest", c.line, c.body), c.status, c.part)
		if asked := strings.Join(slices.Sorted(slices.Values(r.asked)), ", "); asked != c.asked {
			t.Errorf("%s %.80s: asked %q, want %q", c.line, c.body, asked, c.asked)
		}
	}
	r.err = cluster.ErrNoSuchQueue // It was deleted meanwhile.
	a.expect(request("guest", "POST replicas/%2F/two/recover", ""), 404, "no such durable queue")
	a.expect(request("guest", growC+"?report=true", growth("", "", "all")), 200, "[]")
	r.asked, r.err = nil, broker.ErrNoMajority
	if a.expect(request("guest", growC, growth("", "", "all")), 503, ""); len(r.asked) != 1 {
		t.Errorf("with no majority it went on to ask %q", r.asked)
	}
}

func TestReplicasAreListedByVHostWithTheirNamesIntact(t *testing.T) {
	a, _ := newReplicatedAPI(t)
	a.expect(request("management", "GET replicas", ""), 200, "[{\"vhost\":\"/\",\"name\":\"odd\U0010FFFF\",\"type\":\"\",\"leader\":\"\",\"term\":0,\"members\":[],\"wanted\":0,\"survives\":0}]")
	a.expect(request("monitoring", "GET replicas", ""), 200, `},{"vhost":"other","name":"two"`)
}

func TestReplicasOfANodeOnItsOwn(t *testing.T) {
	a, _ := newReplicatedAPI(t)
	a.handler = NewHandler(a.broker, Options{NodeName: "w"})
	a.expect(request("guest", "GET replicas", ""), 200, "[]")
	a.expect(request("guest", "GET replicas/%2F/one", ""), 200, `"type":"quorum","leader":"w","term":0,"members":[{"node":"w","running":true`)
	a.expect(request("guest", "GET replicas/%2F/later?kind=exchange", ""), 200, `"type":"exchange"`)
	a.expect(request("guest", "POST queues/%2F/mirrored/actions", `{"action": "sync"}`), 204, "")
	a.expect(request("guest", "POST rebalance/queues", ""), 204, "")
	a.expect(request("guest", "POST replicas/%2F/one/recover", ""), 400, "on its own")
	a.expect(request("guest", "POST queues/quorum/%2F/one/replicas/add", `{"node": "x"}`), 404, "no such node")
	a.expect(request("guest", "DELETE queues/quorum/replicas/on/w/shrink", ""), 400, "on its own")
}
