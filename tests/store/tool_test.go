package store

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

type finding struct {
	Problem, VHost, Queue, First, Last, Action string
	Count                                      int
}

type report struct {
	Sound                  bool
	Queues, Messages, Lost int
	Findings               []finding
}

func stocked(t *testing.T) (*node.Node, tool) {
	t.Parallel()
	n := node.Start(t, node.Options{})
	c := client.Dial(t, n.URL())
	c.Declare("orders", nil)
	c.Fill("orders", "first order", "second order", "third order")
	return n, tool{t: t, dir: n.DataDir()}
}

func TestVerifyAndRepair(t *testing.T) {
	n, w := stocked(t)
	n.Stop()
	w.run(0, "verify").says("1 queue, 3 segments", "3 messages: all sound")
	client.Equal(t, "report", decoded[report](w.run(0, "verify", "--json")), report{true, 1, 3, 0, []finding{}})

	spoil(t, w.dir, "second order")
	before := files(t, w.dir)
	w.run(1, "verify").says(`queue "orders" in vhost "/": 1 message lost, from 0:1 to 0:1`, "damaged bytes at offset", "2 findings")
	w.run(1, "repair", "--dry-run").says("would move them to the quarantine", "nothing was changed")
	w.run(1, "inspect").says("damaged")
	w.run(1, "inspect", "--queue", "orders", "--segment", "1").says("gap")
	w.run(1, "export").says("exported 2 messages", "left out 1 damaged message")
	client.Equal(t, "files", files(t, w.dir), before)

	w.run(1, "rebuild-index").says("needs warren store repair")
	client.Equal(t, "report", decoded[report](w.run(1, "repair", "--json")), report{false, 1, 2, 1, []finding{
		{"damaged-bytes", "/", "orders", "", "", "moved to the quarantine", 0},
		{"lost-messages", "/", "orders", "0:1", "0:1", "dropped from the queue", 1},
	}})
	w.run(0, "repair").says("2 messages: all sound")
	n.Restart()
	client.Dial(t, n.URL()).Holds("orders", "first order", "third order")
}

func TestARepairThatLosesNothingSucceeds(t *testing.T) {
	n, w := stocked(t)
	n.Stop()
	indexes, err := filepath.Glob(filepath.Join(w.dir, "queues", "*", "*.idx"))
	must(t, err)
	overwrite(t, indexes[0], 0, []byte("?"))
	w.run(1, "verify").says("does not match its segment")
	w.run(0, "rebuild-index").says("all sound")
	must(t, os.RemoveAll(filepath.Join(w.dir, "metadata")))
	w.run(2, "add-admin", "ops").says("run warren store repair first")
	w.run(0, "repair").says("metadata: it is missing", "declared again", "add-admin")
	password := strings.TrimSpace(w.run(0, "add-admin", "ops").stdout)
	w.run(2, "add-admin", "ops").says("choose another name")
	n.Restart()
	if _, err = amqp.Dial(n.URL()); !errors.Is(err, amqp.ErrCredentials) {
		t.Fatalf("the default user logs in with %v", err)
	}
	client.Dial(t, strings.Replace(n.URL(), "guest:guest", "ops:"+password, 1)).Holds("orders", "first order", "second order", "third order")
}

func TestInspect(t *testing.T) {
	n, w := stocked(t)
	n.Stop()
	w.run(0, "inspect").says("VHOST QUEUE MESSAGES", `"/" "orders" 3`)
	w.run(0, "inspect", "--queue", "orders").says("SEGMENT MESSAGES LIVE DEAD FILE NOTES 1 3")
	w.run(0, "inspect", "--queue", "orders", "--segment", "1").says("header", "checkpoint", "messages 0:2", "seal")
	type summary struct {
		Queue    string
		Messages int
		Sealed   bool
	}
	client.Equal(t, "queues", decoded[[]summary](w.run(0, "inspect", "--json")), []summary{{"orders", 3, true}})
	_, at := locate(t, w.dir, "second order")
	one := []string{"inspect", "--queue", "orders", "--segment", "1", "--offset", strconv.FormatInt(at, 10)}
	w.run(0, one...).says(`0:1 exchange "", key "orders", 12 bytes: "second order"`)
	record := decoded[struct{ Messages []struct{ Body []byte } }](w.run(0, append(one, "--json")...))
	client.Equal(t, "body", string(record.Messages[0].Body), "second order")
}

