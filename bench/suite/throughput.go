package suite

import (
	"context"
	"fmt"
	"time"

	"github.com/warrenmq/warren/bench"
)

const throughputRunTime = 5 * time.Second

type workload struct {
	name          string
	bodyBytes     int
	inFlight      int
	peerQueueType string
}

var workloads = []workload{
	{"16 B, 1,000 in flight", 16, 1000, "classic"},
	{"1 KiB, 1,000 in flight", 1024, 1000, "classic"},
	{"16 B, one confirm at a time", 16, 1, "quorum"},
}

func (s *session) throughput(ctx context.Context) error {
	base := s.config(0)
	base.Duration = time.Duration(s.scaled(uint64(throughputRunTime)))
	s.table.Method = fmt.Sprintf("One publisher of persistent, confirmed, incompressible messages, and one consumer with prefetch %d "+
		"that acks every %d. Each run publishes for %s, and its rate counts up to the last delivery. "+
		"After a round that is discarded, the brokers take turns, and a ratio is of one round's two runs.",
		base.Prefetch, base.AckEvery, base.Duration)
	if s.PeerURL != "" {
		s.table.Method += " The peer uses a classic queue with 1,000 in flight, and a quorum queue for one confirm at a time."
	}
	return s.withServer(ctx, nil, func(srv *server) error {
		for round := range s.Rounds + 1 {
			for _, w := range workloads {
				if err := s.compare(ctx, srv, base, w, round); err != nil {
					return fmt.Errorf("%s: %w", w.name, err)
				}
			}
		}
		return nil
	})
}

// compare runs a workload on each broker. Round zero only warms them up.
func (s *session) compare(ctx context.Context, srv *server, base bench.Config, w workload, round int) (err error) {
	s.announce(fmt.Sprintf("%s, round %d of %d", w.name, round, s.Rounds))
	base.BodyBytes, base.InFlight = w.bodyBytes, w.inFlight
	own, peer := base, base
	own.URL, own.BrokerPID = srv.url(), srv.pid()
	peer.URL, peer.QueueType = s.PeerURL, w.peerQueueType
	configs := []bench.Config{own}
	if s.PeerURL != "" {
		configs = append(configs, peer)
	}
	results := make([]*bench.Result, len(configs))
	for turn := range configs {
		i := (turn + round) % len(configs) // Neither always runs in the other's wake.
		if results[i], err = bench.Run(ctx, configs[i]); err != nil {
			return err
		}
	}
	if round == 0 {
		return nil
	}
	s.addThroughput(w.name, "Warren", results[0])
	if len(results) > 1 && results[1].ConsumeRate > 0 {
		s.addThroughput(w.name, results[1].Broker, results[1])
		s.table.add(w.name, "Ratio", times, results[0].ConsumeRate/results[1].ConsumeRate)
	}
	return nil
}

func (s *session) addThroughput(row, column string, r *bench.Result) {
	s.table.add(row, column, perSecond, r.ConsumeRate)
	if r.ConfirmLatency != nil {
		s.table.addTime(row+": median confirm", column, time.Duration(r.ConfirmLatency.P50)*time.Microsecond)
		s.table.addTime(row+": p99 confirm", column, time.Duration(r.ConfirmLatency.P99)*time.Microsecond)
	}
	if r.BrokerCost != nil && r.GeneratorCost != nil && r.Consumed > 0 {
		s.table.add(row+": broker CPU per message", column, microseconds, 1e6*r.BrokerCost.CPUSeconds/float64(r.Consumed))
		s.table.add(row+": generator CPU per message", column, microseconds, 1e6*r.GeneratorCost.CPUSeconds/float64(r.Consumed))
	}
}
