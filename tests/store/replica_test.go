package store

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/internal/repair"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// threeNodes marks the test parallel, and returns a new cluster.
func threeNodes(t *testing.T) []*node.Member {
	t.Parallel()
	members := node.NewMembers(t, "a", "b", "c")
	node.Form(members...)
	return members
}

// awaitCopies waits until q has three members that follow its log, of which some have every message.
func awaitCopies(t *testing.T, m *node.Member, synchronised int) {
	t.Helper()
	client.Eventually(t, "the copies of q", func() bool {
		var replicas cluster.Replicas
		must(t, json.Unmarshal(m.API().Expect(200, "GET", client.Path("replicas", "/", "q"), nil), &replicas))
		following := slices.DeleteFunc(replicas.Members, func(r cluster.Replica) bool { return !r.Running || r.Lag > 0 || !r.Synchronised && r.Missing == 0 })
		return replicas.Leader != "" && len(following) == 3 && len(slices.DeleteFunc(following, func(r cluster.Replica) bool { return !r.Synchronised })) == synchronised
	})
}

func stopAll(members []*node.Member) {
	for _, m := range slices.Backward(members) {
		m.Stop()
	}
}

func startAll(members []*node.Member) {
	for _, m := range members {
		m.Begin()
	}
	for _, m := range members {
		m.AwaitReady()
	}
	node.AwaitCluster(members...)
}

// drainFrom has a member serve q, so that the bodies come from its own disk.
func drainFrom(t *testing.T, m *node.Member, bodies []string) {
	t.Helper()
	awaitCopies(t, m, 3)
	client.Eventually(t, m.Name+" to lead", func() bool {
		m.API().Do("POST", client.Path("replicas", "/", "q", "leader"), client.Object{"node": m.Name})
		return m.API().Get(client.Path("replicas", "/", "q"))["leader"] == m.Name
	})
	m.Dial().Holds("q", bodies...)
}

// stoppedQuorumQueue returns three stopped nodes that each have the bodies in q.
func stoppedQuorumQueue(t *testing.T, bodies []string) []*node.Member {
	members := threeNodes(t)
	c := members[0].Dial()
	c.Declare("q", amqp.Table{"x-queue-type": "quorum"})
	awaitCopies(t, members[0], 3)
	c.Fill("q", bodies...)
	awaitCopies(t, members[0], 3)
	stopAll(members)
	return members
}

// stoppedMirrors returns three stopped nodes. The first had 30 of the 40 bodies in q before it was mirrored.
func stoppedMirrors(t *testing.T, syncMode string, synchronised int) (members []*node.Member, bodies []string) {
	members, bodies = threeNodes(t), numbered(40, 100)
	c := members[0].Dial()
	c.Declare("q", nil)
	c.Declare("local", nil)
	c.Fill("q", bodies[:30]...)
	members[0].API().Put(client.Path("policies", "/", "ha"), client.Object{"pattern": "^q$", "definition": client.Object{"ha-mode": "all", "ha-sync-mode": syncMode}})
	awaitCopies(t, members[0], synchronised)
	c.Fill("q", bodies[30:]...)
	awaitCopies(t, members[0], synchronised)
	stopAll(members)
	return members, bodies
}

func TestEveryReplicaVerifiesAndExportsButTakesNoImport(t *testing.T) {
	bodies := numbered(20, 0)
	members := stoppedQuorumQueue(t, bodies)
	var export string
	for _, m := range members {
		w := tool{t: t, dir: m.DataDir()}
		w.run(0, "verify").says(`queue "q" in vhost "/": replicated on "a" "b" "c"; term`, "20 messages: all sound")
		info := decoded[[]repair.QueueInfo](w.run(0, "inspect", "--queue", "q", "--json"))[0]
		if r := info.Replication; r == nil || r.Term == 0 || r.Index < 20 || r.Unfetched > 0 {
			t.Fatalf("%s: %+v", m.Name, r)
		}
		own := w.run(0, "export").stdout
		if export != "" && own != export {
			t.Errorf("%s exports\n%s\nand another\n%s", m.Name, own, export)
		}
		export, w.input = own, own
		before := files(t, filepath.Join(w.dir, "queues"))
		if w.run(2, "import").says("it is replicated"); !maps.Equal(before, files(t, filepath.Join(w.dir, "queues"))) {
			t.Error("a refused import changed the log")
		}
	}
	alone := node.Start(t, node.Options{})
	alone.Stop()
	tool{t: t, dir: alone.DataDir(), input: export}.run(0, "import")
	alone.Restart()
	client.Dial(t, alone.URL()).Holds("q", bodies...)
}

