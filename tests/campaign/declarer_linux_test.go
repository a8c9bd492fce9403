//go:build external

package campaign

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/cluster"
)

// nameLife is how long all nodes' clients contend for one name. It keeps each name's history short enough to check.
const nameLife = 2 * time.Second

// declarer is a client that changes and reads the metadata through one node.
type declarer struct {
	*machine
	conn    *amqp.Connection
	channel *amqp.Channel
}

func (r *run) changeMetadata(ctx context.Context, rng *rand.Rand, m *machine) {
	conn, err := m.connect(ctx)
	if err != nil {
		return
	}
	d := &declarer{machine: m, conn: conn}
	for rest(ctx, upTo(rng, 150*time.Millisecond)) && d.reopen() == nil {
		asked, send := d.choose(rng, !r.damaging)
		asked.node, asked.name = m.Name, fmt.Sprint(asked.name, "-", int(time.Since(r.began)/nameLife))
		// A node answers from its own copy, and says when that may be behind.
		began := time.Now()
		status, err := fetch[cluster.Status](ctx, m, "/api/cluster")
		if err != nil {
			return
		}
		answer := send(ctx, asked)
		if !status.Current {
			answer = unknown
		}
		r.history.answered(asked, began, answer)
	}
}

func (d *declarer) reopen() (err error) {
	if d.channel == nil || d.channel.IsClosed() {
		d.channel, err = d.conn.Channel()
	}
	return err
}

// choose leaves queues out unless asked, as a new one has too few copies to survive damage.
func (d *declarer) choose(rng *rand.Rand, queues bool) (request, func(context.Context, request) string) {
	switch kind := rng.IntN(10); {
	case kind == 0 && queues:
		return request{name: "queue", verb: pick(rng, declare, remove), value: pick(rng, "10", "20")}, d.onQueue
	case kind < 5:
		return request{name: "exchange", verb: pick(rng, declare, declare, probe, remove), value: pick(rng, "direct", "topic", "fanout")}, d.onExchange
	}
	return request{name: "parameter", verb: pick(rng, put, put, read, read, remove), value: strconv.Itoa(rng.IntN(1e6))}, d.onParameter
}

func (d *declarer) onExchange(_ context.Context, r request) string {
	switch r.verb {
	case declare:
		return answerOf(d.channel.ExchangeDeclare(r.name, r.value, true, false, false, false, nil), unknown)
	case probe:
		return answerOf(d.channel.ExchangeDeclarePassive(r.name, r.value, true, false, false, false, nil), absent)
	}
	return answerOf(d.channel.ExchangeDelete(r.name, false, false), unknown)
}

func (d *declarer) onQueue(_ context.Context, r request) string {
	var err error
	if limit, _ := strconv.Atoi(r.value); r.verb == declare {
		_, err = d.channel.QueueDeclare(r.name, true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-max-length": limit})
	} else {
		_, err = d.channel.QueueDelete(r.name, false, false, false)
	}
	return answerOf(err, unknown)
}

func answerOf(err error, ifNotFound string) string {
	switch refusal, _ := errors.AsType[*amqp.Error](err); {
	case err == nil:
		return done
	case refusal != nil && refusal.Code == amqp.PreconditionFailed:
		return refused
	case refusal != nil && refusal.Code == amqp.NotFound:
		return ifNotFound
	}
	return unknown
}

func (d *declarer) onParameter(ctx context.Context, r request) string {
	path := "/api/global-parameters/" + r.name
	answer := done
	var err error
	switch r.verb {
	case put:
		_, err = d.call(ctx, http.MethodPut, path, fmt.Sprintf(`{"value": %q}`, r.value))
	case remove:
		_, err = d.call(ctx, http.MethodDelete, path, "")
	default:
		var parameter struct{ Value string }
		parameter, err = fetch[struct{ Value string }](ctx, d.machine, path)
		answer = parameter.Value
	}
	if err != nil && !errors.Is(err, errNotFound) {
		return unknown
	}
	return answer
}
