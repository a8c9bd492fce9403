package suite

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/bench"
	"github.com/warrenmq/warren/bench/internal/client"
)

const (
	shovelPath   = "/api/parameters/shovel/%2F/warren-bench"
	arrivalsPoll = 5 * time.Millisecond
	apiTimeout   = 30 * time.Second
)

// sites is the URLs of two brokers' default vhosts, and of the API of the near one, which runs the shovel.
type sites struct{ near, far, api string }

type shovelDefinition struct {
	SourceURI        string `json:"src-uri"`
	SourceQueue      string `json:"src-queue"`
	DestinationURI   string `json:"dest-uri"`
	DestinationQueue string `json:"dest-queue"`
	Prefetch         int    `json:"src-prefetch-count"`
	AckMode          string `json:"ack-mode"`
}

// cross fills a queue, shovels it to the other broker and checks it there. It returns the rate.
func (s sites) cross(ctx context.Context, config bench.Config, c crossing) (rate float64, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	farURI, err := linkURI(ctx, s.far, c.roundTrip)
	if err != nil {
		return 0, err
	}
	queue, fill, drain := config.QueueName(0), config, config
	definition := shovelDefinition{"amqp://", queue, farURI, queue, shovelPrefetch, "on-confirm"}
	fill.Mode, fill.URL, drain.Mode, drain.URL, drain.Messages = bench.Fill, s.near, bench.Drain, s.far, 0
	if c.pulled {
		fill.URL, drain.URL = drain.URL, fill.URL
		definition.SourceURI, definition.DestinationURI = definition.DestinationURI, definition.SourceURI
	}
	if _, err = bench.Run(ctx, fill); err != nil {
		return 0, err
	}
	if rate, err = s.timeShovel(ctx, definition, drain.URL, fill); err != nil {
		return 0, err
	}
	drained, err := bench.Run(ctx, drain)
	if err != nil {
		return 0, err
	} else if drained.Consumed != config.Messages {
		return 0, fmt.Errorf("%d messages arrived, not %d", drained.Consumed, config.Messages)
	}
	return rate, deleteQueue(ctx, fill.URL, queue)
}

// linkURI returns the URI by which a shovel reaches a broker that is a round trip away.
func linkURI(ctx context.Context, broker string, roundTrip time.Duration) (string, error) {
	endpoint, err := client.ParseURL(broker)
	if err != nil {
		return "", err
	}
	uri, _ := url.Parse(broker) // It has just been parsed.
	if uri.User == nil {
		uri.User = url.UserPassword("guest", "guest")
	}
	uri.Path = "" // To RabbitMQ a lone slash is the vhost with an empty name.
	if roundTrip > 0 {
		uri.Host, err = distantAddress(ctx, endpoint.Address, roundTrip)
	}
	return uri.String(), err
}

// timeShovel runs a shovel until a fill has reached a new queue at the destination.
func (s sites) timeShovel(ctx context.Context, definition shovelDefinition, destination string, fill bench.Config) (rate float64, err error) {
	body, err := json.Marshal(map[string]shovelDefinition{"value": definition})
	if err != nil {
		return 0, err
	}
	err = withConn(ctx, destination, func(conn *client.Conn) (err error) {
		if _, err = client.Call[*wire.QueueDeleteOk](conn, &wire.QueueDelete{Queue: definition.DestinationQueue}); err != nil {
			return err
		}
		if _, err = client.Call[*wire.QueueDeclareOk](conn, &wire.QueueDeclare{Queue: definition.DestinationQueue, Durable: true}); err != nil {
			return err
		}
		// RabbitMQ may answer only after its shovel has begun, so the clock does not wait for that.
		defining := make(chan error, 1)
		watching, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() {
			err := s.request(ctx, http.MethodPut, body)
			if defining <- err; err != nil {
				cancel()
			}
		}()
		rate, err = timeArrivals(watching, conn, fill)
		if refusal := <-defining; refusal != nil {
			return refusal
		}
		return errors.Join(err, s.request(context.WithoutCancel(ctx), http.MethodDelete, nil))
	})
	return rate, err
}

// timeArrivals returns how fast a queue grows from its first window to the whole fill.
func timeArrivals(ctx context.Context, conn *client.Conn, fill bench.Config) (float64, error) {
	var first, last uint64
	var started time.Time
	for grew := time.Now(); time.Since(grew) < fill.StallTimeout; {
		state, err := client.Call[*wire.QueueDeclareOk](conn, &wire.QueueDeclare{Queue: fill.QueueName(0), Passive: true})
		if err != nil {
			return 0, err
		}
		if depth := uint64(state.MessageCount); depth > last {
			last, grew = depth, time.Now()
		}
		switch {
		case last >= fill.Messages && first == 0:
			return 0, errors.New("the messages arrived too quickly to time: raise the scale")
		case last >= fill.Messages:
			return float64(last-first) / time.Since(started).Seconds(), nil
		case last >= shovelPrefetch && first == 0:
			first, started = last, grew
		}
		if err := sleep(ctx, arrivalsPoll); err != nil {
			return 0, err
		}
	}
	return 0, fmt.Errorf("the shovel stalled after %d of %d messages", last, fill.Messages)
}

// request sets or deletes the shovel.
func (s sites) request(ctx context.Context, method string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(s.api, "/")+shovelPath, bytes.NewReader(body))
	if err != nil {
		// The parser's own error would quote the password.
		return errors.New("the API's URL must have the form http[s]://user:password@host:port")
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: apiTimeout}).Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }() // It has been read.
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, shovelPath, response.Status, answer)
	}
	return err
}
