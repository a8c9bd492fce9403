package messages

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/tests/internal/client"
)

var keeping = amqp.Table{"x-keep-acked": "1h"}

// consume acks the next messages, which must have these bodies, and returns once the history has them.
func (s *site) consume(queue string, bodies ...string) (got []amqp.Delivery) {
	s.t.Helper()
	before := s.page(queue + "?history=true").Total
	for range bodies {
		d := s.Take(queue)
		s.Must(d.Ack(false))
		got = append(got, d)
	}
	client.Equal(s.t, "bodies", client.Bodies(got), bodies)
	s.awaitHistory(queue, before+uint64(len(bodies)))
	return got
}

func (s *site) awaitHistory(queue string, want uint64) {
	s.t.Helper()
	client.Await(s.t, fmt.Sprint("a history of ", want), func() (uint64, bool) {
		got := s.page(queue + "?history=true&count=1").Total
		return got, got == want
	})
}

// tick returns a time in Unix milliseconds that is after all that has happened, and before all that will.
func (s *site) tick() int64 {
	between := time.Now().UnixMilli() + 1
	client.Eventually(s.t, "the clock", func() bool { return time.Now().UnixMilli() > between })
	return between
}

func TestHistorySaysHowAndWhenEachLeft(t *testing.T) {
	everywhere(t, func(s *site) {
		began := time.Now().UnixMilli()
		s.queue("dead", nil)
		s.queue("q", amqp.Table{"x-keep-acked": "1h", "x-max-length": 2, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}, "acked", "rejected")
		s.consume("q", "acked")
		s.Must(s.Take("q").Reject(false))
		s.Send("", "q", amqp.Publishing{Body: []byte("expired"), Expiration: "0"})
		s.awaitHistory("q", 3)
		s.Fill("q", "maxlen", "removed", "purged")
		s.awaitHistory("q", 4)
		s.act("q/delete", client.Object{"ids": []string{s.page("q").Messages[0].ID}})
		_, err := s.QueuePurge("q", false)
		s.Must(err)
		s.Fill("q", "live")
		for _, m := range s.shows("q?history=true", "acked", "rejected", "expired", "maxlen", "removed", "purged").Messages {
			if m.State != "history" || m.LeftAs != m.Payload.Payload || m.LeftAfter < began || m.LeftAt < m.LeftAfter || m.LeftAt > time.Now().UnixMilli() {
				s.t.Errorf("got %+v", m)
			}
		}
		s.shows("q?reason=purged", "purged")
		s.shows("q?history=true&search=ject", "rejected")
		client.Equal(s.t, "depth", s.Inspect("q").Messages, 1)
		client.Await(s.t, "the queue's figures", func() (client.Object, bool) {
			q := s.api.Get("/api/queues/%2F/q")
			return q, q["messages_history"] == 6.0 && q["messages"] == 1.0
		})
	})
}

func TestAReplayBringsBackWhatWasAcked(t *testing.T) {
	everywhere(t, func(s *site) {
		large := strings.Repeat("large", 300_000)
		s.queue("q", keeping, "early")
		s.queue("other", nil)
		since := s.tick()
		s.Bind("q", "amq.direct", "key")
		s.Send("amq.direct", "key", amqp.Publishing{Body: []byte("paid"), MessageId: "m", Headers: amqp.Table{"n": int64(1 << 60)}})
		s.Fill("q", large)
		until := s.tick()
		s.Fill("q", "late")
		s.consume("q", "early", "paid", large, "late")

		client.Equal(s.t, "a dry run", s.act("q/replay", client.Object{"since": since, "dry_run": true}).Count, 3)
		s.Holds("q")
		client.Equal(s.t, "by text", s.act("q/replay", client.Object{"search": "ate", "queue": "other"}).Count, 1)
		s.act("q/replay", client.Object{"ids": []string{s.page("q?history=true").Messages[0].ID}, "queue": "other"})
		s.Holds("other", "late", "early")
		client.Equal(s.t, "by time", s.act("q/replay", client.Object{"since": since, "until": until}), admin.MessageOutcome{Count: 2})
		d := s.Holds("q", "paid", large)[0]
		client.Equal(s.t, "delivery", []any{d.Exchange, d.RoutingKey, d.MessageId, d.Headers, d.Redelivered},
			[]any{"amq.direct", "key", "m", amqp.Table{"n": int64(1 << 60), "x-replayed": true}, true})
	})
}

func TestAPurgeIsUndoneByTheCommand(t *testing.T) {
	everywhere(t, func(s *site) {
		s.api.Put("/api/policies/%2F/keep", client.Object{"pattern": "^q$", "definition": client.Object{"keep-acked": "1D"}})
		bodies := numbered(20_000)
		s.queue("q", nil, "acked")
		s.consume("q", "acked")
		s.flood("q", bodies)
		_, err := s.QueuePurge("q", false)
		s.Must(err)
		client.Equal(s.t, "output", s.command("messages", "replay", "q", "--since", "30m", "--reason", "purged"), "replayed 20000 messages\n")
		s.Expect(s.Subscribe("q", "", nil), bodies...)
	})
}

