package cluster

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

const removed = "has been removed from its cluster"

func leaves(t *testing.T, m, through *node.Member, query string) {
	t.Helper()
	through.API().Succeed("DELETE", nodePath(m.Name)+query, nil)
	log, _ := m.AwaitExit()
	contains(t, log, removed)
}

func TestNodesLeaveDownToTheLast(t *testing.T) {
	members := byRole(three(t))
	leader, follower := members[0], members[2]
	stock(follower, "q", "m")
	isRefused(t, leader, "DELETE", nodePath(follower.Name), nil, "has durable queues (1)")
	leaves(t, follower, members[1], "?force=true")
	node.AwaitCluster(members[:2]...)
	client.Equal(t, "its queue is listed", isListed(leader, "q"), false)
	failsToBoot(t, follower, removed)

	members = byRole(members[:2]...)
	last := members[1]
	leaves(t, members[0], last, "")
	node.AwaitCluster(last)
	stock(last, "q", "m")
	isRefused(t, last, "DELETE", nodePath(last.Name)+"?force=true", nil, "last disc node")
	isRefused(t, last, "PUT", nodePath(last.Name, "type"), client.Object{"type": "ram"}, "last disc node")
}

func TestNodeRemovesItself(t *testing.T) {
	t.Parallel()
	for role, at := range map[string]int{"leader": 0, "follower": 1} {
		t.Run(role, func(t *testing.T) {
			for members := byRole(three(t)); len(members) > 1; members = byRole(members...) {
				leaves(t, members[at], members[at], "")
				members = slices.Delete(members, at, at+1)
				node.AwaitCluster(members...)
				members[0].API().Put(fmt.Sprint("/api/vhosts/", len(members)), nil)
			}
		})
	}
}

func TestDeadNodeIsForgotten(t *testing.T) {
	a, b, c := three(t)
	stock(c, "q", "m")
	isRefused(t, a, "POST", nodePath("c", "forget"), nil, "is running")
	c.Kill()
	node.AwaitCluster(a, b)
	a.API().Succeed("POST", nodePath("c", "forget"), nil)
	client.Equal(t, "members", len(b.Status().Members), 2)
	stock(b, "q", "anew")

	c.Begin()
	log, _ := c.AwaitExit()
	contains(t, log, removed)
	successor := node.NewMember(t, "c").Join(a)
	successor.Begin()
	node.AwaitCluster(a, b, successor)
	successor.Dial().Holds("q", "anew")
}

// stores reports whether any file of a node's has the text.
func stores(m *node.Member, text string) (found bool) {
	_ = filepath.WalkDir(m.DataDir(), func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path) // A directory, or a file that has just gone, has nothing.
		found = found || bytes.Contains(content, []byte(text))
		return nil
	})
	return found
}

const markedUser = "a-user-to-look-for-on-disk"

func TestRAMNodeRestartsWithItsQueues(t *testing.T) {
	t.Parallel()
	members := node.NewMembers(t, "a", "b", "ram")
	a, ram := members[0], members[2]
	ram.Options.Flags = []string{"--node-type", "ram"}
	node.Form(members...)
	a.API().Put("/api/users/"+markedUser, client.Object{"password": "p", "tags": ""})
	stock(ram, "q", "one")
	ram.Kill()
	stock(a, "meanwhile", "m")
	ram.Restart()
	ram.Dial().Fill("q", "two")
	ram.Stop()
	client.Equal(t, "the RAM node stores a user", stores(ram, markedUser), false)
	client.Equal(t, "a disc node stores a user", stores(a, markedUser), true)

	ram.Restart()
	node.AwaitCluster(members...)
	ram.API().Get("/api/users/" + markedUser)
	ram.Dial().Holds("meanwhile", "m")
	a.Dial().Holds("q", "one", "two")
}

func TestTypeChangesBothWays(t *testing.T) {
	members := byRole(three(t))
	changing, other := members[0], members[1]
	other.API().Put("/api/users/"+markedUser, client.Object{"password": "p", "tags": ""})
	stock(changing, "q", "m")
	for _, kind := range []string{"ram", "disc"} {
		other.API().Succeed("PUT", nodePath(changing.Name, "type"), client.Object{"type": kind})
		node.AwaitCluster(members...)
		changing.Kill()
		client.Equal(t, "a "+kind+" node stores a user", stores(changing, markedUser), kind == "disc")
		changing.Restart()
		node.AwaitCluster(members...)
		client.Equal(t, "type", seenBy(other, changing.Name).Type, kind)
	}
	other.Kill()
	node.AwaitCluster(changing, members[2])
	members[2].Dial().Holds("q", "m")
}

func TestWholeClusterRestartsInAnyOrder(t *testing.T) {
	a, b, c := three(t)
	for round, order := range [][]*node.Member{{a, b, c}, {c, b, a}, {b, c, a}} {
		for _, m := range order {
			stock(m, fmt.Sprint(m.Name, round), "m")
		}
		for _, m := range []*node.Member{a, b, c} {
			m.Kill()
		}
		for _, m := range order {
			m.Restart() // Each is ready without the ones after it.
		}
		node.AwaitCluster(a, b, c)
		for _, m := range order {
			a.Dial().Holds(fmt.Sprint(m.Name, round), "m")
		}
	}
}

func TestSurvivorRecoversAndFoundsANewCluster(t *testing.T) {
	a, b, c := three(t)
	stock(a, "own", "m")
	stock(b, "lost", "m")
	c.API().Put("/api/vhosts/kept", nil)
	a.Kill()
	b.Kill()
	c.Kill()
	if output, err := exec.Command(node.Binary(t), "cluster", "recover", "--yes", "--data-dir", a.DataDir()).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	a.Options.Flags = nil
	d := node.NewMember(t, "d")
	node.Form(a, d)
	d.API().Get("/api/vhosts/kept")
	d.Dial().Holds("own", "m")
	stock(d, "lost", "anew")

	b.Restart()
	awaitLog(t, b, "belongs to another cluster")
	client.Equal(t, "members", len(a.Status().Members), 2)
}

func queueDirectories(m *node.Member) int {
	directories, _ := os.ReadDir(filepath.Join(m.DataDir(), "queues")) // There is none before the first queue.
	return len(directories)
}

func TestQueueDeletedWhileItsNodeIsDownLosesItsFiles(t *testing.T) {
	a, b, c := three(t)
	a.API().Put("/api/vhosts/doomed", nil)
	a.API().Put("/api/permissions/doomed/guest", client.Object{"configure": ".*", "write": ".*", "read": ".*"})
	doomed := client.Dial(t, c.URL()+"doomed")
	doomed.Declare("q", nil)
	doomed.Fill("q", "m")
	stock(c, "kept", "m")
	c.Stop()
	client.Equal(t, "directories", queueDirectories(c), 2)
	node.AwaitCluster(a, b)
	a.API().Delete("/api/vhosts/doomed")
	c.Restart()
	client.Eventually(t, "the files to go", func() bool { return queueDirectories(c) == 1 })
	c.Dial().Holds("kept", "m")
}

func TestNodesThatAllMoveFindEachOtherThroughTheList(t *testing.T) {
	a, b, c := three(t)
	stock(b, "kept", "m")
	for _, m := range []*node.Member{a, b, c} {
		m.Kill()
		m.Listen = node.ReserveAddress(t)
		m.Advertise, m.Options.Flags = m.Listen, nil
	}
	for _, m := range []*node.Member{a, b, c} {
		m.Join(a, b, c).Restart()
	}
	node.AwaitCluster(a, b, c)
	a.Dial().Holds("kept", "m")
}
