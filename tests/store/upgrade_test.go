package store

import (
	"os"
	"strings"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// upgraded serves a copy of format 1's policies, alone or as the founder of a cluster.
func upgraded(t *testing.T, clustered bool) (*node.Node, tool) {
	t.Parallel()
	w := tool{t: t, dir: t.TempDir()}
	must(t, os.CopyFS(w.dir, os.DirFS(goldenDir(1, "policies"))))
	if !clustered {
		return node.Start(t, node.Options{DataDir: w.dir}), w
	}
	m := node.NewMember(t, "a")
	m.Options.DataDir = w.dir
	node.Form(m)
	return m.Node, w
}

func TestUpgradeKeepsWhatPoliciesGave(t *testing.T) {
	for name, clustered := range map[string]bool{"alone": false, "clustered": true} {
		t.Run(name, func(t *testing.T) {
			n, _ := upgraded(t, clustered)
			api, c := client.API{T: t, URL: n.HTTPURL()}, client.Dial(t, n.URL())
			effective := api.Get("/api/queues/%2F/both.classic")["effective_policy_definition"].(client.Object)
			client.Equal(t, "the mirrors", effective["ha-mode"], any("all"))
			c.Must(c.Take("both.classic").Reject(false))
			c.Holds("dead", "both.classic")
			c.Must(c.Take("both.quorum").Reject(false))
			c.Holds("dead", "both.quorum")
			for _, queue := range []string{"limited", "shielded"} {
				c.Must(c.Take(queue).Reject(true))
				c.Holds(queue, queue)
			}
			client.Equal(t, "log lines", strings.Count(n.Log(), "copied a policy"), 3)

			api.Delete(client.Path("policies", "/", "both (classic queues)"))
			n.Stop()
			n.Restart()
			api.URL = n.HTTPURL()
			client.Equal(t, "the policy once its copy is deleted", api.Get("/api/queues/%2F/both.classic")["policy"], nil)
		})
	}
}

func TestOldMessagesTakeTheTimeToLiveOfTheUpgrade(t *testing.T) {
	n, w := upgraded(t, false)
	api := client.API{T: t, URL: n.HTTPURL()}
	api.Put("/api/policies/%2F/century", client.Object{"pattern": "timed", "definition": client.Object{"message-ttl": 0}})
	client.Dial(t, n.URL()).AwaitReady("untimed", 1)
	n.Kill()
	n.Restart()
	c := client.Dial(t, n.URL())
	c.AwaitReady("timed", 1)
	c.Holds("untimed", "untimed")
	n.Stop()
	w.run(0, "export", "--queue", "timed").says(`"ttl":3000000000000,"final_ttl":true`)
}