func TestExportAndImport(t *testing.T) {
	n, w := stocked(t)
	n.Kill()
	path := filepath.Join(t.TempDir(), "orders.jsonl")
	w.run(0, "export", path).says("exported 3 messages of 1 queue")
	w.run(2, "export", path).says("exists")
	piped := w.run(0, "export")
	client.Equal(t, "standard error", piped.stderr, "exported 3 messages of 1 queue\n")
	lines := piped.stdout

	other := tool{t, filepath.Join(t.TempDir(), "new"), lines + "{oops\n"}
	other.run(2, "import").says("line 4: ")
	if _, err := os.Stat(other.dir); err == nil {
		t.Error("a refused import made a directory")
	}
	client.Equal(t, "counts", decoded[report](other.run(0, "import", "--json", path)), report{Queues: 1, Messages: 3})
	client.Equal(t, "export", other.run(0, "export").stdout, lines)
	other.input = lines
	other.run(0, "import").says("imported 3 messages of 1 queue")
	client.Dial(t, node.Start(t, node.Options{DataDir: other.dir}).URL()).
		Holds("orders", "first order", "second order", "third order", "first order", "second order", "third order")
}

func TestWritingCommandsRefuseARunningBroker(t *testing.T) {
	n, w := stocked(t)
	w.input = `{"version":1,"vhost":"/","queue":"orders","body":""}`
	for _, command := range []string{"repair", "rebuild-index", "import"} {
		w.run(2, command).says("stop the broker first")
	}
	client.Dial(t, n.URL()).Holds("orders", "first order", "second order", "third order")
}

func TestMistakesAreNamed(t *testing.T) {
	n, w := stocked(t)
	n.Stop()
	w.run(2, "verify", "--queue", "order").says(`no durable queue "order"`)
	w.run(2, "verify", "--vhost", "shop").says(`no vhost "shop"`)
	w.run(2, "verify", "--fast").says("--fast")
	w.run(2, "verify", "elsewhere").says("--data-dir")
	w.run(2, "verfy").says("unknown command")
	w.run(2, "inspect", "--offset", "0").says("needs --segment")
	w.run(2, "inspect", "--segment", "1").says("--queue")
	w.run(2, "inspect", "--queue", "orders", "--segment", "9").says("no segment 9")
	w.run(2, "inspect", "--queue", "orders", "--segment", "1", "--offset", "99999").says("ends before")
	empty := t.TempDir()
	for _, command := range []string{"verify", "repair", "rebuild-index", "inspect", "export"} {
		tool{t: t, dir: empty}.run(2, command).says("not a Warren data directory")
		tool{t: t, dir: filepath.Join(empty, "absent")}.run(2, command).says("no data directory")
	}
	client.Equal(t, "files", files(t, empty), map[string]string{})
}

func TestHistoryAndStreamsAreExportedAndImported(t *testing.T) {
	t.Parallel()
	n := node.Start(t, node.Options{})
	c, api := client.Dial(t, n.URL()), client.API{T: t, URL: n.HTTPURL()}
	c.Declare("keeping", amqp.Table{"x-keep-acked": "1Y"})
	c.Fill("keeping", "acked")
	c.Holds("keeping", "acked")
	c.Fill("keeping", "live")
	c.Declare("stream", amqp.Table{"x-queue-type": "stream"})
	api.Succeed("POST", "/api/streams/%2F/stream/start", client.Object{"offset": 7})
	c.Fill("stream", "seventh", "eighth")
	c.Must(c.Qos(1, 0, false))
	c.Subscribe("stream", "audit", amqp.Table{"x-stream-offset": 8, "x-stream-automatic-offset-tracking": true})
	n.Stop()

	w := tool{t: t, dir: n.DataDir()}
	w.run(0, "verify")
	exported := w.run(0, "export")
	exported.says(`"left_as":"acked"`, `"offset":7,"positions":[{"name":"audit","offset":8}]`, "exported 4 messages")
	other := tool{t, filepath.Join(t.TempDir(), "new"), exported.stdout}
	other.run(0, "import")
	client.Equal(t, "export", other.run(0, "export").stdout, exported.stdout)

	restored := node.Start(t, node.Options{DataDir: other.dir})
	c, api = client.Dial(t, restored.URL()), client.API{T: t, URL: restored.HTTPURL()}
	api.Succeed("POST", "/api/messages/%2F/keeping/replay", client.Object{})
	c.Holds("keeping", "live", "acked")
	c.Must(c.Qos(1, 0, false))
	c.Expect(c.Subscribe("stream", "audit", amqp.Table{"x-stream-automatic-offset-tracking": true}), "eighth")
}
