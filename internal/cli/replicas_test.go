package cli

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/cluster"
)

// scriptedAPI answers each request that it expects with the next of its bodies, and then with the last.
func scriptedAPI(t *testing.T, script map[string][]string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		line := strings.TrimSpace(fmt.Sprintf("%s %s %s", r.Method, strings.TrimPrefix(r.RequestURI, "/api/"), body))
		answers := script[line]
		if answers == nil {
			t.Errorf("unexpected request: %s", line)
			return
		} else if len(answers) > 1 {
			script[line] = answers[1:]
		}
		_, _ = io.WriteString(w, answers[0])
	}))
	t.Cleanup(server.Close)
	t.Setenv("WARREN_URL", server.URL)
}

func withMirror(state string) string {
	return `{"vhost": "/", "name": "q", "type": "classic", "leader": "a", "term": 7, "wanted": 2, "note": "mind\u001b", "members": [
		{"node": "a", "zone": "east", "running": true, "votes": true, "synchronised": true}, {"node": "b", "running": true, ` + state + `}]}`
}

func TestQueuesCommands(t *testing.T) {
	syncing := withMirror(`"syncing": true, "missing": 900, "fetched": 100, "seconds_left": 61.2, "received_bytes": 2048`)
	scriptedAPI(t, map[string][]string{
		"GET replicas":         {"[" + syncing + "]"},
		"GET replicas/%2F/q":   {syncing, syncing, withMirror(`"votes": false`), syncing, syncing, withMirror(`"synchronised": true`)},
		"GET replicas/v/other": {syncing},
		"GET replicas/v/q":     {syncing},

		`POST queues/%2F/q/actions {"action":"sync"}`:                      {""},
		`POST queues/v/q/actions {"action":"sync"}`:                        {""},
		`POST queues/v/other/actions {"action":"sync"}`:                    {""},
		`POST queues/%2F/q/actions {"action":"cancel_sync"}`:               {""},
		`POST queues/quorum/%2F/x/replicas/add?kind=exchange {"node":"c"}`: {""},
		`DELETE queues/quorum/v/a%2Fb/replicas/delete {"node":"c"}`:        {""},
		`POST replicas/%2F/q/leader {"node":"b"}`:                          {""},
		`POST replicas/%2F/q/recover {"node":""}`:                          {""},
		`POST replicas/%2F/r/recover {"node":"b"}`:                         {""},
		"POST rebalance/queues?report=true":                                {`{"moved": 1}`},

		`POST queues/quorum/replicas/on/c/grow?report=true {"vhost_pattern":"","queue_pattern":"^q","strategy":"even"}`: {`[{"vhost": "/", "name": "q", "type": "quorum"}]`},

		"DELETE queues/quorum/replicas/on/c/shrink?report=true": {`[{"name": "q"}, {"name": "r", "refusal": "the last member"}]`},
	})
	for _, step := range []struct {
		line string
		code int
		part string
	}{
		{"replicas", 0, `/ q classic a a, b (syncing) 0 mind\x1b`},
		{"replicas -p v --json", 0, "[]"},
		{"replicas q", 0, "a east leader synchronised 0 0 0 0 B b - non-voter syncing 0 900 100 2.0 KiB 1m1s Type classic Leader a (term 7) Copies 2 of 2 wanted"},
		{"replicas q --json", 0, `"seconds_left": 61.2`},
		{"sync q", 0, "b lacks 900 messages, about 1m1s left NODE"},
		{"sync q -p v --timeout 1s", 1, "the sync goes on"},
		{"sync other -p v --no-wait", 0, ""},
		{"cancel-sync q", 0, ""},
		{"add-member x c --exchange", 0, ""},
		{"remove-member a/b c -p v", 0, ""},
		{"move-leader q b", 0, ""},
		{"recover q", 0, ""},
		{"promote r b", 0, ""},
		{"rebalance", 0, "moved 1 leader"},
		{"grow c even --queue-pattern ^q", 0, "/ q quorum ok"},
		{"shrink c", 1, "r the last member Error: 1 of 2 queues could not shrink"},
	} {
		expectAdmin(t, "", strings.Fields("queues "+step.line), step.code, step.part)
	}
}

func TestQueuesCommandsOnANodeOnItsOwn(t *testing.T) {
	serveAdmin(t, broker.Options{})
	expectAdmin(t, `{"queues": [{"name": "q"}]}`, strings.Fields("definitions import - -p /"), 0, "")
	expectAdmin(t, "", strings.Fields("queues sync q"), 0, "solo - leader synchronised")
	expectAdmin(t, "", strings.Fields("queues replicas none"), 1, "none: the queue does not exist")
	expectAdmin(t, "", strings.Fields("queues recover q"), 1, "this node is on its own")
}

func TestASyncThatCannotEndIsNotWaitedFor(t *testing.T) {
	start := time.Now()
	for want, q := range map[string]cluster.Replicas{
		"":                               {Leader: "a", Members: []cluster.Replica{{Node: "b", Running: true, Syncing: true}}},
		"cancelled: b lacks 2 messages":  {Leader: "a", Members: []cluster.Replica{{Node: "b", Running: true, Missing: 2}}},
		"the queue has no leader":        {},
		"but these are down: unreliable": {Leader: "a", Members: []cluster.Replica{{Node: "unreliable"}}},
	} {
		watch := syncWatch{activeAt: start}
		_, done, err := watch.see(admin.Replicas{Replicas: q}, start.Add(2*syncPatience))
		if done || (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%+v: got %v and %v, want %q", q, done, err, want)
		}
	}
}
