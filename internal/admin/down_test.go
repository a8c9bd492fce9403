package admin

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/stats"
)

// downSource reports as down the queues that a function gives for each look.
type downSource struct {
	stats.Source
	looks int
	down  func(look int) []stats.Key
}

func (s *downSource) Snapshot(context.Context, stats.Query) *stats.Snapshot {
	s.looks++
	snapshot := &stats.Snapshot{Queues: []stats.Queue{{VHost: "/", Name: "up", State: stats.Idle}}}
	for _, key := range s.down(s.looks) {
		snapshot.Queues = append(snapshot.Queues, stats.Queue{VHost: key.VHost, Name: key.Name, State: stats.Down})
	}
	return snapshot
}

func TestTheCheckOfQueues(t *testing.T) {
	const line = "GET health/checks/queues"
	a, source := newAPI(t, broker.Options{}), new(downSource)
	a.handler = NewHandler(a.broker, Options{Stats: source})

	source.down = func(look int) []stats.Key { return []stats.Key{{VHost: "/", Name: fmt.Sprint("fleeting", look)}} }
	a.play("monitoring", step{line, "", 200, `"ok"`})

	source.down = func(int) []stats.Key { return []stats.Key{{VHost: "other", Name: "secret"}} }
	a.play("monitoring", step{line, "", 503, `"queues":[{"name":"secret","virtual_host":"other"`})
	if answer := a.send(request("management", line, "")); answer.Code != 503 || strings.Contains(answer.Body.String(), "secret") {
		t.Errorf("a user of another vhost gets %d %s", answer.Code, answer.Body)
	}

	source.down = func(int) (many []stats.Key) {
		for i := range maxNamedQueues + 3 {
			many = append(many, stats.Key{VHost: "/", Name: fmt.Sprint(i)})
		}
		return many
	}
	a.play("management", step{line, "", 503, `, and 3 more"`})
}
