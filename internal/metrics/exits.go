package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenmq/warren/internal/stats"
)

// exits sends every reason's total, so that the first drop shows as a rise. A scrape
// per object also has each queue's counts that are not zero.
func (s scrape) exits(snapshot *stats.Snapshot) {
	for i, total := range snapshot.Total.Exits {
		exit := stats.Exit(i)
		name, help := "messages_forwarded_total", "Messages dead-lettered or moved to another queue, by reason."
		if exit.Drops() {
			name, help = "messages_dropped_total", "Messages destroyed with no ack, by reason."
		}
		s.send("warren_"+name, help, counter, float64(total), prometheus.Labels{"reason": exit.String()})
		if !s.perObject {
			continue
		}
		for j := range snapshot.Queues {
			if q := &snapshot.Queues[j]; q.Exits[exit] > 0 {
				labels := prometheus.Labels{"vhost": labelText(q.VHost), "queue": labelText(q.Name), "reason": exit.String()}
				s.send("warren_queue_"+name, help, counter, float64(q.Exits[exit]), labels)
			}
		}
	}
}
