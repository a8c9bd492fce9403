package metrics

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/segment"
)

type fixture struct{ stats.Source }

func (fixture) Snapshot(context.Context, stats.Query) *stats.Snapshot {
	return &stats.Snapshot{Traffic: new(stats.Traffic), Nodes: []stats.Node{{Name: "n", DiskAlarm: true}}, Queues: []stats.Queue{
		{VHost: "/", Name: "a\nb", Depth: stats.Depth{Ready: 2}, Replicas: []stats.Replica{{Node: "m", Lag: 4}}},
		{VHost: "/", Name: "\xff", Depth: stats.Depth{Ready: 3, Unacked: 1}},
	}, Links: []stats.Link{
		{LinkID: stats.LinkID{Kind: stats.Shovel, VHost: "/", Name: "s"}, State: stats.LinkRunning, Moved: stats.Counter{Count: 7}, Pending: 2},
		{LinkID: stats.LinkID{Kind: stats.FederatedQueue, VHost: "/", Name: "s", Upstream: "u"}, State: stats.LinkTerminated},
	}}
}

func (fixture) SyncTimes() segment.SyncTimes {
	return segment.SyncTimes{Count: 3, Total: time.Second, Within: map[time.Duration]uint64{time.Millisecond: 2}}
}

func (fixture) Upkeep() msglog.Upkeep { return msglog.Upkeep{LostMessages: 5} }

func TestScrapes(t *testing.T) {
	handler := NewHandler(Options{Stats: fixture{}, Storage: fixture{}, Cluster: func() (string, string) { return "\xfe", "id" }})
	for path, lines := range map[string][]string{
		"/metrics": {
			"rabbitmq_queue_messages 6", "rabbitmq_alarms_free_disk_space_watermark 1", "warren_replica_lag_entries 4", "warren_messages_lost_total 5",
			`warren_sync_duration_seconds_bucket{le="0.001"} 2`, `warren_sync_duration_seconds_bucket{le="+Inf"} 3`,
			"warren_links 2", "warren_link_running 1", "warren_link_terminated 1", "warren_link_blocked 0", "warren_link_pending_messages 2",
		},
		"/metrics/per-object": {
			`rabbitmq_queue_messages{queue="a\nb",vhost="/"} 2`, `rabbitmq_queue_messages{queue="\"\\xff\"",vhost="/"} 4`,
			`warren_replica_lag_entries{queue="a\nb",replica="m",vhost="/"} 4`,
			`warren_link_messages_forwarded_total{kind="shovel",name="s",upstream="",vhost="/"} 7`,
			`warren_link_terminated{kind="federated-queue",name="s",upstream="u",vhost="/"} 1`,
		},
	} {
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
		for _, line := range lines {
			if !strings.Contains(answer.Body.String(), "\n"+line+"\n") {
				t.Errorf("%s lacks %s", path, line)
			}
		}
	}
}
