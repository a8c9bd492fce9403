package suite

import (
	"context"
	"fmt"
	"time"
)

const (
	shovelPrefetch  = 1000
	shovelRoundTrip = 100 * time.Millisecond
	// peerShare divides a peer's messages, so that its runs last about as long as Warren's.
	peerShare = 8
	// leastShovelled leaves something to time after the first window, at any scale.
	leastShovelled = 5 * shovelPrefetch
)

// crossing is one workload for a shovel.
type crossing struct {
	name      string
	bodyBytes int
	messages  uint64
	pulled    bool
	roundTrip time.Duration
}

var nearCrossings = []crossing{
	{name: "16 B, pushed", bodyBytes: 16, messages: 200_000},
	{name: "16 B, pulled", bodyBytes: 16, messages: 200_000, pulled: true},
	{name: "1 KiB, pushed", bodyBytes: 1024, messages: 100_000},
	{name: "1 KiB, pulled", bodyBytes: 1024, messages: 100_000, pulled: true},
}

var distantCrossings = []crossing{
	{name: "16 B, pushed, 100 ms away", bodyBytes: 16, messages: 20_000, roundTrip: shovelRoundTrip},
	{name: "16 B, pulled, 100 ms away", bodyBytes: 16, messages: 20_000, roundTrip: shovelRoundTrip, pulled: true},
}

func (s *session) shovel(ctx context.Context) error {
	s.table.Method = fmt.Sprintf("A queue is filled with persistent, incompressible messages (%s of 16 B, or %s of 1 KiB), and a dynamic shovel "+
		"with on-confirm and prefetch %d moves them to a queue on a second broker. It runs on the source when pushed, and on the destination when pulled. "+
		"The rate is of the destination's growth after the first window; that queue must then hold each message once, intact and in order. "+
		"The last rows move %s messages, once, through a proxy that adds %s to the round trip, where a full window is %s msg/s.",
		number(float64(s.shovelled(nearCrossings[0].messages))), number(float64(s.shovelled(nearCrossings[2].messages))), shovelPrefetch,
		number(float64(s.shovelled(distantCrossings[0].messages))), shovelRoundTrip, number(shovelPrefetch/shovelRoundTrip.Seconds()))
	return s.withServer(ctx, nil, func(near *server) error {
		return s.withServer(ctx, nil, func(far *server) error {
			pairs := []sites{{near: near.url(), far: far.url(), api: "http://guest:guest@" + near.httpAddress}}
			if s.PeerAPI != "" {
				s.table.Method += fmt.Sprintf(" The pairs of brokers take turns. The peer uses classic queues, and without the proxy moves 1/%d as many messages.", peerShare)
				pairs = append(pairs, sites{near: s.PeerURL, far: s.PeerFarURL, api: s.PeerAPI})
			}
			return s.measureShovels(ctx, pairs)
		})
	})
}

func (s *session) shovelled(messages uint64) uint64 { return max(s.scaled(messages), leastShovelled) }

func (s *session) measureShovels(ctx context.Context, pairs []sites) error {
	for round := range s.Rounds {
		for _, c := range nearCrossings {
			s.announce(fmt.Sprintf("%s, round %d of %d", c.name, round+1, s.Rounds))
			if err := s.compareShovels(ctx, pairs, c, round); err != nil {
				return err
			}
		}
	}
	for _, c := range distantCrossings {
		s.announce(c.name)
		if err := s.compareShovels(ctx, pairs, c, 0); err != nil {
			return err
		}
	}
	return nil
}

// compareShovels runs a crossing between each pair of brokers. Warren's is the first.
func (s *session) compareShovels(ctx context.Context, pairs []sites, c crossing, round int) (err error) {
	rates, columns := make([]float64, len(pairs)), make([]string, len(pairs))
	for turn := range pairs {
		i := (turn + round) % len(pairs) // Neither always runs in the other's wake.
		config := s.config(c.bodyBytes)
		config.Name, config.Messages = "shovel", s.shovelled(c.messages)
		if i > 0 && c.roundTrip == 0 {
			config.Messages = s.shovelled(c.messages / peerShare)
		}
		if rates[i], columns[i], err = pairs[i].cross(ctx, config, c); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	columns[0] = "Warren"
	for i, rate := range rates {
		s.table.add(c.name, columns[i], perSecond, rate)
		if c.roundTrip > 0 {
			s.table.add(c.name+": of a full window", columns[i], percent, 100*rate*c.roundTrip.Seconds()/shovelPrefetch)
		}
	}
	if len(rates) > 1 && c.roundTrip == 0 {
		s.table.add(c.name, "Ratio", times, rates[0]/rates[1])
	}
	return nil
}
