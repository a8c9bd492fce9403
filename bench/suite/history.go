package suite

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/warrenmq/warren/bench"
	"github.com/warrenmq/warren/internal/admin"
)

const replayedMessages = 1_000_000

func historyScenario(ctx context.Context, s *session) error {
	s.section.Method = fmt.Sprintf("Each round passes %s messages through a new queue with `x-keep-acked`, and through one without, with 1,000 in flight. "+
		"It then replays them through the API, and the queue must deliver them all again, intact and in order.", number(float64(s.scaled(replayedMessages))))
	return s.testbed.withNodes(ctx, 1, nil, func(all nodes) error {
		for round := range s.Rounds {
			for _, size := range bodySizes {
				s.announce(fmt.Sprintf("%s, round %d of %d", size.name, round+1, s.Rounds))
				if err := measureHistory(ctx, s, all[0], size, round); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func measureHistory(ctx context.Context, s *session, n *node, size workload, round int) error {
	count, config := s.scaled(replayedMessages), s.config(size.bodyBytes)
	plain := newQueue(n.server, "plain", config)
	config.QueueArguments = map[string]string{"x-keep-acked": "1h"}
	keeping := newQueue(n.server, "keeping", config)
	results, err := inAlternateOrder(round, [2]*queue{plain, keeping}, func(q *queue) (*bench.Result, error) { return q.flow(ctx, count) })
	if err != nil {
		return err
	}
	rates := [2]float64{results[0].ConsumeRate, results[1].ConsumeRate}
	s.table.add("Without history", size.name, perSecond, rates[0])
	s.table.add("With history", size.name, perSecond, rates[1])
	s.table.add("With history, against without", size.name, percent, 100*rates[1]/rates[0])

	began := time.Now()
	if err := replayAll(ctx, n.api, keeping.name()); err != nil {
		return err
	}
	s.table.addTime("Replaying them", size.name, time.Since(began))
	keeping.head = 0
	if _, err := keeping.finish(ctx); err != nil {
		return err
	}
	return deleteQueue(ctx, n.url(), plain.name())
}

func replayAll(ctx context.Context, api *admin.Client, queue string) error {
	for action := (admin.HistoryAction{}); ; {
		body, err := json.Marshal(action)
		if err != nil {
			return err
		}
		done, err := admin.Ask[admin.MessageOutcome](ctx, api, admin.Request{Method: http.MethodPost, Path: []string{"messages", vhost, queue, "replay"}, Body: body})
		if done.Halted != "" {
			return errors.New(done.Halted)
		}
		if action.Cursor = done.Next; err != nil || done.Next == "" {
			return err
		}
	}
}
