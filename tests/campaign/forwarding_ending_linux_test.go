//go:build external

package campaign

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/tests/internal/client"
)

// checkNothingIsHeldUp waits for every message that has a way to go, while the others still wait for theirs.
func (r *run) checkNothingIsHeldUp() {
	r.insist(http.MethodPut, policyPath(governedQueue), governing(governedPolicies[0]))
	isFree := func(way *route, id messageID, e end) bool {
		return slices.Contains(forwardingRoutes, way) && !way.isHeldBack(id, e)
	}
	left := func() int {
		// After a failover the shovel may spend a while on repeats, which are not owed but do leave its source.
		source, _ := fetch[depth](r.t.Context(), r.machines[0], client.Path("queues", "/", outboundQueue)) // With no answer, what is owed decides.
		return sum(r.history.owed(isFree)) + source.All
	}
	err := r.whileShrinking(left, func() error {
		if owed := r.history.owed(isFree); len(owed) > 0 {
			return fmt.Errorf("these routes owe messages: %v", owed)
		}
		return nil
	})
	if err != nil {
		r.find(heldUp, "%v\n%v", err, r.allAreDrained())
	}
}

// release lets through all that the workload has held back.
func (r *run) release() {
	r.note("release what was held back")
	r.released.Store(true)
	r.insist(http.MethodPost, client.Path("bindings", "/", "e", deadExchange, "q", roomyQueue), fmt.Sprintf(`{"routing_key": %q}`, strayKey))
}

// insist repeats a request until the cluster carries it out.
func (r *run) insist(method, path, body string) {
	err := r.within(r.recovery, func() error {
		_, err := r.machines[0].call(r.t.Context(), method, path, body)
		return err
	})
	if err != nil {
		r.find(unavailable, "%s %s: %v", method, path, err)
	}
}

// holdsNoDelays reports any messages that the delaying exchange still has.
func (r *run) holdsNoDelays() error {
	path := client.Path("messages", "/", laterExchange) + "?kind=exchange&count=1&truncate=1"
	pending, err := fetch[struct{ Total int }](r.t.Context(), r.machines[0], path)
	if err == nil && pending.Total > 0 {
		err = fmt.Errorf("%s has %d messages", laterExchange, pending.Total)
	}
	return err
}

// readDropCounters checks the reasons that the nodes have counted since they started, and returns lossyQueue's counts.
func (r *run) readDropCounters() (lossy map[string]int) {
	type row struct {
		Name    string
		Dropped map[string]int `json:"messages_dropped"`
	}
	rows, _ := fetch[[]row](r.t.Context(), r.machines[0], "/api/queues") // A later look has them too.
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, queue := range rows {
		checkDropCounters(r.found, queue.Name, queue.Dropped)
		if queue.Name == lossyQueue {
			lossy = queue.Dropped
		}
	}
	return lossy
}

// noteUnplannedFailovers counts as a fault each election that the nodes have logged while none was in force.
// On a machine that is short of CPU they take each other for silent, and that may repeat messages.
func (r *run) noteUnplannedFailovers(since time.Time) {
	for _, m := range r.machines {
		for line := range strings.Lines(m.Log()) {
			var entry struct {
				Time time.Time
				Msg  string
			}
			if json.Unmarshal([]byte(line), &entry) != nil || entry.Time.Before(since) {
				continue
			}
			isFailover := entry.Msg == "this node now leads a queue" || entry.Msg == "lost contact with a node"
			if isFailover && r.history.faultsBetween(entry.Time, entry.Time) == 0 {
				r.history.disturbances = append(r.history.disturbances, &disturbance{entry.Time.Add(-time.Second), entry.Time.Add(time.Second)})
				r.tally.unplanned++
			}
		}
	}
}
