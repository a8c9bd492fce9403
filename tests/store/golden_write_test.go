package store

import (
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/segment"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

var writeGolden = flag.Bool("write-golden", false, "write the present format's golden data directories")

func TestWriteGolden(t *testing.T) {
	if !*writeGolden {
		t.Skip("needs -write-golden")
	}
	for name, write := range map[string]func(*testing.T) string{"clean": writeClean, "killed": writeKilled, "policies": writePolicies} {
		target := goldenDir(segment.FormatVersion, name)
		if _, err := os.Stat(target); err == nil {
			continue // Golden directories never change.
		}
		dir := write(t)
		must(t, errors.Join(os.RemoveAll(filepath.Join(dir, "pool")), os.CopyFS(target, os.DirFS(dir))))
	}
}

func writeClean(t *testing.T) string {
	n := node.Start(t, node.Options{Config: "segment_size = 64KiB\ncompress_after = 4s"})
	api := client.API{T: t, URL: n.HTTPURL()}
	api.Put("/api/vhosts/shop", nil)
	api.Put("/api/users/ada", client.Object{"password": "lovelace", "tags": "monitoring"})
	api.Put("/api/permissions/shop/ada", client.Object{"configure": ".*", "write": ".*", "read": ".*"})
	api.Put("/api/policies/shop/dead", client.Object{"pattern": "^orders$", "definition": client.Object{"dead-letter-exchange": "", "dead-letter-routing-key": "ranked"}})
	c := client.Dial(t, "amqp://ada:lovelace@"+n.Address("amqp")+"/shop")

	c.Declare("archive", nil)
	c.Fill("archive", strings.Repeat("a", 20_000), strings.Repeat("b", 20_000), strings.Repeat("c", 20_000), strings.Repeat("large ", 50_000))
	c.Must(c.Take("archive").Ack(false))
	client.Eventually(t, "compression", func() bool {
		size := 0
		for _, content := range files(t, filepath.Join(n.DataDir(), "queues")) {
			size += len(content)
		}
		return size < 10_000
	})

	c.Declare("ranked", amqp.Table{"x-max-priority": 9})
	for priority, body := range []string{"low", "middle", "high"} {
		c.Send("", "ranked", amqp.Publishing{Priority: uint8(priority), Body: []byte(body)})
	}
	c.Declare("orders", amqp.Table{"x-queue-type": "quorum"})
	c.Must(c.ExchangeDeclare("events", "topic", true, false, false, false, nil))
	c.Bind("orders", "events", "order.*")
	c.Fill("orders", "rejected", "returned")
	c.Must(c.Take("orders").Reject(false))
	c.Must(c.Take("orders").Reject(true))
	c.Send("events", "order.paid", amqp.Publishing{ContentType: "text/plain", MessageId: "m-3", Headers: amqp.Table{"region": "north"}, Body: []byte("waiting")})
	c.AwaitReady("ranked", 4)
	c.Must(c.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "direct"}))
	c.Send("later", "nowhere", amqp.Publishing{Headers: amqp.Table{"x-delay": int64(4_000_000_000)}, Body: []byte("not yet")})
	n.Stop()
	return n.DataDir()
}

func writeKilled(t *testing.T) string {
	n := node.Start(t, node.Options{})
	c := client.Dial(t, n.URL())
	for i := range 12 {
		c.Declare(fmt.Sprint("q", i), nil)
		c.Bind(fmt.Sprint("q", i), "amq.fanout", "")
	}
	c.Send("amq.fanout", "", client.Text("early"))
	c.Send("amq.fanout", "", client.Text("late"))
	n.Kill()
	if dropJournaled(t, n.DataDir()) == 0 {
		t.Fatal("the journal was not used: try again")
	}
	for path, content := range files(t, filepath.Join(n.DataDir(), "queues")) {
		if at := strings.Index(content, "late"); at >= 0 {
			overwrite(t, path, int64(len(content)), []byte(content[:40])) // A record that was being written.
			return n.DataDir()
		}
	}
	t.Fatal("there is no segment to tear: try again")
	return ""
}

// dropJournaled cuts the last message from all but one of the segments whose
// journal has it, as a power cut may, and returns how many those were.
func dropJournaled(t *testing.T, dir string) (cut int) {
	spared := false
	for path, content := range files(t, filepath.Join(dir, "journal")) {
		name, _ := segment.ParseName(filepath.Base(path))
		for r, err := range segment.Scan(strings.NewReader(content), name.Seed, 0) {
			if must(t, err); r.Kind != segment.KindJournal || !strings.HasSuffix(string(r.Payload), "late") {
				continue
			} else if !spared {
				spared = true
				continue
			}
			target := segment.Name{Number: binary.LittleEndian.Uint64(r.Payload[16:]), Seed: binary.LittleEndian.Uint64(r.Payload[24:])}
			must(t, os.Truncate(filepath.Join(dir, "queues", fmt.Sprintf("%x", r.Payload[:16]), target.String()), int64(binary.LittleEndian.Uint64(r.Payload[32:]))))
			cut++
		}
	}
	return cut
}

// writePolicies has policies with keys of both queue types, and messages under a policy's time to live.
func writePolicies(t *testing.T) string {
	n := node.Start(t, node.Options{})
	api, c := client.API{T: t, URL: n.HTTPURL()}, client.Dial(t, n.URL())
	policy := func(name, pattern string, priority int, definition client.Object) {
		api.Put(client.Path("policies", "/", name), client.Object{"pattern": pattern, "priority": priority, "apply-to": "queues", "definition": definition})
	}
	policy("both", "^both", 1, client.Object{"ha-mode": "all", "dead-letter-strategy": "at-least-once", "dead-letter-exchange": "", "dead-letter-routing-key": "dead"})
	policy("limit", "^(limited|shielded)", 1, client.Object{"delivery-limit": 0})
	policy("short", "^shielded", 0, client.Object{"max-length": 0})
	policy("century", "^timed", 0, client.Object{"message-ttl": 3_000_000_000_000})
	c.Declare("dead", nil)
	c.Declare("both.quorum", amqp.Table{"x-queue-type": "quorum"})
	c.Fill("both.quorum", "both.quorum")
	for _, name := range []string{"both.classic", "limited", "shielded", "timed", "untimed"} {
		c.Declare(name, nil)
		c.Fill(name, name)
	}
	n.Stop()
	return n.DataDir()
}
