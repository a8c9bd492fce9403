package suite

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/bench"
)

func protocolsScenario(ctx context.Context, s *session) error {
	s.section.Method = fmt.Sprintf("Each broker has %d nodes on this machine with a copy on each, and clients use the leader's. "+
		"Over AMQP 1.0 a quorum queue has one sender with 1,000 in flight, and one receiver with a credit of 2,000 that accepts in ranges. "+
		"Over the stream protocol one publisher fills a new stream, in frames of 100 with 10,000 in flight, and then one reader with a credit of 10 chunks "+
		"goes through it. %s RabbitMQ's streams do not sync.", clusterNodes, s.raceMethod())
	b := s.testbed
	return b.withRabbits(ctx, b.peers.among(quorum), rabbitSetup{nodes: clusterNodes, management: true, streams: true}, func(rabbits []*contestant) error {
		return b.withCluster(ctx, nil, func(own nodes) error { return s.raceProtocols(ctx, append(field{warrenAcross(own)}, rabbits...)) })
	})
}

func (s *session) raceProtocols(ctx context.Context, f field) error {
	// The first round warms up, and is not counted.
	for round := range s.Rounds + 1 {
		rates := new(Table)
		if round > 0 {
			rates = s.section.table(rateTable)
		}
		for _, w := range bodySizes {
			row := "AMQP 1.0, " + w.name
			passed, err := takeTurns(ctx, s, f, row, max(round-1, 0), func(c *contestant) (float64, error) { return s.passAMQP10(ctx, c, w) })
			if err != nil {
				return err
			}
			rates.compare(row, perSecond, passed)
			row = "Stream protocol, " + w.name
			runs, err := takeTurns(ctx, s, f, row, max(round-1, 0), func(c *contestant) (streamRates, error) { return s.passStream(ctx, c, w) })
			if err != nil {
				return err
			}
			rates.compare(row+", publishing", perSecond, figures(runs, func(r streamRates) float64 { return r.publishing }))
			rates.compare(row+", reading", perSecond, figures(runs, func(r streamRates) float64 { return r.reading }))
		}
	}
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
	c.queueType, w.name, w.inFlight = streamType, "stream "+w.name, 10_000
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
			rates.reading, err = bench.ReadStream(ctx, address, config)
			return err
		})
	}
	return rates, errors.Join(err, deleteQueue(ctx, config.URL, config.QueueName(0)))
}
