package store

import (
	"errors"
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

var writeGoldenCluster = flag.Int("write-golden-cluster", 0, "write a cluster's golden directories and its backup, as those of this `format`")

// TestWriteGoldenCluster is run with the release of that format as WARREN_TEST_BINARY.
func TestWriteGoldenCluster(t *testing.T) {
	if *writeGoldenCluster == 0 {
		t.Skip("needs -write-golden-cluster")
	}
	for _, g := range goldenClusters {
		target := goldenDir(*writeGoldenCluster, g.name)
		if _, err := os.Stat(target); err == nil {
			continue // Golden directories never change.
		}
		members := g.members(t)
		node.Form(members...)
		fillGoldenCluster(t, members)
		if g.killed {
			node.KillAll(members...)
		} else {
			runWarren(t, members[0].Node, "backup", "create", goldenDir(*writeGoldenCluster, goldenBackup))
			stopAll(members)
		}
		for _, m := range members {
			must(t, errors.Join(os.RemoveAll(filepath.Join(m.DataDir(), "pool")), os.CopyFS(filepath.Join(target, m.Name), os.DirFS(m.DataDir()))))
		}
	}
}

func fillGoldenCluster(t *testing.T, members []*node.Member) {
	a, b := members[0], members[1]
	api, c := a.API(), a.Dial()
	api.Put("/api/users/ada", client.Object{"password": "lovelace", "tags": "monitoring"})
	api.Put("/api/permissions/%2F/ada", client.Object{"configure": ".*", "write": ".*", "read": ".*"})
	// It has a key that only classic queues take, and one that only quorum queues do.
	api.Put("/api/policies/%2F/both", client.Object{"pattern": "^mirrored$", "definition": client.Object{
		"ha-mode": "all", "ha-sync-mode": "automatic", "dead-letter-strategy": "at-least-once", "dead-letter-exchange": "", "dead-letter-routing-key": "local",
	}})

	b.Dial().Declare("local", nil)
	c.Fill("local", "only on b")

	c.Declare("orders", amqp.Table{"x-queue-type": "quorum"})
	c.Must(c.ExchangeDeclare("events", "topic", true, false, false, false, nil))
	c.Bind("orders", "events", "order.*")
	c.Fill("orders", "acked", "returned")
	c.Must(c.Take("orders").Ack(false))
	c.Must(c.Take("orders").Reject(true))
	c.Send("events", "order.paid", amqp.Publishing{MessageId: "m-3", Headers: amqp.Table{"region": "north"}, Body: []byte("waiting \xff")})

	c.Declare("mirrored", nil)
	c.Fill("mirrored", "first", "second")

	c.Declare("manual", nil)
	c.Fill("manual", "before the mirrors")
	api.Put("/api/policies/%2F/manual", client.Object{"pattern": "^manual$", "definition": client.Object{"ha-mode": "all"}})
	awaitReplicas(t, a, 1, "replicas", "/", "manual")
	c.Fill("manual", "after them")

	c.Must(c.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "direct"}))
	c.Send("later", "nowhere", amqp.Publishing{Headers: amqp.Table{"x-delay": int64(4_000_000_000)}, Body: []byte("not yet")})
	awaitGoldenReplicas(t, a)
	api.Expect(http.StatusOK, http.MethodGet, storageCheck, nil)
}
