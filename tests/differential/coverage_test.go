//go:build external && linux

package differential

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
)

// coverage counts how often each thing happened in a sequence.
type coverage map[string]int

func (c coverage) add(what string) { c[what]++ }

func (c coverage) allow(name difference) { c.add(differencePrefix + string(name)) }

const differencePrefix = "difference: "

func (c coverage) noteReply(answer reply) {
	switch {
	case answer.text == wire.IDBasicNack.String():
		c.add("publish: nacked")
	case strings.Contains(answer.text, "partial tx completion"):
		c.add("transaction: commit refused")
	case strings.Contains(answer.text, "access to topic"):
		c.add("refused: topic permission")
	case strings.Contains(answer.text, "ACCESS_REFUSED"):
		c.add("refused: permission")
	case answer.closed:
		c.add("refused: missing or inequivalent")
	}
}

func (c coverage) notePublish(msg content) {
	if len(deathsIn(msg.headers)) > 0 {
		c.add("publish: with a received x-death")
	}
}

func (c coverage) notePolicy(p policy) {
	c.add("policy: apply-to " + p.applyTo)
	if p.operator {
		c.add("policy: operator")
	}
}

func (c coverage) noteQueue(q *queue, s settings) {
	if q.held > 0 {
		c.add("dead letter: held for its target")
	}
	if q.ready > 0 && s.mustExceed(q.ready+1) {
		c.add("queue: at its length limit")
	}
}

// noteDrops counts the messages that no client saw again.
func (c coverage) noteDrops(queues []listedQueue) {
	for _, q := range queues {
		for reason, count := range q.Dropped {
			if count > 0 {
				c["dropped: "+reason] += count
			}
		}
	}
}

// noteArrival counts a message that a client received. Sent has the headers with which it was published.
func (c coverage) noteArrival(a arrival, sent message.Table) {
	if a.queue == nil {
		if a.body != "" {
			c.add("publish: returned")
		}
		return
	}
	kind := "classic"
	if a.queue.quorum {
		kind = "quorum"
	}
	c.add("delivery: from a " + kind + " queue")
	if a.redelivered {
		c.add("delivery: redelivered")
	}
	if a.properties.Priority > 0 {
		c.add("delivery: with a priority")
	}
	deaths := deathsIn(a.headers)
	if len(deaths) == 0 || describeDeaths(a.headers) == describeDeaths(sent) {
		return
	}
	c.add("dead letter: any")
	c.add("dead letter: " + text(deaths[0], "reason"))
	if len(deathsIn(sent)) > 0 {
		c.add("dead letter: died again after it was republished")
		return
	}
	if slices.ContainsFunc(deaths, func(death message.Table) bool { return text(death, "queue") != text(deaths[0], "queue") }) {
		c.add("dead letter: through a chain of queues")
	}
	if slices.ContainsFunc(deaths, func(death message.Table) bool { return text(death, "queue") == a.queue.name }) {
		c.add("dead letter: round a cycle")
	}
}

// distribution sums the coverage of many sequences.
type distribution struct {
	sequences int
	// reached counts the sequences in which a thing happened, and times how often it did.
	reached, times coverage
}

func newDistribution() *distribution { return &distribution{reached: coverage{}, times: coverage{}} }

func (d *distribution) add(c coverage) {
	d.sequences++
	for what, count := range c {
		d.reached[what]++
		d.times[what] += count
	}
}

// contradicted counts the sequences in which RabbitMQ's answer depended on the pace.
const contradicted = "RabbitMQ contradicted itself"

// expected is what any hundred sequences should reach.
var expected = []string{
	"dead letter: rejected", "dead letter: expired", "dead letter: maxlen", "dead letter: delivery_limit",
	"dead letter: through a chain of queues", "dead letter: round a cycle", "dead letter: died again after it was republished",
	"dropped: dead_letter_cycle", "delivery: redelivered", "delivery: with a priority", "publish: nacked", "publish: returned",
	"policy: operator", "policy: changed for a queue that has messages", "transaction: publishes committed", "refused: permission",
}

// check fails if the sequences agreed only because they did too little, or were judged too loosely.
func (d *distribution) check(t *testing.T) {
	for what := range d.reached {
		if name, isDifference := strings.CutPrefix(what, differencePrefix); isDifference && examples[difference(name)] == nil {
			t.Errorf("the difference %s was allowed, and has no example", name)
		}
	}
	if d.sequences < 100 {
		return
	}
	for _, what := range expected {
		if d.reached[what] == 0 {
			t.Errorf("no sequence reached %q", what)
		}
	}
	if skipped, compared := d.times["steps: skipped"], d.times["steps: compared"]; skipped > compared/10 {
		t.Errorf("%d steps were skipped, and only %d compared", skipped, compared)
	}
	if d.reached[contradicted] > d.sequences/20 {
		t.Errorf("%s in %d sequences, so the test does not wait long enough", contradicted, d.reached[contradicted])
	}
}

func (d *distribution) String() string {
	lines := []string{fmt.Sprintf("%9s %9s  of %d sequences", "sequences", "times", d.sequences)}
	for _, what := range slices.Sorted(maps.Keys(d.reached)) {
		lines = append(lines, fmt.Sprintf("%9d %9d  %s", d.reached[what], d.times[what], what))
	}
	return strings.Join(lines, "\n")
}
