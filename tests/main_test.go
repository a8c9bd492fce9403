package tests

import (
	"flag"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // The tests mostly wait. The command line is parsed later, and wins.
	os.Exit(node.Main(m))
}

func start(t *testing.T, options node.Options) (*node.Node, *client.Client) {
	t.Helper()
	t.Parallel()
	n := node.Start(t, options)
	return n, client.Dial(t, n.URL())
}

// interruption ends a broker, and perhaps damages what it leaves.
type interruption struct {
	name     string
	graceful bool
	indexes  bool // Whether the index files survive.
}

var interruptions = []interruption{
	{"stop", true, true}, {"kill", false, true}, {"stop and delete indexes", true, false}, {"kill and delete indexes", false, false},
}

// restart interrupts a broker, starts it again and connects to it.
func (i interruption) restart(t *testing.T, n *node.Node) *client.Client {
	t.Helper()
	if i.graceful {
		n.Stop()
	} else {
		n.Kill()
	}
	if !i.indexes {
		deleteIndexes(t, n)
	}
	n.Restart()
	return client.Dial(t, n.URL())
}

// acrossRestarts runs a test once for each interruption, each on its own broker.
func acrossRestarts(t *testing.T, test func(t *testing.T, c *client.Client, restart func() *client.Client)) {
	t.Parallel()
	for _, how := range interruptions {
		t.Run(how.name, func(t *testing.T) {
			n, c := start(t, node.Options{})
			test(t, c, func() *client.Client { return how.restart(t, n) })
		})
	}
}

// deleteIndexes deletes every index file, and returns how many there were.
func deleteIndexes(t *testing.T, n *node.Node) (count int) {
	t.Helper()
	err := filepath.WalkDir(n.DataDir(), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".idx" {
			return err
		}
		count++
		return os.Remove(path)
	})
	if err != nil {
		t.Fatal(err)
	}
	return count
}

// declareDeadLettering declares a queue whose dead letters go to the queue "dead".
func declareDeadLettering(c *client.Client, queue string, args amqp.Table) {
	c.T.Helper()
	c.Declare("dead", nil)
	all := amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
	maps.Copy(all, args)
	c.Declare(queue, all)
}
