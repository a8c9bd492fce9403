package link

import (
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/stats"
)

// shovelJSON is a plain shovel with more keys, which replace its own.
func shovelJSON(more string) string {
	return strings.TrimSuffix(`{"src-uri":"amqp://","src-queue":"in","dest-uri":"amqp://","dest-queue":"out",`+more, ",") + "}"
}

func mustParseShovel(t *testing.T, more string) *shovelDefinition {
	t.Helper()
	d, err := Limits{}.parseShovelJSON(shovelJSON(more), false)
	if err != nil {
		t.Fatalf("%s: %v", more, err)
	}
	return d
}

func TestShovelKeys(t *testing.T) {
	for more, holds := range map[string]func(*shovelDefinition) bool{
		``: func(d *shovelDefinition) bool {
			return d.prefetch == 1000 && d.ackMode == "on-confirm" && d.reconnectDelay == 5*time.Second && d.deleteAfter == deleteNever
		},
		`"prefetch-count":7,"delete-after":3,"add-forward-headers":true,"add-timestamp-header":true,"publish-properties":{"priority":1}`: func(d *shovelDefinition) bool {
			return d.prefetch == 7 && d.deleteAfter == 3 && d.addForwardHeaders && d.addTimestamp && len(d.properties) == 1
		},
		`"prefetch-count":7,"src-prefetch-count":8.0`: func(d *shovelDefinition) bool { return d.prefetch == 8 },
		`"src-prefetch-count":0`:                      func(d *shovelDefinition) bool { return d.prefetch == 65535 },
		`"reconnect-delay":0`:                         func(d *shovelDefinition) bool { return d.reconnectDelay < 0 },
		`"reconnect-delay":0.5`:                       func(d *shovelDefinition) bool { return d.reconnectDelay == time.Second/2 },
		`"src-delete-after":"12"`:                     func(d *shovelDefinition) bool { return d.deleteAfter == 12 },
		`"src-queue-args":[],"src-exchange":null`:     func(d *shovelDefinition) bool { return d.source.exchange == nil },
		`"src-uri":["amqp://a","amqp://b"]`:           func(d *shovelDefinition) bool { return len(d.source.uris) == 2 },
		`"src-consumer-args":{"x-priority":"-3"}`:     func(d *shovelDefinition) bool { return d.consumerArguments[0].Value == message.Int64(-3) },
		`"src-protocol":"local","src-uri":"amqp://u:p%40@localhost"`: func(d *shovelDefinition) bool {
			uri := d.source.uris[0]
			return uri.Local && uri.VHost == "/" && uri.User == "u" && uri.password == "p@"
		},
	} {
		if d := mustParseShovel(t, more); !holds(d) {
			t.Errorf("%s gave %+v", more, d)
		}
	}
}

var badShovels = map[string]string{
	`"src-uri":null`:                                   "src-uri: it is required",
	`"dest-uri":[]`:                                    "dest-uri: it is required",
	`"dest-uri":["amqp://u:s3cret@far",1]`:             "dest-uri: want a URI",
	`"dest-uri":"http://u:s3cret@far"`:                 "dest-uri: a URI starts with",
	`"dest-uri":"amqp://u:s3cret%@far"`:                "dest-uri: it is not a URI",
	`"dest-uri":"amqp://u:s3cret@near"`:                "dest-uri: near:5672 is not among",
	`"src-uri":"amqps://u:s3cret@far?keyfile=k"`:       "src-uri: only an administrator",
	`"src-queue":null`:                                 "src-queue: it or src-exchange is required",
	`"src-queue":""`:                                   "src-queue: want a queue's name",
	`"src-exchange":"x"`:                               "src-queue: it cannot go with src-exchange",
	`"dest-exchange":""`:                               "dest-queue: it cannot go with dest-exchange",
	`"dest-queue":"` + strings.Repeat("q", 256) + `"`:  "dest-queue: want text of at most 255",
	`"ack-mode":"amqp://u:s3cret@far"`:                 "ack-mode: want one of",
	`"prefetch-count":65536`:                           "prefetch-count: want",
	`"src-prefetch-count":1.5`:                         "src-prefetch-count: want",
	`"reconnect-delay":-1`:                             "reconnect-delay: want",
	`"reconnect-delay":"NaN"`:                          "reconnect-delay: want",
	`"src-delete-after":-1`:                            "src-delete-after: want",
	`"delete-after":1,"ack-mode":"no-ack"`:             "delete-after: a count cannot",
	`"dest-predeclared":1`:                             "dest-predeclared: want true or false",
	`"src-consumer-args":[1]`:                          "src-consumer-args: want a table",
	`"dest-queue-args":{"x-max-length":"many"}`:        "dest-queue-args: ",
	`"src-consumer-args":{"x-priority":"high"}`:        "src-consumer-args: ",
	`"publish-properties":{"expiration":"soon"}`:       "publish-properties: expiration: want",
	`"dest-publish-properties":{"delivery-mode":2}`:    `dest-publish-properties: unknown key "delivery-mode" (did you mean delivery_mode?)`,
	`"dest-protocol":"amqp10","dest-address":"/queue"`: "dest-protocol: amqp10 takes dest-address, and no queue or exchange; dest-uri: an amqp10 URI needs a host",
	`"src_queue":"q"`:                                  `unknown key "src_queue" (did you mean src-queue?)`,
	`"amqp://u:s3cret@far":1`:                          "unknown key",
}

func TestABadShovelIsRefusedByItsKey(t *testing.T) {
	for more, want := range badShovels {
		err := Limits{AllowedHosts: []string{"far"}}.CheckParameter(&meta.Parameter{Component: "shovel", JSON: shovelJSON(more)}, false)
		if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v, want %q", more, err, want)
		}
	}
}

func FuzzShovelDefinition(f *testing.F) {
	f.Add(shovelJSON(`"add-forward-headers":true,"publish-properties":{"type":"t","timestamp":1}`))
	f.Add(shovelJSON(`"src-queue":null,"src-exchange":"x","src-protocol":"local","src-uri":"amqp://h/v"`))
	for more := range badShovels {
		f.Add(shovelJSON(more))
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := Limits{}.parseShovelJSON(text, false)
		if err != nil {
			return
		}
		s := &shovel{id: stats.LinkID{Kind: stats.Shovel}, shovelDefinition: d}
		m := message.Message{Properties: []byte{0, 0}}
		s.rewriter(s.hop("c", d.source.uris[0], d.destination.uris[0]))(&m, false)
		if err := new(message.Properties).Parse(m.Properties); err != nil || d.prefetch < 1 || d.prefetch > 65535 || d.reconnectDelay == 0 {
			t.Errorf("%v from %+v", err, d)
		}
	})
}

func TestQueueLengthAllowsForLostAcks(t *testing.T) {
	for _, c := range []struct{ doubtful, length, want int64 }{{0, 500, 40}, {10, 40, 40}, {10, 43, 43}, {10, 500, 50}, {10, 0, 40}} {
		var q quota
		q.begin(deleteQueueLength, 100)
		q.count(60)
		q.doubtful = c.doubtful
		if q.begin(deleteQueueLength, c.length); q.left != c.want {
			t.Errorf("%+v: %d are left", c, q.left)
		}
	}
}