func TestMessagesThatAMirrorHasNotFetchedAreNotLost(t *testing.T) {
	members, bodies := stoppedMirrors(t, "manual", 1)
	w := tool{t: t, dir: members[1].DataDir()}
	for _, command := range []string{"verify", "repair", "rebuild-index"} {
		w.run(0, command).says("30 messages not fetched yet", "10 messages: all sound")
	}
	w.run(0, "inspect").says("30 messages not fetched yet")
	w.run(1, "export").says("exported 10 messages", "left out 30 messages that this replica has not fetched")
	startAll(members)
	awaitCopies(t, members[0], 1)
	members[0].API().Expect(204, "POST", client.Path("queues", "/", "q", "actions"), client.Object{"action": "sync"})
	drainFrom(t, members[1], bodies)
}

func TestFetchedFilesAreInspectedIndexedAndExported(t *testing.T) {
	members, bodies := stoppedMirrors(t, "automatic", 3)
	w := tool{t: t, dir: members[1].DataDir()}
	w.run(0, "inspect", "--queue", "q").says("fetched file")
	segments := decoded[[]repair.QueueInfo](w.run(0, "inspect", "--queue", "q", "--json"))[0].Segments
	if !segments[0].Fetched || segments[len(segments)-1].Fetched {
		t.Fatalf("the segments are %+v", segments)
	}
	indexOf := func(s repair.SegmentInfo) string {
		return filepath.Join(w.dir, strings.TrimSuffix(s.File, ".seg")+".idx")
	}
	must(t, os.WriteFile(indexOf(segments[0]), []byte("no index"), 0o600))
	w.run(1, "verify").says("does not match its segment")
	w.run(0, "repair").says("rebuilt")
	w.run(0, "verify")
	for _, s := range segments {
		must(t, os.RemoveAll(indexOf(s)))
	}
	w.run(0, "rebuild-index").says("40 messages: all sound")
	for _, s := range segments {
		_, err := os.Stat(indexOf(s))
		must(t, err)
	}
	w.run(0, "verify")
	w.run(0, "export").says("exported 40 messages")
	startAll(members)
	drainFrom(t, members[1], bodies)
}

func TestRepairLeavesADamagedReplicaToItsPeers(t *testing.T) {
	bodies := numbered(20, 0)
	members := stoppedQuorumQueue(t, bodies)
	w := tool{t: t, dir: members[1].DataDir()}
	spoil(t, w.dir, bodies[7])
	before := files(t, w.dir)
	for _, command := range []string{"verify", "repair"} {
		w.run(1, command).says("1 message missing from this copy", "0 messages lost", "heals from its peers", "warren queues recover")
	}
	if !maps.Equal(before, files(t, w.dir)) {
		t.Error("repair changed the replica")
	}
	w.run(1, "rebuild-index").says("heals from its peers")
	startAll(members)
	drainFrom(t, members[1], bodies)
}

func TestDamagedVotesAreFoundAndTheReplicaJoinsAnew(t *testing.T) {
	bodies := numbered(5, 0)
	members := stoppedQuorumQueue(t, bodies)
	w := tool{t: t, dir: members[1].DataDir()}
	for path, content := range files(t, filepath.Join(w.dir, "replicas")) {
		overwrite(t, path, 0, make([]byte, len(content)))
	}
	w.run(1, "verify").says("replicas: ", "joins its group anew")
	startAll(members)
	drainFrom(t, members[1], bodies)
}

func TestAReplicaTakenOutOfItsClusterIsRepairedAsALocalQueue(t *testing.T) {
	bodies := numbered(5, 0)
	dir := t.TempDir()
	must(t, os.Rename(filepath.Join(stoppedQuorumQueue(t, bodies)[1].DataDir(), "queues"), filepath.Join(dir, "queues")))
	w := tool{t: t, dir: dir, input: `{"version":1,"vhost":"/","queue":"q","body":"bmV3"}`}
	spoil(t, dir, bodies[2])
	w.run(1, "repair").says("1 message lost", "dropped from the queue")
	w.run(0, "import")
	w.run(0, "verify").says("5 messages: all sound")
	login := "ops:" + strings.TrimSpace(w.run(0, "add-admin", "ops").stdout)
	url := strings.Replace(node.Start(t, node.Options{DataDir: dir}).URL(), "guest:guest", login, 1)
	client.Dial(t, url).Holds("q", append(slices.Delete(bodies, 2, 3), "new")...)
}
