//go:build external

package restore

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func user(password, tags string) map[string]string {
	return map[string]string{"password": password, "tags": tags}
}

func logsIn(m *node.Member, name, password string) bool {
	api := m.API()
	api.URL = strings.Replace(api.URL, "guest:guest", name+":"+password, 1)
	status, _ := api.Do("GET", "/api/whoami", nil)
	return status == 200
}

// restartOften gives the metadata more elections, as each restart takes its majority away.
func restartOften(m *node.Member, times int) {
	for range times {
		m.Stop()
		m.Restart()
		m.Dial().Declare("a sign of a leader on "+m.Name, nil)
	}
}

func TestMetadataConvergesAfterARestoreThatNobodyNoticed(t *testing.T) {
	for name, restarts := range map[string][2]int{"the restored side leads": {0, 3}, "the other side leads": {3, 0}} {
		t.Run(name, func(t *testing.T) {
			c := start(t)
			for _, name := range []string{"fired", "fired-later", "rotated"} {
				c.a.API().Put("/api/users/"+name, user("old", "administrator"))
			}
			c.c.Stop()
			restore := snapshot(t, c.b)
			restartOften(c.a, restarts[0])
			c.a.API().Delete("/api/users/fired")
			c.a.API().Put("/api/users/rotated", user("new", "administrator,management"))
			before := c.a.Dial()
			lost := map[string][]string{}
			for queue, arguments := range map[string]amqp.Table{"local": nil, "replicated": quorum, "on both sides": nil} {
				before.Declare(queue, arguments)
				before.Bind(queue, "amq.direct", queue)
				lost[queue] = numbered(queue, 30)
				fill(t, c.a, queue, lost[queue])
			}
			node.KillAll(c.a, c.b)

			restore()
			must(t, os.RemoveAll(filepath.Join(c.b.DataDir(), "replicas")))
			startAll(c.b, c.c)
			restartOften(c.c, restarts[1])
			c.c.API().Delete("/api/users/fired-later")
			c.c.API().Put("/api/users/rotated", map[string]any{"tags": "management", "password_hash": c.c.API().Get("/api/users/rotated")["password_hash"]})
			c.c.Dial().Declare("on both sides", nil)
			later := numbered("later", 30)
			fill(t, c.c, "on both sides", later)

			c.a.Restart()
			c.awaitEqualDefinitions(func(all string) bool {
				return !strings.Contains(all, "fired") && strings.Contains(all, `"replicated"`)
			})
			for _, m := range c.all() {
				client.Eventually(t, "only the new password", func() bool { return logsIn(m, "rotated", "new") && !logsIn(m, "rotated", "old") })
			}
			client.Equal(t, "the tags", c.b.API().Get("/api/users/rotated")["tags"], any([]any{"management"}))
			c.b.Dial().Send("amq.direct", "local", client.Text("by the binding"))
			expectAll(t, c.b, "local", lost["local"], []string{"by the binding"})
			expectAll(t, c.b, "replicated", lost["replicated"])
			expectAll(t, c.b, "on both sides", lost["on both sides"], later)
			awaitHealth(t, c.a, "node b")
			c.awaitCopies("q")
		})
	}
}
