package suite

import (
	"context"
	"fmt"
	"slices"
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

func shovelScenario(ctx context.Context, s *session) error {
	s.section.Method = fmt.Sprintf("A queue is filled with persistent, incompressible messages (%s of 16 B, or %s of 1 KiB), and a dynamic shovel "+
		"with on-confirm and prefetch %d moves them to a queue on a second broker. It runs on the source when pushed, and on the destination when pulled. "+
		"The rate is of the destination's growth after the first window; that queue must then hold each message once, intact and in order. "+
		"The last rows move %s messages, once, through a proxy that adds %s to the round trip, where a full window is %s msg/s.",
		number(float64(shovelled(s, nearCrossings[0].messages))), number(float64(shovelled(s, nearCrossings[2].messages))), shovelPrefetch,
		number(float64(shovelled(s, distantCrossings[0].messages))), shovelRoundTrip, number(shovelPrefetch/shovelRoundTrip.Seconds()))
	s.section.Method += fmt.Sprintf(" The pairs of brokers take turns. A peer uses classic queues, and without the proxy moves 1/%d as many messages.", peerShare)
	return s.testbed.withServer(ctx, nil, func(near *server) error {
		return s.testbed.withServer(ctx, nil, func(far *server) error {
			kinds := s.testbed.peers.among(classic)
			setup := rabbitSetup{nodes: 1, management: true, plugins: []string{"rabbitmq_shovel"}}
			return s.testbed.withRabbits(ctx, slices.Repeat(kinds, 2), setup, func(ends []*contestant) error {
				own := warrenOn(near)
				field, pairs := field{own}, map[*contestant]sites{own: {near.url(), far.url(), "http://guest:guest@" + near.httpAddress}}
				if len(ends) > 0 {
					field, pairs[ends[0]] = append(field, ends[0]), sites{ends[0].url, ends[1].url, ends[0].rabbit.Nodes[0].HTTPURL()}
				}
				return measureShovels(ctx, s, field, pairs)
			})
		})
	})
}

func shovelled(s *session, messages uint64) uint64 { return max(s.scaled(messages), leastShovelled) }

func measureShovels(ctx context.Context, s *session, field field, pairs map[*contestant]sites) error {
	for round := range s.Rounds {
		crossings := nearCrossings
		if round == s.Rounds-1 {
			crossings = slices.Concat(nearCrossings, distantCrossings)
		}
		for _, c := range crossings {
			if err := compareShovels(ctx, s, field, pairs, c, round); err != nil {
				return err
			}
		}
	}
	return nil
}

func compareShovels(ctx context.Context, s *session, field field, pairs map[*contestant]sites, c crossing, round int) error {
	rates, err := takeTurns(ctx, s, field, c.name, round, func(broker *contestant) (float64, error) {
		config := s.config(c.bodyBytes)
		config.Name, config.Messages = "shovel", shovelled(s, c.messages)
		if broker.peer && c.roundTrip == 0 {
			config.Messages = shovelled(s, c.messages/peerShare)
		}
		return pairs[broker].cross(ctx, config, c)
	})
	s.section.table(rateTable).compare(c.name, perSecond, rates)
	for i := 0; i < len(rates) && c.roundTrip > 0; i++ {
		s.section.table("Of a full window").add(c.name, rates[i].column, percent, 100*rates[i].value*c.roundTrip.Seconds()/shovelPrefetch)
	}
	return err
}
