package cli

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// idOf finds the one message that has some text.
func idOf(t *testing.T, text string, where ...string) string {
	t.Helper()
	_, out := runAdmin("", append(append([]string{"messages", "search", "--json"}, where...), text))
	var page messagePage
	if err := json.Unmarshal([]byte(out), &page); err != nil || len(page.Messages) != 1 {
		t.Fatalf("searching for %s: %s", text, out)
	}
	return page.Messages[0].text("id")
}

func TestPublishAndGet(t *testing.T) {
	startNode(t)
	runSteps(t, step{"queues declare q", 0, ""})
	expectAdmin(t, "\xff\x00", strings.Fields("publish q --body-file - -H n=5 -H s=five --property message_id=17 --property priority=3"), 0, "published")
	runSteps(t,
		step{"publish q", 1, "[body body-file] is required"},
		step{"publish q --body-file missing", 1, "missing"},
		step{"publish q --body b -x none", 1, "none"},
		step{"publish q --body second", 0, ""},
		step{"get q", 0, `"headers":{"n":5,"s":"five"}`},
		step{"get q --json", 0, `"message_id": "17"`},
		step{"get q --ack", 0, "base64 /wA="},
		step{"get q -n 5 --reject", 0, `{"delivery_mode":2} string second`},
		step{"get q --json", 0, "[]"},
		step{"get q -n 0", 1, "at least 1"},
	)
}

func TestMessages(t *testing.T) {
	startNode(t)
	runSteps(t,
		step{"queues declare dead", 0, ""},
		step{`queues declare q --arg x-dead-letter-exchange= --arg x-dead-letter-routing-key=dead`, 0, ""},
		step{"publish q --body alpha", 0, ""},
		step{"publish q --body beta\x1b\xff -H kept=1 -H dropped=2", 0, ""},
		step{"publish q --body gamma", 0, ""},
		step{"messages list q", 0, `q 6 beta\x1b\xff`},
		step{"messages list q --offset 2 --truncate 2", 0, "q 5 ga…"},
		step{"messages list q -n 1", 0, "The queue has 3 messages. For more, add --cursor"},
		step{"messages list none", 1, "none"},
		step{"messages delete q", 1, "or --all"},
		step{"messages move q --all", 1, "[to-queue to-exchange] is required"},
	)
	beta := idOf(t, "beta", "q")
	runSteps(t,
		step{"messages show q " + beta, 0, "properties.headers.kept 1"},
		step{"messages show q --raw " + beta, 0, "beta\x1b\xff"},
		step{"messages edit q " + beta + " --body delta -H dropped=null -H added=3", 0, "republished 1 message"},
		step{"messages show q " + beta, 1, "q: it holds no message " + beta},
		step{"messages edit q " + beta + " -H added=4", 1, "q: it holds no message " + beta},
		step{"messages delete q " + beta, 1, "skipped 1 message"},
		step{"messages delete q " + idOf(t, "gamma", "q"), 0, "deleted 1 message"},
		step{"get q --reject", 0, "alpha"},
	)
	awaitAdmin(t, "messages list dead", "alpha")
	runSteps(t,
		step{"messages move q --all --to-queue dead", 0, "moved 1 message"},
		step{"messages return dead --all", 1, "returned 1 message Error: skipped 1 message"},
		step{"get dead", 0, `"headers":{"added":3,"kept":1},"delivery_mode":2} string delta`},
		step{"get q", 0, "alpha"},
	)
}

func TestDelayedMessages(t *testing.T) {
	startNode(t)
	runSteps(t,
		step{"exchanges declare later --type x-delayed-message --arg x-delayed-type=fanout", 0, ""},
		step{"publish k -x later --body soon -H x-delay=3600000", 0, "published"},
		step{"messages list later --delayed", 0, "DUE"},
	)
	runSteps(t,
		step{"messages delete later --delayed " + idOf(t, "soon", "later", "--delayed"), 0, "deleted 1 message"},
		step{"messages list later --delayed --json", 0, `"total": 0`},
	)
}

