//go:build external

package conformance

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/warrenmq/warren/tests/internal/node"
)

func TestSuiteOnThreeNodes(t *testing.T) {
	members := startCluster(t, "")
	runSuite(t, members[0].HTTPURL(), members[0].URL(), members[1].URL(), members[2].URL())
}

func TestSuiteOnFollowersOfReplicatedQueues(t *testing.T) {
	members := startCluster(t, "")
	leader := members[0]
	mirrorEverything(leader.API(), "/")
	t.Setenv(leaderVariable, leader.Name+"="+leader.URL())
	output := runSuite(t, members[1].HTTPURL(), members[1].URL(), members[2].URL())

	const fewest = 200
	_, report, _ := strings.Cut(output, replicatedReport)
	if count, _ := strconv.Atoi(strings.TrimSpace(report)); count < fewest {
		t.Errorf("%d queues were seen to be replicated, want at least %d:\n%s", count, fewest, output)
	}
}

func startCluster(t *testing.T, config string) []*node.Member {
	t.Helper()
	if os.Getenv("WARREN_TEST_URL") != "" {
		t.Skip("the suite is aimed at a running broker")
	}
	members := node.NewMembers(t, "a", "b", "c")
	for _, m := range members {
		m.Options.Config = config
	}
	node.Form(members...)
	return members
}

// runSuite runs this package's other tests in a process of their own, and returns its output.
func runSuite(t *testing.T, httpURL string, urls ...string) string {
	t.Helper()
	suite := exec.CommandContext(t.Context(), os.Args[0], "-test.timeout=5m")
	suite.Env = append(os.Environ(), "WARREN_TEST_URL="+strings.Join(urls, ","), "WARREN_TEST_HTTP_URL="+httpURL)
	output, err := suite.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return string(output)
}
