package conformance

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// parallelTests exceeds the core count because the tests mostly wait.
const parallelTests = "12"

// target is the broker under test, found or started by the first test to ask.
var target struct {
	once     sync.Once
	urls     []string
	httpURL  string
	isWarren bool
	found    bool
	turn     atomic.Uint32

	process *node.Process
	dir     string
}

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", parallelTests) // The command line is parsed later, and wins.
	code := node.Main(m)
	if target.process != nil {
		if err := target.process.Kill(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	if replicating() {
		fmt.Println(replicatedReport, replicatedCount.Load())
	}
	_ = os.RemoveAll(target.dir)
	os.Exit(code)
}

func needBroker(t testing.TB) {
	t.Helper()
	target.once.Do(func() {
		if urls := os.Getenv("WARREN_TEST_URL"); urls != "" {
			target.urls, target.httpURL = strings.Split(urls, ","), os.Getenv("WARREN_TEST_HTTP_URL")
		} else {
			startWarren(t)
		}
		target.isWarren = client.Dial(t, target.urls[0]).Conn.Properties["product"] != "RabbitMQ"
		target.found = true
	})
	if !target.found {
		t.Fatal("no broker: the first test to fail says why")
	}
}

func startWarren(t testing.TB) {
	var err error
	if target.dir, err = os.MkdirTemp("", "warren-conformance-"); err != nil {
		t.Fatal(err)
	}
	if target.process, err = node.Launch(node.Binary(t), target.dir, node.Options{}); err != nil {
		t.Fatal(err)
	}
	target.urls, target.httpURL = []string{target.process.URL()}, target.process.HTTPURL()
}

// nextURI returns the address for a new connection.
func nextURI(t testing.TB) amqp.URI {
	t.Helper()
	needBroker(t)
	uri, err := amqp.ParseURI(target.urls[int(target.turn.Add(1))%len(target.urls)])
	if err != nil {
		t.Fatal(err)
	}
	return uri
}
