//go:build external && linux

package differential

import (
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/client"
)

// examples has, for each allowed difference, sequences that show it.
var examples = map[difference][][]step{
	everyFeature: {
		{classicQueue("q0", ""), setPolicy("classic_queues", "delivery-limit=0")},
		{quorumQueue("q0", ""), fill("q0", 2), setPolicy("queues", "max-length=1 overflow=reject-publish-dlx")},
	},
	requeueInPlace:     {{quorumQueue("q0", ""), fill("q0", 2), hold, hold, settle{index: 1, verdict: requeue}, settle{verdict: requeue}}},
	requeueBeforeLimit: {{classicQueue("q0", "max-length=1"), subscribe, fill("q0", 2), settle{verdict: requeue}}},
	exactLengthLimits:  {{quorumQueue("q0", "max-length=1 overflow=reject-publish"), fill("q0", 2)}},
	defaultLimitKeeps:  {{quorumQueue("q0", ""), fill("q0", 1), fail{verdict: requeue, times: defaultDeliveryLimit + 1}}},
	policyAtOnce:       {{classicQueue("q0", ""), fill("q0", 2), setPolicy("queues", "max-length=1 overflow=reject-publish")}},
	zeroTTLInLine:      {{classicQueue("q0", ""), fill("q0", 1), setPolicy("queues", "message-ttl=0"), fill("q0", 1)}},
	expiryByPriority: {
		{usePriorities{}, classicQueue("q0", "max-priority=5"), urgent(toFirst), shortLived},
		{usePriorities{}, quorumQueue("q0", ""), urgent(toFirst), shortLived},
	},
	strictPriorities: {{usePriorities{}, quorumQueue("q0", ""), fill("q0", 1), publish{address: toFirst, count: 3, priority: 5}}},
	deadLetterOrder: {{
		usePriorities{}, classicQueue("q0", "max-priority=5"+intoSecond), classicQueue("q1", ""),
		fill("q0", 1), urgent(toFirst), setPolicy("queues", "max-length=0"),
	}},
	atLeastOnceAlone: {{
		quorumQueue("q0", "dead-letter-strategy=at-least-once"+intoSecond), fill("q0", 1), rejectOne, classicQueue("q1", ""), awaitRelease{},
	}},
	heldDeadLetters: {
		{quorumQueue("q0", atLeastOnce+intoSecond), fill("q0", 1), rejectOne, purge{queue: "q0"}},
		{
			quorumQueue("q0", ""), classicQueue("q1", ""), setPolicy("queues", atLeastOnce+" dead-letter-exchange=missing"),
			fill("q0", 1), rejectOne, setPolicy("queues", intoSecond), awaitRelease{},
		},
		{
			quorumQueue("q0", atLeastOnce+intoSecond), classicQueue("q2", ""),
			classicQueue("q1", "max-length=0 overflow=reject-publish-dlx dead-letter-exchange= dead-letter-routing-key=q2"),
			fill("q0", 1), rejectOne, awaitRetry{}, take{queue: "q2"},
		},
	},
	refusedCommit: {
		{
			classicQueue("q0", "max-length=1 overflow=reject-publish"), fill("q0", 1), get{channel: txChannel}, fill("q0", 1),
			settle{verdict: ack}, publish{address: inTransaction, count: 1}, commit{},
		},
		{quorumQueue("q0", ""), fill("q0", 2), setPolicy("queues", "max-length=1 overflow=reject-publish"), publish{address: inTransaction, count: 1}, commit{}},
	},
	commitAfterDelete: {{classicQueue("q0", ""), publish{address: inTransaction, count: 1}, deleteQueue{queue: "q0"}, classicQueue("q0", ""), commit{}}},
	freshDeadLetters:  {{quorumQueue("q0", intoSecond), quorumQueue("q1", ""), fill("q0", 1), rejectOne}},
	xDeathKeepsCounting: {{
		classicQueue("q0", "message-ttl=0"+intoSecond), classicQueue("q1", ""), fill("q0", 1), take{queue: "q1"}, republish{address: toFirst},
	}},
	consumerCount: {{quorumQueue("q0", ""), fill("q0", 1), hold}},
	getCount:      {{quorumQueue("q0", ""), fill("q0", 1), shortLived, hold}},
}

const (
	intoSecond  = " dead-letter-exchange= dead-letter-routing-key=q1"
	atLeastOnce = "dead-letter-strategy=at-least-once overflow=reject-publish"
)

var (
	toFirst       = address{key: "q0"}
	inTransaction = address{key: "q0", inTransaction: true}

	hold       = get{channel: firstChannel}
	subscribe  = consume{channel: firstChannel, prefetch: 1}
	rejectOne  = fail{verdict: reject, times: 1}
	shortLived = publish{address: toFirst, count: 1, expiration: "0"}
)

func fill(queue string, count int) step { return publish{address: address{key: queue}, count: count} }

func urgent(to address) step { return publish{address: to, count: 1, priority: 5} }

func classicQueue(name, arguments string) step {
	return declare{queue: name, arguments: parseFields(arguments)}
}

func quorumQueue(name, arguments string) step {
	return declare{queue: name, quorum: true, arguments: parseFields(arguments)}
}

// setPolicy sets one for the first queue.
func setPolicy(applyTo, definition string) step {
	return policy{name: "p", pattern: "^q0$", applyTo: applyTo, definition: parseFields(definition)}
}

// parseFields reads pairs such as "max-length=1 overflow=drop-head".
func parseFields(pairs string) (fields message.Table) {
	for pair := range strings.FieldsSeq(pairs) {
		name, value, _ := strings.Cut(pair, "=")
		if number, err := strconv.ParseInt(value, 10, 32); err == nil {
			fields = fields.With(name, message.Int32(int32(number)))
		} else {
			fields = fields.With(name, message.String(value))
		}
	}
	return fields
}

// awaitRetry gives RabbitMQ the time to send a dead letter again.
type awaitRetry struct{}

func (awaitRetry) run(*run) { time.Sleep(retryTime) }

// awaitRelease waits for Warren to pass on a dead letter that RabbitMQ no longer has.
type awaitRelease struct{}

func (awaitRelease) run(r *run) {
	if r.shown != "" {
		client.Eventually(r.t, "the dead letter", func() bool { return r.warren.depths([]*queue{r.queue("q1")})[0].MessageCount > 0 })
		r.finish(r.forecast())
	}
}

// showDifferences checks that each allowed difference is real, and that the comparison would otherwise fail on it.
func showDifferences(t *testing.T, s *servers) {
	var running sync.WaitGroup
	for name, sequences := range examples {
		running.Go(func() {
			t.Run(string(name), func(t *testing.T) {
				p := s.newPair(t)
				for _, steps := range sequences {
					showDifference(t, p, name, steps)
				}
			})
		})
	}
	running.Wait()
}

func showDifference(t *testing.T, p *pair, name difference, steps []step) {
	p.toShow = ""
	if r := p.judge(steps); r.failed() {
		t.Errorf("the difference is allowed, and yet the brokers disagree:\n%s", r.report())
	}
	p.toShow = name
	if r := p.play(steps, hastyPace); r.failed() {
		t.Logf("%s:\n%s", name, r.report())
	} else {
		t.Errorf("there is no difference, as the brokers agree on:\n%s", strings.Join(r.transcript, "\n"))
	}
}
