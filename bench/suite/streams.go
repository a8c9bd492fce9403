package suite

import (
	"context"
	"fmt"
	"strings"

	"github.com/warrenmq/warren/bench"
)

const streamType = "stream"

func streamsScenario(ctx context.Context, s *session) error {
	s.section.Method = fmt.Sprintf("Each broker has %d nodes on this machine, and a new stream has a copy on each. "+
		"Over AMQP 0-9-1, on the leader's node, one publisher fills it with 1,000 in flight, and then one reader goes through it from the start. "+
		"%s RabbitMQ's streams do not sync.", clusterNodes, s.raceMethod())
	return s.testbed.withClusters(ctx, []kind{quorum}, func(field field) error {
		for _, c := range field {
			c.queueType, c.column = streamType, strings.Replace(c.column, quorum.name, streamType, 1)
		}
		if err := s.warmUp(ctx, field); err != nil {
			return err
		}
		for round := range s.Rounds {
			for _, size := range bodySizes {
				runs, err := takeTurns(ctx, s, field, size.name, round, func(c *contestant) (streamRates, error) { return fillAndRead(ctx, s, c, size) })
				if err != nil {
					return err
				}
				rates := s.section.table(rateTable)
				rates.compare("Publishing, "+size.name, perSecond, figures(runs, func(r streamRates) float64 { return r.publishing }))
				rates.compare("Reading, "+size.name, perSecond, figures(runs, func(r streamRates) float64 { return r.reading }))
			}
		}
		return nil
	})
}

var bodySizes = []workload{{name: "16 B", bodyBytes: 16, inFlight: 1000}, {name: "1 KiB", bodyBytes: 1 << 10, inFlight: 1000}}

type streamRates struct{ publishing, reading float64 }

func fillAndRead(ctx context.Context, s *session, c *contestant, w workload) (rates streamRates, err error) {
	config, err := s.prepare(ctx, c, w)
	if err != nil {
		return rates, err
	}
	delete(c.queues, w.name) // The reader deletes it.
	var filled, read *bench.Result
	config.Mode = bench.Fill
	err = s.profiled(ctx, c, "publishing "+w.name, func() (err error) {
		filled, err = bench.Run(ctx, config)
		return err
	})
	if err != nil {
		return rates, err
	}
	config.Mode, config.Duration, config.Messages, config.Keep = bench.Drain, 0, filled.Published, false
	if read, err = bench.Run(ctx, config); err != nil {
		return rates, err
	}
	return streamRates{filled.PublishRate, read.ConsumeRate}, nil
}
