package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/stats"
)

// maxNamedQueues bounds the queues that a check's reason names. Its list has them all.
const maxNamedQueues = 20

// checkQueues fails while any queue is down, and names those that the user may observe.
func checkQueues(c *call) error {
	down := downQueues(c.view())
	if len(down) == 0 {
		return c.response.answerCheck(Health{})
	}
	var health Health
	for _, q := range down {
		if c.rights.mayObserve(q.VHost) {
			health.Queues = append(health.Queues, CriticalQueue{definitions.Text(q.Name), definitions.Text(q.VHost), q.Declaration.Type})
		}
	}
	health.Reason = "no node in reach serves " + nameQueues(health.Queues)
	return c.response.answerCheck(health)
}

// downQueues looks twice: a queue that is declared or deleted during one look seems to have no node.
func downQueues(v view) []stats.Queue {
	look := func(counts func(stats.Key) bool) []stats.Queue {
		return slices.DeleteFunc(v.observe(stats.Query{Parts: stats.Queues, Raw: true}).Queues, func(q stats.Queue) bool {
			return q.State != stats.Down || !counts(stats.Key{VHost: q.VHost, Name: q.Name})
		})
	}
	suspects := map[stats.Key]bool{}
	for _, q := range look(func(stats.Key) bool { return true }) {
		suspects[stats.Key{VHost: q.VHost, Name: q.Name}] = true
	}
	if len(suspects) == 0 {
		return nil
	}
	down := look(func(key stats.Key) bool { return suspects[key] })
	slices.SortFunc(down, func(a, b stats.Queue) int { return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name)) })
	return down
}

func nameQueues(queues []CriticalQueue) string {
	if len(queues) == 0 {
		return "some queues of other vhosts"
	}
	var names []string
	for _, q := range queues[:min(len(queues), maxNamedQueues)] {
		names = append(names, fmt.Sprintf("%q in vhost %q", q.Name, q.VHost))
	}
	if rest := len(queues) - len(names); rest > 0 {
		names = append(names, fmt.Sprintf("and %d more", rest))
	}
	return strings.Join(names, ", ")
}
