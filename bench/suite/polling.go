package suite

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/warrenmq/warren/bench"
)

const (
	pollingRunTime  = 4 * time.Second
	pollInterval    = time.Second
	browsedMessages = 10_000_000
	pageMessages    = 50
)

var polledPaths = []string{"/api/overview", "/api/queues", "/api/connections", "/api/channels", "/metrics"}

func pollingScenario(ctx context.Context, s *session) error {
	runTime, depth := time.Duration(s.scaled(uint64(pollingRunTime))), s.scaled(browsedMessages)
	s.section.Method = fmt.Sprintf("Persistent, confirmed 16 B messages flow through one queue for %s at a time, in turn with and without "+
		"the API's overview, queues, connections and channels and /metrics fetched every second. Then a queue is filled with %s messages, "+
		"and a page of %d is fetched from its middle, at once and as the first request after each restart; the page cache stays warm.",
		runTime, number(float64(depth)), pageMessages)
	return s.testbed.withServer(ctx, nil, func(srv *server) error {
		for round := range s.Rounds {
			s.announce(fmt.Sprintf("flow, round %d of %d", round+1, s.Rounds))
			if err := comparePolling(ctx, s, srv, runTime, round); err != nil {
				return err
			}
		}
		return measurePages(ctx, s, newQueue(srv, "browsed", s.config(backlogBodyBytes)), depth)
	})
}

func comparePolling(ctx context.Context, s *session, srv *server, runTime time.Duration, round int) error {
	meanwhile := [2]func(context.Context) error{
		func(ctx context.Context) error { return sleep(ctx, runTime) },
		func(ctx context.Context) error { return srv.poll(ctx, runTime) },
	}
	var rates [2]float64
	for turn := range rates {
		i := (turn + round) % len(rates) // Neither always runs in the other's wake.
		config := s.config(backlogBodyBytes)
		config.URL, config.Meanwhile = srv.url(), meanwhile[i]
		result, err := bench.Run(ctx, config)
		if err != nil {
			return err
		}
		rates[i] = result.ConsumeRate
	}
	s.table.add("Flow", ownColumn, perSecond, rates[0])
	s.table.add("Flow while polled", ownColumn, perSecond, rates[1])
	s.table.add("Polled, of unpolled", ownColumn, percent, 100*rates[1]/rates[0])
	return nil
}

// poll fetches what a dashboard would, every second.
func (s *server) poll(ctx context.Context, over time.Duration) error {
	for end := time.Now().Add(over); time.Now().Before(end); {
		next := time.Now().Add(pollInterval)
		for _, path := range polledPaths {
			if _, err := s.fetch(ctx, path); err != nil {
				return err
			}
		}
		if err := sleep(ctx, min(time.Until(next), time.Until(end))); err != nil {
			return err
		}
	}
	return nil
}

func (s *server) fetch(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.httpAddress+path, nil)
	if err != nil {
		return nil, err
	}
	request.SetBasicAuth("guest", "guest")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }() // It has been read.
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, response.Status, body)
	}
	return body, err
}

func measurePages(ctx context.Context, s *session, q *queue, depth uint64) error {
	s.announce("fill and browse")
	if _, err := q.fill(ctx, depth); err != nil {
		return err
	}
	for range s.Rounds {
		if err := timePage(ctx, s, q, depth, "Page from the middle"); err != nil {
			return err
		}
	}
	for range s.Rounds {
		err := q.server.stop()
		if err == nil {
			err = q.server.start(ctx)
		}
		if err == nil {
			err = timePage(ctx, s, q, depth, "Page from the middle, after a restart")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func timePage(ctx context.Context, s *session, q *queue, depth uint64, row string) error {
	middle, started := depth/2, time.Now()
	body, err := q.server.fetch(ctx, fmt.Sprintf("/api/messages/%%2F/%s?offset=%d&count=%d", q.name(), middle, pageMessages))
	if err != nil {
		return err
	}
	s.table.addTime(row, ownColumn, time.Since(started))
	var page struct{ Messages []struct{ Position uint64 } }
	if err = json.Unmarshal(body, &page); err != nil {
		return err
	} else if uint64(len(page.Messages)) != min(pageMessages, depth-middle) || page.Messages[0].Position != middle {
		return fmt.Errorf("the page at %d has the positions %v", middle, page.Messages)
	}
	return nil
}