func TestAReplayHaltsAtALimitAndGoesOn(t *testing.T) {
	everywhere(t, func(s *site) {
		s.queue("q", keeping, numbered(5)...)
		s.queue("small", amqp.Table{"x-max-length": 3})
		s.consume("q", numbered(5)...)
		first := s.act("q/replay", client.Object{"queue": "small"})
		if first.Count != 3 || !strings.Contains(first.Halted, "length limit") {
			s.t.Errorf("got %+v", first)
		}
		s.Holds("small", "m0", "m1", "m2")
		s.act("q/replay", client.Object{"queue": "small", "cursor": first.Next})
		s.Holds("small", "m3", "m4")
	})
}

func TestWrongReplaysAreRefused(t *testing.T) {
	t.Parallel()
	s, n := alone(t)
	s.queue("q", keeping, "one")
	s.consume("q", "one")
	for _, action := range []string{
		`{"dryrun":true}`, `{"since":-1}`, `{"since":9,"until":8}`, `{"since":"30m"}`, `{"ids":[]}`, `{"ids":["x"]}`, `{"reason":"lost"}`, `{"cursor":"x"}`, `[]`,
	} {
		s.api.Expect(http.StatusBadRequest, "POST", "/api/messages/%2F/q/replay", action)
	}
	s.api.Expect(http.StatusBadRequest, "POST", "/api/messages/%2F/q/erase", `{}`)
	s.api.Expect(http.StatusNotFound, "POST", "/api/messages/%2F/q/replay", `{"queue":"missing"}`)

	s.api.Put("/api/users/reader", client.Object{"password": "p", "tags": "management"})
	s.api.Put("/api/permissions/%2F/reader", client.Object{"configure": "", "write": "", "read": ".*"})
	reader := client.API{T: t, URL: "http://reader:p@" + n.Address("http")}
	for _, verb := range []string{"replay", "erase"} {
		if status, body := reader.Do("POST", "/api/messages/%2F/q/"+verb, `{"all":true}`); !strings.Contains(string(body), "refused") {
			t.Errorf("a user who may only read got %d %s from %s", status, body, verb)
		}
	}
	s.Holds("q")
	s.shows("q?history=true", "one")
}

func TestHistoryIsBoundedAndCanBeTurnedOff(t *testing.T) {
	everywhere(t, func(s *site) {
		s.queue("plain", nil, "gone")
		s.Holds("plain", "gone")
		s.shows("plain?history=true")

		s.queue("brief", amqp.Table{"x-keep-acked": "2s"}, "brief")
		s.consume("brief", "brief")
		s.awaitHistory("brief", 0)

		s.api.Put("/api/policies/%2F/keep", client.Object{"pattern": "^q$", "definition": client.Object{"keep-acked-bytes": 6}})
		s.queue("q", nil, numbered(5)...)
		s.Holds("q", numbered(5)...)
		s.awaitHistory("q", 3)
		s.shows("q?history=true", "m2", "m3", "m4")
		s.api.Delete("/api/policies/%2F/keep")
		s.awaitHistory("q", 0)
	})
}

func TestHistorySurvivesAFailoverAndARestore(t *testing.T) {
	t.Parallel()
	s, members := clustered(t)
	s.queue("q", keeping, "acked", "live")
	s.consume("q", "acked")
	s.Fill("q", "commits the ack")
	members[0].Kill()
	s.Client = members[2].Dial()
	s.AwaitReady("q", 2)
	before := s.shows("q?history=true", "acked").Messages[0]

	other, n := alone(t)
	other.restore(http.StatusOK, s.api.Expect(http.StatusOK, "GET", "/api/backup", nil))
	n.Kill()
	n.Restart()
	other.Client, other.api.URL = client.Dial(t, n.URL()), n.HTTPURL()
	after := other.shows("q?history=true", "acked").Messages[0]
	client.Equal(t, "restored", []any{after.ArrivedAt, after.LeftAs, after.LeftAt}, []any{before.ArrivedAt, "acked", before.LeftAt})
	other.act("q/replay", client.Object{})
	other.Holds("q", "live", "commits the ack", "acked")
}

// filesWith lists the files under a directory that have a text.
func filesWith(dir, text string) (found []string) {
	// The broker may remove a file at any moment.
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
			found = append(found, path)
		}
		return nil
	})
	return found
}

func TestErasedBytesLeaveEveryDisk(t *testing.T) {
	t.Parallel()
	s, members := clustered(t)
	const secret = "4111-1111-1111-1111"
	bodies := []string{"before", secret, secret + strings.Repeat("x", 2<<20), "after"}
	s.queue("q", keeping, bodies...)
	s.consume("q", bodies...)
	s.Fill("q", "live")
	for _, m := range members {
		client.Eventually(t, "a copy on "+m.Name, func() bool { return len(filesWith(m.DataDir(), secret)) > 0 })
	}
	members[2].Kill()
	client.Equal(t, "output", s.command("messages", "erase", "q", "--search", secret), "erased 2 messages\n")
	members[2].Restart()
	for _, m := range members {
		client.Await(t, "no copy on "+m.Name, func() ([]string, bool) {
			files := filesWith(m.DataDir(), secret)
			return files, len(files) == 0
		})
	}
	s.shows("q?history=true", "before", "after")
	s.Holds("q", "live")
}
