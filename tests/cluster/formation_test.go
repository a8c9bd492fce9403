package cluster

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func foundings(members ...*node.Member) (count int) {
	for _, m := range members {
		count += strings.Count(m.Log(), "founding a cluster")
	}
	return count
}

func TestSimultaneousFirstBootGivesOneCluster(t *testing.T) {
	t.Parallel()
	for round := range firstBoots {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			a, b, c := three(t)
			client.Equal(t, "clusters founded", foundings(a, b, c), 1)
			stock(a, "q", "m")
			c.Dial().Holds("q", "m")
		})
	}
}

func TestNodesStartOneByOneUnderDNSNames(t *testing.T) {
	t.Parallel()
	members := node.NewMembers(t, "a", "b", "c")
	for _, m := range members {
		m.Advertise = strings.Replace(m.Listen, "127.0.0.1", "localhost", 1)
	}
	for _, m := range []*node.Member{members[2], members[0]} {
		m.Join(members...).Begin()
		awaitLog(t, m, "waiting to form or join a cluster")
	}
	members[1].Join(members...).Begin()
	node.AwaitCluster(members...)
	client.Equal(t, "clusters founded", foundings(members...), 1)
	client.Equal(t, "address", seenBy(members[0], "b").Address, members[1].Advertise)
}

func TestNodesJoinWhileTheClusterServes(t *testing.T) {
	t.Parallel()
	members := node.NewMembers(t, "a", "b", "c")
	a := members[0]
	a.Options.Config = "cluster_partition_handling = pause_minority\n"
	node.Form(a)
	busy, declared := a.Dial(), 0
	for _, joiner := range members[1:] {
		joiner.Join(a).Begin()
		client.Eventually(t, joiner.Name+" to vote", func() bool {
			declared++
			busy.Declare(fmt.Sprint("q", declared), nil)
			busy.Fill(fmt.Sprint("q", declared), "m")
			return seenBy(a, joiner.Name).Votes
		})
	}
	node.AwaitCluster(members...)
	late := members[2].Dial()
	for i := range declared {
		late.Holds(fmt.Sprint("q", i+1), "m")
	}
}

func TestJoinerThatNoNodeCanReachDoesNotStopTheCluster(t *testing.T) {
	t.Parallel()
	a, b := node.NewMember(t, "a"), node.NewMember(t, "b")
	network := node.NewNetwork(t, a, b)
	node.Form(a)
	network.Isolate(a, node.Reset)
	b.Options.Flags = []string{"--join", a.Listen} // It is admitted, and then never gets a link.
	b.Join().Begin()
	awaitLog(t, b, "joined a cluster")
	b.Kill()
	stock(a, "q", "m")
	a.API().Succeed("POST", nodePath("b", "forget"), nil)
}

func TestSingleNodeWithDataGrowsIntoACluster(t *testing.T) {
	t.Parallel()
	members := node.NewMembers(t, "a", "b", "c")
	old := members[1]
	old.Restart()
	stock(old, "q", "one", "two")
	old.Dial().Bind("q", "amq.direct", "key")
	old.API().Put("/api/vhosts/kept", nil)
	old.Stop()

	node.Form(members...)
	members[0].API().Get("/api/vhosts/kept")
	members[0].Dial().Send("amq.direct", "key", client.Text("three"))
	members[2].Dial().Holds("q", "one", "two", "three")
}

func TestJoinRefusals(t *testing.T) {
	t.Parallel()
	a := node.NewMember(t, "a")
	node.Form(a)

	withData := node.NewMember(t, "b")
	withData.Restart()
	stock(withData, "own", "m")
	withData.Stop()
	failsToBoot(t, withData.Join(a), "holds queues or definitions of its own")
	withData.Options.Flags = nil
	withData.Restart()
	withData.Dial().Holds("own", "m")

	failsToBoot(t, node.NewMember(t, "a").Join(a), "the cluster has a node named")
	client.Equal(t, "members", len(a.Status().Members), 1)
}

func TestWrongCookieIsReportedOnBothSides(t *testing.T) {
	t.Parallel()
	a, b := node.NewMember(t, "a"), node.NewMember(t, "b")
	node.Form(a)
	b.SetCookies("another-cookie-that-is-long-enough")
	b.Join(a).Begin()
	awaitLog(t, a, "wrong cookie")
	awaitLog(t, b, "wrong cookie")
	client.Equal(t, "members", len(a.Status().Members), 1)
}

func TestWeakCookieIsRefused(t *testing.T) {
	t.Parallel()
	a := node.NewMember(t, "a").Join()
	a.SetCookies("short")
	failsToBoot(t, a, "at least 20 characters")
	if a.SetCookies(node.Cookie); runtime.GOOS != "windows" {
		if err := os.Chmod(a.CookieFile, 0o644); err != nil {
			t.Fatal(err)
		}
		failsToBoot(t, a, "chmod 600")
	}
}

func TestCookieRotatesOneNodeAtATime(t *testing.T) {
	a, b, c := three(t)
	const next = "the-next-cookie-of-the-test-cluster"
	stock(a, "q", "m")
	for _, cookies := range [][]string{{node.Cookie, next}, {next, node.Cookie}, {next}} {
		for _, m := range []*node.Member{a, b, c} {
			m.SetCookies(cookies...)
			m.Restart()
			node.AwaitCluster(a, b, c)
		}
	}
	c.Dial().Holds("q", "m")
}
