package bench

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
)

func wantError(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got error %v, want one that says %q", err, cause)
	}
}

func TestFlow(t *testing.T) {
	for name, change := range map[string]func(*Config){
		"defaults":         func(*Config) {},
		"one at a time":    func(c *Config) { c.InFlight, c.AckEvery = 1, 1 },
		"no confirms":      func(c *Config) { c.InFlight = 0 },
		"three publishers": func(c *Config) { c.Publishers = 3 },
		"several frames":   func(c *Config) { c.BodyBytes = 3 * wire.MinFrameMax },
		"JSON":             func(c *Config) { c.JSONBodies, c.BodyBytes = true, 500 },
		"fixed rate":       func(c *Config) { c.Rate = 10_000 },
		"properties":       func(c *Config) { c.Priorities, c.Expiration, c.Delay = 3, time.Hour, time.Second },
	} {
		t.Run(name, func(t *testing.T) {
			config := new(fakeBroker).start(t)
			change(&config)
			result, err := Run(t.Context(), config)
			if err != nil {
				t.Fatal(err)
			}
			if result.Published != 100 || result.Consumed != 100 || result.EndToEndLatency == nil ||
				(result.ConfirmLatency != nil) != (config.InFlight > 0) || strings.Contains(result.String(), "secret") {
				t.Errorf("got\n%s", result)
			}
		})
	}
}

func TestFillsContinueAndDrain(t *testing.T) {
	config := new(fakeBroker).start(t)
	for _, step := range []struct {
		mode                     Mode
		first, messages, drained uint64
	}{{Fill, 0, 100, 0}, {Fill, 100, 50, 0}, {Drain, 0, 0, 150}} {
		config.Mode, config.FirstSequence, config.Messages = step.mode, step.first, step.messages
		result, err := Run(t.Context(), config)
		if err != nil || result.Published != step.messages || result.Consumed != step.drained {
			t.Fatalf("%+v gave %v, %v", step, result, err)
		}
	}
	_, err := Run(t.Context(), config)
	wantError(t, err, "too few messages")
}

func TestMeanwhileEndsOrFailsAnOpenEndedRun(t *testing.T) {
	for _, want := range []error{nil, errors.New("the event failed")} {
		config := new(fakeBroker).start(t)
		config.Mode, config.Messages, config.Rate = Fill, 0, 100
		config.Meanwhile = func(context.Context) error { return want }
		result, err := Run(t.Context(), config)
		if !errors.Is(err, want) || err == nil && result.Config.Duration != 0 {
			t.Errorf("got %v, %v, want error %v", result, err, want)
		}
	}
}

func enqueueAt(at uint64, fault func(body []byte) [][]byte) *fakeBroker {
	return &fakeBroker{enqueue: func(n uint64, body []byte) [][]byte {
		if n == at {
			return fault(body)
		}
		return [][]byte{body}
	}}
}

func confirmAt(at uint64, answer wire.Method) *fakeBroker {
	return &fakeBroker{confirm: func(n uint64) wire.Method {
		if n == at {
			return answer
		}
		return &wire.BasicAck{DeliveryTag: n}
	}}
}

func drop([]byte) [][]byte { return nil }

func TestRunReportsFaults(t *testing.T) {
	for cause, broker := range map[string]*fakeBroker{
		"lost or reordered":       enqueueAt(50, drop),
		"repeated or reordered":   enqueueAt(50, func(body []byte) [][]byte { return [][]byte{body, body} }),
		"delivery 50 is damaged":  enqueueAt(50, func(body []byte) [][]byte { body[40]++; return [][]byte{body} }),
		"a body of 63 bytes":      enqueueAt(50, func(body []byte) [][]byte { return [][]byte{body[1:]} }),
		"basic.nack":              confirmAt(50, &wire.BasicNack{DeliveryTag: 50}),
		"message 49 twice":        confirmAt(50, &wire.BasicAck{DeliveryTag: 49}),
		"channel: 404 NOT_FOUND":  confirmAt(50, &wire.ChannelClose{ReplyCode: wire.NotFound, ReplyText: "NOT_FOUND"}),
		"connection: 320 goodbye": confirmAt(50, &wire.ConnectionClose{ReplyCode: wire.ConnectionForced, ReplyText: "goodbye"}),
	} {
		t.Run(cause, func(t *testing.T) {
			config := broker.start(t)
			config.BodyBytes = 64
			_, err := Run(t.Context(), config)
			wantError(t, err, cause)
		})
	}
}

func TestMonitorFailsAStallUnlessBlocked(t *testing.T) {
	config := DefaultConfig()
	m := &monitor{config: &config, tally: &tally{config: &config}}
	m.tally.published.Store(100)
	for _, now := range []snapshot{{at: time.Second}, {at: time.Hour, blocked: true}, {at: time.Hour + time.Second}} {
		now.published, now.consumed = 100, 99
		if err := m.checkMoving(now); err != nil {
			t.Fatalf("at %s: %v", now.at, err)
		}
	}
	wantError(t, m.checkMoving(snapshot{at: 2 * time.Hour, published: 100, consumed: 99}), "99 of 100 arrived")
}

func TestRunRefusesBadSettings(t *testing.T) {
	for cause, change := range map[string]func(*Config){
		"the mode":           func(c *Config) { c.Mode = "sideways" },
		"the body size":      func(c *Config) { c.JSONBodies = true },
		"queues must be":     func(c *Config) { c.Queues = 0 },
		"an ack must cover":  func(c *Config) { c.Prefetch = 1 },
		"a single consumer":  func(c *Config) { c.Mode, c.Consumers = Drain, 2 },
		"must have the form": func(c *Config) { c.URL = "localhost:5672" },
	} {
		config := new(fakeBroker).start(t)
		change(&config)
		_, err := Run(t.Context(), config)
		wantError(t, err, cause)
	}
}
