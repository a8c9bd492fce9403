package suite

import (
	"context"
	"fmt"
	"time"

	"github.com/warrenmq/warren/bench"
)

const featureMessages = 10_000_000

func featuresScenario(ctx context.Context, s *session) error {
	messages := s.scaled(featureMessages)
	s.section.Method = fmt.Sprintf("A new node is given %s persistent, confirmed 16 B messages that each have a time to live of an hour, "+
		"one of 10 priorities, or a random delay of up to an hour. The first two kinds are then drained and checked. "+
		"Of the delayed ones, those that fall due during the fill and the %s after it are consumed: none may be early, missing, "+
		"or behind one that was certainly due later.", number(float64(messages)), delayWatchTime)
	expiring, prioritised := s.config(backlogBodyBytes), s.config(backlogBodyBytes)
	expiring.Expiration, prioritised.Priorities = time.Hour, 10
	for i, config := range []bench.Config{expiring, prioritised} {
		column := [...]string{"TTL", "10 priorities"}[i]
		s.announce(column)
		err := s.testbed.withServer(ctx, nil, func(srv *server) error {
			return measureFeature(ctx, s, newQueue(srv, "features", config), messages, column)
		})
		if err != nil {
			return fmt.Errorf("%s: %w", column, err)
		}
	}
	s.announce(delayColumn)
	return s.testbed.withServer(ctx, nil, func(srv *server) error { return measureDelays(ctx, s, srv, messages) })
}

func measureFeature(ctx context.Context, s *session, q *queue, messages uint64, column string) error {
	filled, err := q.fill(ctx, messages)
	if err != nil {
		return err
	}
	drained, err := q.finish(ctx)
	if err != nil {
		return err
	}
	s.table.add("Fill", column, perSecond, filled.PublishRate)
	if filled.BrokerCost != nil && drained.BrokerCost != nil {
		s.table.addBytes("Anonymous memory, peak", column, max(filled.BrokerCost.PeakAnonymousBytes, drained.BrokerCost.PeakAnonymousBytes))
	}
	s.table.add("Drain", column, perSecond, drained.ConsumeRate)
	return nil
}