func TestLongWorkFollowsTheCursor(t *testing.T) {
	scriptedAPI(t, map[string][]string{
		"GET messages/%2F/q?count=2&offset=0&search=x&truncate=60": {`{"messages": [{"id": "first"}], "next": "A"}`},
		"GET messages/%2F/q?count=1&cursor=A&search=x&truncate=60": {`{"messages": [], "next": "B"}`},
		"GET messages/%2F/q?count=1&cursor=B&search=x&truncate=60": {`{"messages": [{"id": "second"}], "next": "C"}`},
		`POST messages/%2F/q/delete {"all":true}`:                  {`{"count": 5, "next": "A"}`},
		`POST messages/%2F/q/delete {"all":true,"cursor":"A"}`:     {`{"count": 2}`},
	})
	runSteps(t, step{"messages search q x -n 2", 0, "first - - - - - second"}, step{"messages delete q --all --json", 0, `"count": 7`})
}

func TestBackupMovesMessagesBetweenBrokers(t *testing.T) {
	dir := t.TempDir()
	file, cut := filepath.Join(dir, "whole"), filepath.Join(dir, "cut")
	startNode(t)
	runSteps(t, step{"queues declare q", 0, ""}, step{"publish q --body kept", 0, ""}, step{"backup create -", 0, "saved the definitions"})
	expectAdmin(t, "", []string{"backup", "create", file}, 0, "1 message in 1 queue")
	if info, err := os.Stat(file); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Fatalf("got %v and %v", info, err)
	}
	whole, err := os.ReadFile(file)
	must(t, err)
	must(t, os.WriteFile(cut, whole[:len(whole)-1], 0o600))
	expectAdmin(t, "", []string{"backup", "verify", file, "--json"}, 0, `"messages": 1`)
	expectAdmin(t, string(whole), []string{"backup", "verify", "-"}, 0, "intact")
	expectAdmin(t, "", []string{"backup", "verify", cut}, 1, "backup")
	expectAdmin(t, "", []string{"backup", "restore", file}, 1, "HTTP 400")

	startNode(t)
	expectAdmin(t, "", []string{"backup", "restore", cut}, 1, "nothing was restored")
	runSteps(t, step{"queues show q", 1, "not found"}, step{"backup restore -", 1, "needs a plain file"})
	expectAdmin(t, "", []string{"backup", "restore", file}, 0, "restored the definitions, and 1 message")
	runSteps(t, step{"get q", 0, "kept"})

	failing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(whole[:len(whole)/2]) }))
	defer failing.Close()
	expectAdmin(t, "", []string{"backup", "create", file, "--url", failing.URL}, 1, "no backup was made")
	after, err := os.ReadFile(file)
	if files, _ := os.ReadDir(dir); err != nil || string(after) != string(whole) || len(files) != 2 {
		t.Errorf("a failed backup changed the directory: %v, %v", files, err)
	}
}

func TestMigrateCommand(t *testing.T) {
	rabbit := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "boss" || password != "secret" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		answer := map[string]string{
			"/api/overview":    `{"product_name": "RabbitMQ", "rabbitmq_version": "4.2.5"}`,
			"/api/definitions": `{"vhosts": [{"name": "/"}], "queues": [{"vhost": "/", "name": "q"}, {"vhost": "/", "name": "s\u001b", "type": "stream"}]}`,
		}[r.URL.Path]
		_, _ = io.WriteString(w, cmp.Or(answer, "[]"))
	}))
	defer rabbit.Close()
	startNode(t)
	withLogin := strings.Replace(rabbit.URL, "//", "//boss:secret@", 1)
	runSteps(t,
		step{"migrate --dry-run " + withLogin, 0, `Would copy from RabbitMQ 4.2.5: queues 2, vhosts 1. DIFFERENT: A drain copies a stream's messages, but not its readers' stored offsets or its producers' last IDs. queue 's\x1b'`},
		step{"queues show q", 1, "not found"},
	)
	if code, out := runAdmin("", []string{"migrate", withLogin, "--from-user", "other"}); code != 1 || strings.Contains(out, "secret") || !strings.Contains(out, "administrator") {
		t.Errorf("got exit %d and %q", code, out)
	}
	expectAdmin(t, "secret\n", []string{"migrate", rabbit.URL, "--from-user", "boss", "--from-password-stdin", "--json"}, 0, `"applied": true`)
	runSteps(t, step{"queues show q", 0, "name q"})
}
