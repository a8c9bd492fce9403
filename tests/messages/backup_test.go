package messages

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/backup"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func (s *site) restore(status int, raw []byte) string {
	s.t.Helper()
	response, err := http.Post(s.api.URL+"/api/backup", "application/octet-stream", bytes.NewReader(raw))
	s.Must(err)
	body, err := io.ReadAll(response.Body)
	s.Must(errors.Join(err, response.Body.Close()))
	client.Equal(s.t, "status of a restore, "+string(body), response.StatusCode, status)
	return string(body)
}

func TestABackupRestoresElsewhere(t *testing.T) {
	everywhere(t, func(s *site) {
		large := strings.Repeat("large", 200_000)
		s.queue("q", amqp.Table{"x-max-priority": 2}, "held", large)
		s.Send("", "q", amqp.Publishing{Body: []byte("urgent"), Priority: 2, Headers: amqp.Table{"n": int16(7)}})
		s.queue("empty", nil)
		s.delayingExchange("q")
		s.delay("pending", 3_600_000)
		due := s.page("later?kind=exchange").Messages[0].DueAt
		_, _, err := s.Get("q", false)
		s.Must(err)
		raw := s.api.Expect(http.StatusOK, "GET", "/api/backup", nil)

		other, n := alone(s.t)
		client.Equal(s.t, "summary", other.restore(http.StatusOK, raw), `{"queues":2,"messages":4}`)
		other.restore(http.StatusBadRequest, raw) // It would repeat them.
		n.Kill()
		n.Restart()
		other.Client, other.api.URL = client.Dial(s.t, n.URL()), n.HTTPURL()
		client.Equal(s.t, "due", other.shows("later?kind=exchange", "pending").Messages[0].DueAt, due)
		client.Equal(s.t, "headers", other.Holds("q", "urgent", "held", large)[0].Headers, amqp.Table{"n": int16(7)})
		other.Holds("empty")
	})
}

func TestABackupHasMessagesThatKeepChangingQueues(t *testing.T) {
	everywhere(t, func(s *site) {
		const count = 200
		s.queue("a", nil, numbered(count)...)
		s.queue("z", nil)
		for from, to := range map[string]string{"a": "z", "z": "a"} {
			relay := s.Sibling()
			s.Must(relay.Confirm(false))
			deliveries := relay.Subscribe(from, "", nil)
			go func() {
				for d := range deliveries {
					confirm, err := relay.PublishWithDeferredConfirm("", to, false, false, client.Text(string(d.Body)))
					if err != nil || !confirm.Wait() || d.Ack(false) != nil {
						return
					}
				}
			}()
		}
		other, _ := alone(s.t)
		for range 10 {
			other.restore(http.StatusOK, s.api.Expect(http.StatusOK, "GET", "/api/backup", nil))
			var bodies []string
			for _, name := range []string{"a", "z"} {
				for _, m := range other.page(name + "?count=500").Messages {
					bodies = append(bodies, m.Payload.Payload)
				}
				other.act(name+"/delete", client.Object{"all": true})
			}
			slices.Sort(bodies)
			client.Equal(s.t, "distinct messages", len(slices.Compact(bodies)), count)
		}
	})
}

func TestDamagedBackupsAreRefused(t *testing.T) {
	t.Parallel()
	s, _ := alone(t)
	s.queue("q", nil, numbered(3)...)
	raw := s.api.Expect(http.StatusOK, "GET", "/api/backup", nil)
	want, err := backup.Verify(bytes.NewReader(raw))
	s.Must(err)
	for at := range raw {
		if _, err := backup.Verify(bytes.NewReader(raw[:at])); err == nil {
			t.Fatalf("the first %d of %d bytes pass for a backup", at, len(raw))
		}
		flipped := bytes.Clone(raw)
		flipped[at] ^= 0x10
		// A few bits of the compression's header change nothing.
		if got, err := backup.Verify(bytes.NewReader(flipped)); err == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("a flip at %d gives %+v", at, got)
		}
	}
	other, _ := alone(t)
	other.restore(http.StatusBadRequest, []byte(`{"queues":[]}`))
	other.restore(http.StatusBadRequest, raw[:len(raw)/2])
}

