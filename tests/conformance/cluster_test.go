package conformance

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/warrenmq/warren/tests/internal/node"
)

func TestSuiteOnThreeNodes(t *testing.T) {
	members := startCluster(t, "")
	runSuite(t, members[0].HTTPURL(), members[0].URL(), members[1].URL(), members[2].URL())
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

// runSuite runs this package's other tests in a process of their own.
func runSuite(t *testing.T, httpURL string, urls ...string) {
	t.Helper()
	suite := exec.CommandContext(t.Context(), os.Args[0], "-test.timeout=5m")
	suite.Env = append(os.Environ(), "WARREN_TEST_URL="+strings.Join(urls, ","), "WARREN_TEST_HTTP_URL="+httpURL)
	if output, err := suite.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
