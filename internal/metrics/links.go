package metrics

import "github.com/warrenmq/warren/internal/stats"

func inState(state string) func(*stats.Link) int64 {
	return func(l *stats.Link) int64 { return int64(flag(l.State == state)) }
}

var linkGauges = []measure[stats.Link]{
	{"warren_link_running", "1 for a shovel or a federation link that is connected and able to forward.", inState(stats.LinkRunning)},
	{"warren_link_starting", "1 for a link that is connecting.", inState(stats.LinkStarting)},
	{"warren_link_blocked", "1 for a link whose destination does not take its messages.", inState(stats.LinkBlocked)},
	{"warren_link_terminated", "1 for a link whose last attempt failed.", inState(stats.LinkTerminated)},
	{"warren_link_pending_messages", "Messages that a link has taken and not yet acked.", func(l *stats.Link) int64 { return int64(l.Pending) }},
}

// links counts messages per object only: a sum would fall whenever a link is deleted or moves.
func (s scrape) links(all []stats.Link) {
	s.send("warren_links", "Shovels and federation links that this node runs.", gauge, float64(len(all)), nil)
	links := kindOf(s, all, func(l *stats.Link) []string { return []string{string(l.Kind), l.VHost, l.Name, l.Upstream} }, "kind", "vhost", "name", "upstream")
	links.gauges(linkGauges)
	links.each("warren_link_messages_forwarded_total", "Messages that a link has forwarded.", counter, func(l *stats.Link) float64 { return count(l.Moved) })
}
