package platform

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestTheAPIHasThePastOfEveryNode(t *testing.T) {
	t.Parallel()
	members := node.NewMembers(t, "a", "b")
	node.Form(members...)
	c, api := members[0].Dial(), members[1].API()
	c.Declare("q", nil)
	const ages = "?lengths_age=600&lengths_incr=1&msg_rates_age=600&msg_rates_incr=1"
	type depth struct {
		Ready admin.Samples `json:"messages_ready_details"`
	}
	var answer struct {
		depth
		Totals depth `json:"queue_totals"`
		Counts struct {
			Publish admin.Samples `json:"publish_details"`
		} `json:"message_stats"`
	}
	read := func(path string) { must(t, json.Unmarshal(api.Succeed("GET", path+ages, nil), &answer)) }
	ends := func(s admin.Samples) []int64 { return []int64{s.Samples[len(s.Samples)-1].Value, s.Samples[0].Value} }
	client.Eventually(t, "the nodes have begun to record", func() bool {
		read("/api/overview")
		return len(answer.Totals.Ready.Samples) > 2
	})
	c.Fill("q", "1", "2", "3")
	client.Eventually(t, "a step has ended", func() bool {
		read("/api/overview")
		return answer.Totals.Ready.Samples[0].Value == 3
	})
	client.Equal(t, "the total's first and last", ends(answer.Totals.Ready), []int64{0, 3})
	client.Equal(t, "the publishes' first and last", ends(answer.Counts.Publish), []int64{0, 3})
	read(client.Path("queues", "/", "q"))
	client.Equal(t, "the queue's first", ends(answer.Ready)[0], 0)
	api.Expect(http.StatusBadRequest, "GET", "/api/overview?lengths_age=86400&lengths_incr=1", nil)
	api.Expect(http.StatusBadRequest, "GET", "/api/overview?lengths_age=60", nil)
}
