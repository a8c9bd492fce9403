package suite

import (
	"context"
	"fmt"
	"time"

	"github.com/warrenmq/warren/bench"
	"github.com/warrenmq/warren/bench/internal/client"
	"github.com/warrenmq/warren/bench/internal/process"
)

const (
	// warmUpFraction shortens the round that is discarded.
	warmUpFraction = 3
)

// contestant is a way to a replicated queue.
type contestant struct {
	column    string // A peer's follows the name that it announces.
	queueType string
	peer      bool
	pids      []int // Empty if they are not to be found on this machine.
	firstURL  string
	// clientURL says where to connect, once the queue has been declared through firstURL.
	clientURL func(ctx context.Context, queue string) (string, error)
}

// outcome is a contestant's run.
type outcome struct {
	*bench.Result
	written uint64
}

func (s *session) replicated(ctx context.Context) error {
	runTime := time.Duration(s.scaled(uint64(clusterRunTime)))
	s.table.Method = fmt.Sprintf("Each broker has %d nodes on this machine, and each run a new queue with a copy on every node: "+
		"a quorum queue, or the peer's classic queue under `ha-mode: all`. One publisher of persistent, confirmed, incompressible messages "+
		"and one acking consumer use it for %s, on the leader's node unless the column says otherwise. "+
		"Bytes written are `write_bytes` in /proc/PID/io. "+
		"After a short round that is discarded, the brokers take turns, and a ratio is of Warren's run to the peer's in one round.",
		clusterNodes, runTime)
	return s.withCluster(ctx, nil, func(own nodes) error {
		field := s.contestants(own)
		for round := range s.Rounds + 1 {
			for _, w := range workloads {
				config := s.config(w.bodyBytes)
				config.Name, config.InFlight, config.Duration = "replicated", w.inFlight, runTime
				if err := s.race(ctx, field, config, w.name, round); err != nil {
					return fmt.Errorf("%s: %w", w.name, err)
				}
			}
		}
		return nil
	})
}

func (s *session) contestants(own nodes) []contestant {
	warren := func(column string, pick func(leader *node, followers nodes) *node) contestant {
		return contestant{column: column, queueType: "quorum", pids: own.pids(), firstURL: own[0].url(),
			clientURL: func(ctx context.Context, queue string) (string, error) {
				leader, followers, err := own.roles(ctx, queue, clusterNodes)
				if err != nil {
					return "", err
				}
				return pick(leader, followers).url(), nil
			}}
	}
	field := []contestant{
		warren("Warren", func(leader *node, _ nodes) *node { return leader }),
		warren("Warren, through a follower", func(_ *node, followers nodes) *node { return followers[0] }),
	}
	if len(s.PeerCluster) > 0 {
		field = append(field, peerContestant("quorum", "quorum", s.PeerCluster))
	}
	if len(s.PeerMirrored) > 0 {
		field = append(field, peerContestant("mirrored", "classic", s.PeerMirrored))
	}
	return field
}

// peerContestant relies on RabbitMQ's default, by which a queue is led where it was declared.
func peerContestant(column, queueType string, urls []string) contestant {
	return contestant{column: column, queueType: queueType, peer: true, pids: listeners(urls), firstURL: urls[0],
		clientURL: func(context.Context, string) (string, error) { return urls[0], nil }}
}

// listeners returns the processes behind the URLs, or nil unless it finds them all.
func listeners(urls []string) (pids []int) {
	for _, url := range urls {
		endpoint, err := client.ParseURL(url)
		if err != nil {
			return nil
		}
		pid, err := process.Listening(endpoint.Address)
		if err != nil {
			return nil
		}
		pids = append(pids, pid)
	}
	return pids
}

// race runs a workload on each contestant. Round zero only warms them up.
func (s *session) race(ctx context.Context, field []contestant, config bench.Config, row string, round int) (err error) {
	s.announce(fmt.Sprintf("%s, round %d of %d", row, round, s.Rounds))
	if round == 0 {
		config.Duration = max(config.Duration/warmUpFraction, 1)
	}
	outcomes := make([]outcome, len(field))
	for turn := range field {
		i := (turn + round) % len(field) // The order changes from round to round.
		if outcomes[i], err = field[i].run(ctx, config); err != nil {
			return fmt.Errorf("%s: %w", field[i].column, err)
		}
	}
	for i := 0; i < len(field) && round > 0; i++ {
		s.addOutcome(row, field[i], outcomes[i], outcomes[0].ConsumeRate)
	}
	return nil
}

func (c contestant) run(ctx context.Context, config bench.Config) (o outcome, err error) {
	config.QueueType = c.queueType
	if err = place(ctx, config, c.firstURL); err != nil {
		return o, err
	}
	if config.URL, err = c.clientURL(ctx, config.QueueName(0)); err != nil {
		return o, err
	}
	config.FirstSequence = 1
	o.written, err = mostWritten(c.pids, func() (err error) {
		o.Result, err = bench.Run(ctx, config)
		return err
	})
	if err == nil && o.Consumed == 0 {
		err = fmt.Errorf("%s is too short to send anything", config.Duration)
	}
	return o, err
}

func (s *session) addOutcome(row string, c contestant, o outcome, ownRate float64) {
	column := c.column
	if c.peer {
		column = o.Broker + ", " + column
	}
	s.table.add(row, column, perSecond, o.ConsumeRate)
	if c.peer {
		s.table.add(row+": Warren's ratio", column, times, ownRate/o.ConsumeRate)
	}
	s.table.addTime(row+": median confirm", column, time.Duration(o.ConfirmLatency.P50)*time.Microsecond)
	s.table.addTime(row+": p99 confirm", column, time.Duration(o.ConfirmLatency.P99)*time.Microsecond)
	if o.Config.BodyBytes == bulkBodyBytes {
		s.addWritten(row+": written by the busiest node, against the bodies", column, o.written, o.Published)
	}
}

// addWritten adds bytes written for each byte of some 1 KiB messages, if they could be read.
func (s *session) addWritten(row, column string, written, messages uint64) {
	if written > 0 {
		s.table.add(row, column, times, float64(written)/float64(messages*bulkBodyBytes))
	}
}
