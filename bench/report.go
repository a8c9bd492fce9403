package bench

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// String renders the settings and the measurements as a table.
func (r *Result) String() string {
	var table strings.Builder
	row := func(wanted bool, label, text string) {
		if wanted {
			fmt.Fprintf(&table, "%-17s %s\n", label, text)
		}
	}
	c := &r.Config
	row(true, "broker", r.Broker+" at "+c.URL)
	row(true, "run", c.describeRun())
	row(true, "messages", c.describeMessages())
	row(true, "queues", c.describeQueues())
	row(c.Mode != Drain, "publishers", c.describePublishers())
	row(c.Mode != Fill, "consumers", fmt.Sprintf("%d, prefetch %d, ack every %d", c.Consumers, c.Prefetch, c.AckEvery))
	table.WriteByte('\n')
	row(true, "elapsed", r.Elapsed.Round(time.Millisecond).String())
	row(r.Blocked > 0, "blocked", r.Blocked.String())
	row(c.Mode != Drain, "published", c.describeRate(r.Published, r.PublishRate))
	row(c.Mode != Fill, "consumed", c.describeRate(r.Consumed, r.ConsumeRate))
	row(c.Mode == Drain, "first delivery", r.FirstDelivery.Round(time.Microsecond).String())
	row(r.ConfirmLatency != nil, "confirm latency", r.ConfirmLatency.describe())
	row(r.EndToEndLatency != nil, "end to end", r.EndToEndLatency.describe())
	row(true, "broker CPU", r.describeCPU(r.BrokerCost))
	row(true, "broker memory", r.BrokerCost.describeMemory())
	row(true, "generator CPU", r.describeCPU(r.GeneratorCost))
	row(true, "checked", phrases{}.add(true, "count").add(c.Mode != Fill && c.Delay == 0, "order").add(c.Mode != Fill, "contents").String())
	return table.String()
}

// phrases is a list of which some items may not apply.
type phrases []string

func (p phrases) add(applies bool, phrase string) phrases {
	if applies {
		return append(p, phrase)
	}
	return p
}

func (p phrases) String() string { return strings.Join(p, ", ") }

func (c *Config) describeRun() string {
	return phrases{string(c.Mode), fmt.Sprint("seed ", c.Seed)}.
		add(c.Duration > 0, c.Duration.String()).
		add(c.Messages > 0, whole(float64(c.Messages))+" messages").
		add(c.FirstSequence > 0, fmt.Sprint("from sequence ", c.FirstSequence)).String()
}

func (c *Config) describeMessages() string {
	return phrases{whole(float64(c.BodyBytes)) + " bytes"}.
		add(c.JSONBodies, "JSON").add(!c.JSONBodies, "incompressible").
		add(c.Transient, "transient").add(!c.Transient, "persistent").
		add(c.Priorities > 0, fmt.Sprint(c.Priorities, " priorities")).
		add(c.Expiration > 0, "expiration "+c.Expiration.String()).
		add(c.Delay > 0, "delay "+c.Delay.String()).String()
}

func (c *Config) describeQueues() string {
	p := phrases{fmt.Sprintf("%d, from %s", c.Queues, c.QueueName(0))}.
		add(c.QueueType != "", c.QueueType).add(c.QueueMode != "", "mode "+c.QueueMode)
	for _, name := range slices.Sorted(maps.Keys(c.QueueArguments)) {
		p = append(p, name+"="+c.QueueArguments[name])
	}
	return p.add(c.ExchangeName() != "", strings.TrimSpace(c.ExchangeType+" exchange "+c.ExchangeName())).String()
}

func (c *Config) describePublishers() string {
	return phrases{fmt.Sprint(c.Publishers)}.
		add(c.InFlight > 0, fmt.Sprintf("confirms with %d in flight", c.InFlight)).add(c.InFlight == 0, "no confirms").
		add(c.Rate > 0, "offering "+whole(float64(c.Rate))+"/s").String()
}

func (c *Config) describeRate(count uint64, rate float64) string {
	return fmt.Sprintf("%s/s, %s/s, %s in all", whole(rate), humanize.IBytes(uint64(rate*float64(c.BodyBytes))), whole(float64(count)))
}

func (l *Latency) describe() string {
	if l == nil {
		return "unavailable"
	}
	ms := func(micros int64) float64 { return float64(micros) / 1000 }
	return fmt.Sprintf("p50 %.2f  p90 %.2f  p99 %.2f  p99.9 %.2f  max %.2f ms", ms(l.P50), ms(l.P90), ms(l.P99), ms(l.P999), ms(l.Max))
}

func (r *Result) describeCPU(c *Cost) string {
	messages := max(r.Published, r.Consumed)
	if c == nil || messages == 0 {
		return "unavailable"
	}
	return fmt.Sprintf("%.0f%% of a core, %.2f µs per message", 100*c.CPUSeconds/r.Elapsed.Seconds(), 1e6*c.CPUSeconds/float64(messages))
}

func (c *Cost) describeMemory() string {
	if c == nil {
		return "unavailable"
	}
	return fmt.Sprintf("anonymous %s (peak %s), resident %s (peak %s)",
		humanize.IBytes(c.AnonymousBytes), humanize.IBytes(c.PeakAnonymousBytes),
		humanize.IBytes(c.ResidentBytes), humanize.IBytes(c.PeakResidentBytes))
}

func whole(n float64) string { return humanize.Comma(int64(math.Round(n))) }
