package metrics

import (
	"maps"
	"slices"

	"github.com/warrenmq/warren/internal/stats"
)

// readers sends the lag of the readers that this node serves, and of the positions in the streams that it leads.
func (s scrape) readers(all []stats.Reader) {
	s.lags(all, false, "warren_stream_reader_lag_messages", "Messages of a stream that a reader has yet to be sent.")
	s.lags(all, true, "warren_stream_position_lag_messages", "Messages of a stream that lie ahead of a stored position.")
}

// lags takes the largest where readers of one stream share a name.
func (s scrape) lags(all []stats.Reader, stored bool, name, help string) {
	type series struct{ vhost, queue, reader string }
	worst := map[series]stats.Reader{}
	for _, r := range all {
		key := series{labelText(r.Stream.VHost), labelText(r.Stream.Name), labelText(r.Name)}
		if r.Stored == stored && r.Lag >= worst[key].Lag {
			worst[key] = r
		}
	}
	labelsOf := func(r *stats.Reader) []string { return []string{r.Stream.VHost, r.Stream.Name, r.Name} }
	kindOf(s, slices.Collect(maps.Values(worst)), labelsOf, "vhost", "queue", "reader").
		gauges([]measure[stats.Reader]{{name, help, func(r *stats.Reader) int64 { return int64(r.Lag) }}})
}
