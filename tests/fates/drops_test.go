package fates

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

func TestEveryDropIsCountedAndLogged(t *testing.T) {
	b := start(t)
	reject := func(queue string) { b.Must(b.Take(queue).Reject(false)) }
	b.Declare("full", refusesAbove(0))
	ways := map[string]struct {
		args amqp.Table
		drop func(queue string)
	}{
		"rejected":               {nil, reject},
		"expired":                {expiresNow, func(string) {}},
		"maxlen":                 {amqp.Table{"x-max-length": 0}, func(string) {}},
		"delivery_limit":         {amqp.Table{"x-delivery-limit": 0}, func(queue string) { b.crashWith(queue) }},
		"dead_letter_unroutable": {deadLettersVia("missing"), reject},
		"dead_letter_refused":    {deadLettersTo("full"), reject},
		"dead_letter_cycle":      {with(expiresNow, deadLettersTo("q.dead_letter_cycle")), func(string) {}},
		"queue_expired":          {amqp.Table{"x-expires": 1000}, func(string) {}},
		"purged":                 {nil, func(queue string) { b.api.Delete(client.Path("queues", "/", queue, "contents")) }},
		"queue_deleted":          {nil, func(queue string) { b.api.Delete(client.Path("queues", "/", queue)) }},
		"removed": {nil, func(queue string) {
			b.api.Succeed(http.MethodPost, client.Path("messages", "/", queue, "delete"), object{"all": true})
		}},
		"unroutable": {nil, func(string) { b.Send("amq.direct", "nowhere", client.Text("a")) }},
	}
	want := object{}
	for reason, way := range ways {
		b.Declare("q."+reason, way.args)
		b.Fill("q."+reason, "a")
		way.drop("q." + reason)
		want[reason] = 1.0
	}
	client.Await(t, "one drop for each reason", func() (any, bool) {
		dropped := b.api.Get("/api/overview")["messages_dropped"]
		return dropped, fmt.Sprint(dropped) == fmt.Sprint(want)
	})
	metrics := string(b.api.Succeed(http.MethodGet, "/metrics", nil))
	for reason := range ways {
		if line := fmt.Sprintf("warren_messages_dropped_total{reason=%q} 1\n", reason); !strings.Contains(metrics, line) {
			t.Errorf("the metrics lack %s", line)
		}
		logged := regexp.MustCompile(`dropped messages.*reason\W+` + reason + `\b`)
		client.Eventually(t, "a log line for "+reason, func() bool { return logged.MatchString(b.node.Log()) })
	}
}

func TestManyDropsTakeFewLogLines(t *testing.T) {
	b := start(t)
	b.Declare("brief", expiresNow)
	b.Fill("brief", numbered(300)...)
	b.awaitFigure("brief", 300, "messages_dropped", "expired")
	b.node.Stop()
	total := 0
	lines := regexp.MustCompile(`dropped messages.*count\W+(\d+)`).FindAllStringSubmatch(b.node.Log(), -1)
	for _, line := range lines {
		var count int
		_, err := fmt.Sscan(line[1], &count)
		b.Must(err)
		total += count
	}
	if len(lines) > 10 || total != 300 {
		t.Errorf("%d lines tell of %d drops", len(lines), total)
	}
}