// linked has a broker with a shovel and a federated exchange from another, and returns the other and a backup.
func linked(t *testing.T) (production *site, file string) {
	t.Parallel()
	production, far := alone(t)
	original, near := alone(t)
	original.api.Put("/api/parameters/shovel/%2F/s", client.Object{"value": client.Object{
		"src-uri": far.URL() + "?heartbeat=5&frame_max=8192", "src-queue": "orders", "dest-uri": "amqp://", "dest-queue": "orders",
	}})
	original.api.Put("/api/parameters/federation-upstream/%2F/u", client.Object{"value": client.Object{"uri": far.URL()}})
	original.api.Put("/api/policies/%2F/p", client.Object{"pattern": "^amq.topic$", "definition": client.Object{"federation-upstream": "u"}})
	original.awaitLinks("running running")
	file = filepath.Join(t.TempDir(), "backup")
	original.command("backup", "create", file)
	original.command("backup", "restore", file)
	original.awaitLinks("running running") // A restore does not stop what is running as it is.
	near.Kill()
	production.Fill("orders", "live")
	return production, file
}

func (s *site) command(arguments ...string) string {
	s.t.Helper()
	out, err := exec.Command(node.Binary(s.t), append(arguments, "--url", s.api.URL)...).CombinedOutput()
	if err != nil {
		s.t.Fatal(err, string(out))
	}
	return string(out)
}

// awaitLinks waits for the states of the one shovel and the one federation link.
func (s *site) awaitLinks(want string) {
	s.t.Helper()
	client.Await(s.t, want, func() (string, bool) {
		shovels, links := s.api.List("/api/shovels"), s.api.List("/api/federation-links")
		if len(shovels) == 0 || len(links) == 0 {
			return "none", false
		}
		states := fmt.Sprint(shovels[0]["state"], " ", links[0]["status"])
		return states, states == want
	})
}

func TestLinksAreRestoredStopped(t *testing.T) {
	production, file := linked(t)
	trial, n := alone(t)
	said := trial.command("backup", "restore", file)
	trial.awaitLinks("terminated error")
	if !strings.Contains(said, "2 link definitions") {
		t.Errorf("the restore said %q", said)
	}
	n.Restart()
	trial.Client, trial.api.URL = client.Dial(t, n.URL()), n.HTTPURL()
	trial.awaitLinks("terminated error")
	client.Equal(t, "messages left in production", production.Inspect("orders").Messages, 1)

	trial.command("shovels", "restart", "s")
	trial.Holds("orders", "live")
	trial.awaitLinks("running error")
	trial.command("federation", "restart", "amq.topic")
	trial.awaitLinks("running running")
}

func TestLinksStartIfTheRestoreAsks(t *testing.T) {
	_, file := linked(t)
	successor, _ := alone(t)
	successor.command("backup", "restore", file, "--links")
	successor.awaitLinks("running running")
	successor.Holds("orders", "live")
}

func TestARestoreMakesNoQueueDrop(t *testing.T) {
	t.Parallel()
	s, _ := alone(t)
	for _, name := range []string{"counted", "free", "weighed"} {
		s.queue(name, nil, numbered(5)...)
	}
	other, _ := alone(t)
	other.api.Put("/api/policies/%2F/short", client.Object{"pattern": "^counted$", "definition": client.Object{"max-length": 2}})
	other.queue("weighed", amqp.Table{"x-max-length-bytes": 1})
	refusal := other.restore(http.StatusBadRequest, s.api.Expect(http.StatusOK, "GET", "/api/backup", nil))
	if !strings.Contains(refusal, "lacks its last 3") || !strings.Contains(refusal, "'weighed'") {
		t.Errorf("the restore said %s", refusal)
	}
	other.Holds("counted", numbered(2)...)
	other.Holds("free", numbered(5)...)
}

func TestARestoredShovelTakesOverItsBuffer(t *testing.T) {
	t.Parallel()
	s, _ := alone(t)
	s.api.Put("/api/parameters/shovel/%2F/s", client.Object{"value": client.Object{
		"src-uri": "amqp://", "src-exchange": "amq.fanout", "dest-uri": "amqp://", "dest-queue": "later", "dest-predeclared": true, "reconnect-delay": 1,
	}})
	client.Eventually(t, "the buffer", func() bool { return len(s.api.List("/api/exchanges/%2F/amq.fanout/bindings/source")) == 1 })
	s.Send("amq.fanout", "", client.Text("buffered"))
	file := filepath.Join(t.TempDir(), "backup")
	s.command("backup", "create", file)

	successor, _ := alone(t)
	successor.queue("later", nil)
	successor.command("backup", "restore", file, "--links")
	successor.Holds("later", "buffered")
}
