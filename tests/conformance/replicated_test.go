package conformance

import (
	"encoding/json"
	"os"
	"strings"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/cluster"
	"github.com/warrenmq/warren/tests/internal/client"
)

const (
	// leaderVariable is NAME=URL of the node that is to lead every queue. The suite's own URLs are its two followers'.
	leaderVariable   = "WARREN_TEST_LEADER"
	replicatedReport = "replicated and led elsewhere:"
)

var (
	leaderName, leaderURL, _ = strings.Cut(os.Getenv(leaderVariable), "=")
	replicatedCount          atomic.Int32
	mirrored                 = object{"ha-mode": "all", "ha-sync-mode": "automatic"}
)

func replicating() bool { return leaderURL != "" }

// mirrorEverything uses an operator policy, which adds to the tests' policies and does not compete with them.
func mirrorEverything(api client.API, vhost string) {
	api.T.Helper()
	api.Put(client.Path("operator-policies", vhost, "~mirrors"),
		object{"pattern": "", "apply-to": "queues", "priority": -1, "definition": mirrored})
}

// keepingMirrors completes an operator policy that takes the place of mirrorEverything's.
// A quorum queue needs no mirrors, and would pass the policy over for their keys.
func (s *session) keepingMirrors(definition object) object {
	if replicating() && s.queueType != quorum {
		return merged(definition, mirrored)
	}
	return definition
}

// Declare declares a durable queue.
func (s *session) Declare(queue string, args amqp.Table) {
	s.t.Helper()
	s.replicate(queue, "", func(c *client.Client) { c.Declare(queue, args) })
	s.Client.Declare(queue, args)
}

// replicate declares something on the leading node first, if there is one, and waits for its three copies.
func (s *session) replicate(name, query string, declare func(*client.Client)) {
	s.t.Helper()
	if !replicating() {
		return
	}
	uri, err := amqp.ParseURI(leaderURL)
	s.Must(err)
	uri.Vhost = s.vhost
	onLeader := client.Dial(s.t, uri.String())
	declare(onLeader)
	s.Must(onLeader.Conn.Close())

	api, path := client.API{T: s.t, URL: target.httpURL}, client.Path("replicas", s.vhost, name)
	client.Await(s.t, "three copies led by "+leaderName, func() (replicas cluster.Replicas, done bool) {
		s.Must(json.Unmarshal(api.Expect(200, "GET", path+query, nil), &replicas))
		if replicas.Leader != "" && replicas.Leader != leaderName { // A locator among the arguments put it there.
			api.Do("POST", path+"/leader"+query, object{"node": leaderName})
		}
		return replicas, replicas.Leader == leaderName && len(replicas.Members) == 3 && replicas.Survives == 1
	})
	replicatedCount.Add(1)
}
