package suite

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/bench"
)

// streamInFlight is the default of RabbitMQ's stream-perf-test.
const streamInFlight = 10_000

func protocolsScenario(ctx context.Context, s *session) error {
	s.section.Method = fmt.Sprintf("Each broker has %d nodes on this machine with a copy on each, and clients use the leader's. "+
		"Over AMQP 1.0 a quorum queue has one sender with 1,000 in flight, and one receiver with a credit of 2,000 that accepts in ranges. "+
		"Over the stream protocol one publisher fills a new stream, in frames of 100 with 10,000 in flight, and then one reader with a credit of 10 chunks "+
		"goes through it, again and again, for as long. %s RabbitMQ's streams do not sync. "+
		"The disk's limit is a thread for each copy, which appends as many bodies as are in flight to a new file, and waits for fdatasync.", clusterNodes, s.raceMethod())
	return s.testbed.withClustersAs(ctx, []kind{quorum}, rabbitSetup{streams: true}, func(f field) error {
		for _, c := range f {
			c.column = strings.Replace(c.column, quorum.name, "quorum/stream", 1)
		}
		// The first round warms up, and is not counted.
		if err := s.raceProtocols(ctx, f, 0, new(Table), new(Table)); err != nil {
			return err
		}
		for round := range s.Rounds {
			if err := s.raceProtocols(ctx, f, round, s.section.table(rateTable), s.section.table("Against the disk")); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *session) raceProtocols(ctx context.Context, f field, round int, rates, disk *Table) error {
	for _, w := range bodySizes {
		if row := "AMQP 1.0, " + w.name; s.picked.MatchString(row) {
			passed, err := takeTurns(ctx, s, f, row, round, func(c *contestant) (float64, error) { return s.passAMQP10(ctx, c, w) })
			if err != nil {
				return err
			}
			rates.compare(row, perSecond, passed)
		}
		if row := "Stream protocol, " + w.name; s.picked.MatchString(row) {
			runs, err := takeTurns(ctx, s, f, row, round, func(c *contestant) (streamRates, error) { return s.passStream(ctx, c, w) })
			if err != nil {
				return err
			}
			rates.compare(row+", publishing", perSecond, figures(runs, func(r streamRates) float64 { return r.publishing }))
			rates.compare(row+", reading", perSecond, figures(runs, func(r streamRates) float64 { return r.reading }))
			if err := s.addShareOfAppends(disk, row, w, runs[0].value.publishing); err != nil {
				return err
			}
		}
	}
	return nil
}

// addShareOfAppends compares a stream's rate with the disk's. A stream only grows, so it has no old blocks to write over.
func (s *session) addShareOfAppends(t *Table, row string, w workload, rate float64) error {
	batches, err := syncedAppends(s.Dir, clusterNodes, w.bodyBytes*streamInFlight, s.runTime()/2)
	if err != nil {
		return err
	}
	limit := batches * streamInFlight
	t.add(row, "Append and fdatasync, each copy", perSecond, limit)
	t.add(row, "Warren's share", percent, 100*rate/limit)
	return nil
}

func (s *session) passAMQP10(ctx context.Context, c *contestant, w workload) (rate float64, err error) {
	c.queueType = quorum.queueType
	config, err := s.prepare(ctx, c, w)
	if err != nil {
		return 0, err
	}
	err = s.profiled(ctx, c, "amqp10 "+w.name, func() (err error) {
		rate, err = bench.RunAMQP10(ctx, config)
		return err
	})
	return rate, err
}

func (s *session) passStream(ctx context.Context, c *contestant, w workload) (rates streamRates, err error) {
	c.queueType, w.name, w.inFlight = streamType, "stream "+w.name, streamInFlight
	config, err := s.prepare(ctx, c, w)
	if err != nil {
		return rates, err
	}
	delete(c.queues, w.name)
	address := c.streamAddresses[slices.Index(c.nodeURLs, config.URL)]
	err = s.profiled(ctx, c, "publishing "+w.name, func() (err error) {
		config.Messages, rates.publishing, err = bench.FillStream(ctx, address, config)
		return err
	})
	if err == nil {
		err = s.profiled(ctx, c, "reading "+w.name, func() (err error) {
			rates.reading, err = rereadStream(ctx, address, config)
			return err
		})
	}
	return rates, errors.Join(err, deleteQueue(ctx, config.URL, config.QueueName(0)))
}

// rereadStream reads for the run's time, as one pass is over too soon to time well.
func rereadStream(ctx context.Context, address string, config bench.Config) (float64, error) {
	var messages, seconds float64
	for seconds < config.Duration.Seconds() {
		rate, err := bench.ReadStream(ctx, address, config)
		if err != nil {
			return 0, err
		}
		messages += float64(config.Messages)
		seconds += float64(config.Messages) / rate
	}
	return messages / seconds, nil
}
