package store

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

const goldenBackup = "cluster.backup"

// goldenCluster is three nodes that a release wrote. They dial the addresses
// that they have stored, so they get the ports that they had, as in a real upgrade.
type goldenCluster struct {
	name      string
	firstPort int
	// killed says that all were killed at once. Otherwise they were stopped, and c is a RAM node.
	killed bool
}

var goldenClusters = []goldenCluster{{"cluster-stopped", 25811, false}, {"cluster-killed", 25814, true}}

func (g goldenCluster) members(t *testing.T) []*node.Member {
	var addresses []string
	for i := range 3 {
		addresses = append(addresses, fmt.Sprint("127.0.0.1:", g.firstPort+i))
		claim(t, addresses[i])
	}
	members := node.NewMembers(t, "a", "b", "c")
	for i, m := range members {
		m.Listen, m.Advertise = addresses[i], addresses[i]
	}
	if !g.killed {
		members[2].Options.Flags = []string{"--node-type", "ram"}
	}
	return members
}

// claim waits until no other run of these tests has an address, as node.ReserveAddress tells them apart.
func claim(t *testing.T, address string) {
	client.Eventually(t, address+" to be free", func() bool {
		held, err := net.ListenPacket("udp", address)
		if err == nil {
			t.Cleanup(func() { _ = held.Close() })
		}
		return err == nil
	})
	listener, err := net.Listen("tcp", address)
	must(t, err)
	must(t, listener.Close())
}

// eachWritten runs a test on a golden file or directory of every format that has it.
func eachWritten(t *testing.T, name string, test func(t *testing.T, path string)) {
	t.Parallel()
	paths, _ := filepath.Glob(filepath.Join("testdata", "format-*", name))
	if len(paths) == 0 {
		t.Fatal("there is no", name)
	}
	for _, path := range paths {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) { test(t, path) })
	}
}

func runWarren(t *testing.T, n *node.Node, args ...string) string {
	t.Helper()
	out, err := exec.Command(node.Binary(t), append(args, "--url", n.HTTPURL())...).CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", args, err, out)
	}
	return string(out)
}

// awaitReplicas waits for a leader and three voters that follow its log, of which so many have every message.
func awaitReplicas(t *testing.T, m *node.Member, synchronised int, path ...string) {
	t.Helper()
	client.Await(t, "the copies of "+path[2], func() (r cluster.Replicas, done bool) {
		must(t, json.Unmarshal(m.API().Expect(http.StatusOK, http.MethodGet, client.Path(path...), nil), &r))
		return r, hasCopies(r, synchronised)
	})
}

func hasCopies(r cluster.Replicas, synchronised int) bool {
	following := slices.DeleteFunc(slices.Clone(r.Members), func(m cluster.Replica) bool { return !m.Running || !m.Votes || m.Lag > 0 })
	whole := slices.DeleteFunc(slices.Clone(following), func(m cluster.Replica) bool { return !m.Synchronised })
	return r.Leader != "" && r.Wanted == 3 && len(following) == 3 && len(whole) == synchronised
}

func awaitGoldenReplicas(t *testing.T, m *node.Member) {
	t.Helper()
	synchronised := map[string]int{"later": 3, "manual": 1, "mirrored": 3, "orders": 3}
	client.Await(t, "every replicated log", func() (all []cluster.Replicas, done bool) {
		must(t, json.Unmarshal(m.API().Expect(http.StatusOK, http.MethodGet, "/api/replicas", nil), &all))
		return all, len(all) == len(synchronised) && !slices.ContainsFunc(all, func(r cluster.Replicas) bool { return !hasCopies(r, synchronised[r.Name]) })
	})
}

// expectDelayed looks at a stopped node's files, as the delay runs out some day.
func expectDelayed(t *testing.T, dir string) {
	t.Helper()
	tool{t: t, dir: dir}.run(0, "export", "--queue", "later").says(base64.StdEncoding.EncodeToString([]byte("not yet")))
}

// expectGoldenOrders takes the quorum queue's messages, as the user that the cluster has.
func expectGoldenOrders(t *testing.T, n *node.Node) (deliveryCount any) {
	t.Helper()
	c := client.Dial(t, "amqp://ada:lovelace@"+n.Address("amqp"))
	c.Send("events", "order.new", client.Text("routed"))
	orders := c.Holds("orders", "returned", "waiting \xff", "routed")
	client.Equal(t, "envelope", []any{orders[1].RoutingKey, orders[1].MessageId, orders[1].Headers["region"]}, []any{"order.paid", "m-3", "north"})
	return orders[0].Headers["x-delivery-count"]
}

func TestGoldenCluster(t *testing.T) {
	t.Parallel()
	for _, g := range goldenClusters {
		t.Run(g.name, func(t *testing.T) { eachWritten(t, g.name, g.check) })
	}
}

func (g goldenCluster) check(t *testing.T, path string) {
	members := g.members(t)
	a, b, c := members[0], members[1], members[2]
	for _, m := range members {
		m.Options.DataDir = t.TempDir()
		must(t, os.CopyFS(m.DataDir(), os.DirFS(filepath.Join(path, m.Name))))
	}
	expectDelayed(t, b.DataDir())
	node.Form(members...)
	client.Eventually(t, "the feature level", func() bool { return c.Status().FeatureLevel == meta.MaxFeatureLevel })
	client.Equal(t, "c is a RAM node", c.Status().Members[2].Type == "ram", !g.killed)
	awaitGoldenReplicas(t, c)
	policy := a.API().Get("/api/queues/%2F/mirrored")["effective_policy_definition"].(client.Object)
	client.Equal(t, "the mirrors' policy", policy["ha-mode"], any("all"))
	for _, m := range members {
		m.API().Expect(http.StatusOK, http.MethodGet, storageCheck, nil)
		// Each replica is still the member that it was, and has had to fetch nothing.
		if log := m.Log(); strings.Contains(log, "damaged") || strings.Contains(log, "anew") {
			t.Errorf("%s logs:\n%s", m.Name, log)
		}
	}
	c.Dial().Holds("manual", "before the mirrors", "after them")

	// The rest is served from the other nodes' copies.
	a.Kill()
	client.Equal(t, "deliveries", expectGoldenOrders(t, b.Node), any(int64(1)))
	last := c.Dial()
	last.Must(last.Take("mirrored").Reject(false))
	last.Holds("mirrored", "second")
	last.Holds("local", "only on b", "first")
}

func TestGoldenBackup(t *testing.T) {
	eachWritten(t, goldenBackup, func(t *testing.T, path string) {
		n := node.Start(t, node.Options{})
		runWarren(t, n, "backup", "restore", path)
		expectGoldenOrders(t, n)
		c, api := client.Dial(t, n.URL()), client.API{T: t, URL: n.HTTPURL()}
		c.Holds("local", "only on b")
		c.Holds("mirrored", "first", "second")
		c.Holds("manual", "before the mirrors", "after them")
		client.Equal(t, "the policy's pattern", api.Get("/api/policies/%2F/both")["pattern"], any("^mirrored$"))
	})
}
