package migrate

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/policy"
)

// Choice selects queues. The zero value selects all.
type Choice struct {
	VHost          string
	Queues, Except *regexp.Regexp
}

func (c Choice) hasVHost(vhost definitions.Text) bool {
	return c.VHost == "" || c.VHost == string(vhost)
}

func (c Choice) has(q listedQueue) bool {
	name := string(q.Name)
	return c.hasVHost(q.VHost) && !strings.HasPrefix(name, namePrefix) &&
		(c.Queues == nil || c.Queues.MatchString(name)) && (c.Except == nil || !c.Except.MatchString(name))
}

type queueID struct{ VHost, Name definitions.Text }

func (id queueID) compare(other queueID) int {
	return cmp.Or(cmp.Compare(id.VHost, other.VHost), cmp.Compare(id.Name, other.Name))
}

// listedQueue is a queue as the source's API lists it.
type listedQueue struct {
	queueID
	Type       string
	Exclusive  bool
	AutoDelete bool `json:"auto_delete"`
	Arguments  definitions.Table
	// Policy is a name. RabbitMQ may leave EffectivePolicy out.
	Policy          definitions.Text
	EffectivePolicy definitions.Table `json:"effective_policy_definition"`
	// Ready is nil while the broker has no figures, as when the queue's node is down.
	Ready   *int64 `json:"messages_ready"`
	Unacked int64  `json:"messages_unacknowledged"`
	All     int64  `json:"messages"`
}

func (q listedQueue) ready() int64 {
	if q.Ready == nil {
		return 0
	}
	return *q.Ready
}

// waiting counts the messages that no consumer can have now: dead letters that no target has taken, and retries.
func (q listedQueue) waiting() int64 { return max(0, q.All-q.ready()-q.Unacked) }

// isEmpty says that a drain has nothing to take.
func (q listedQueue) isEmpty() bool { return q.Ready != nil && *q.Ready+q.Unacked == 0 }

func (q listedQueue) isStream() bool {
	return q.Type == policy.Stream || textOf(q.Arguments, "x-queue-type") == policy.Stream
}

// untouchable says why a drain must not consume from the queue, if so.
func (q listedQueue) untouchable() string {
	switch {
	case q.Exclusive:
		return "Only its own connection can read an exclusive queue."
	case q.AutoDelete:
		return "An auto-delete queue would be deleted, with its messages, if the drain were interrupted."
	case strings.HasPrefix(string(q.Name), "amq."):
		return "A queue that the broker named belongs to its client."
	case textOf(q.Arguments, "x-internal-purpose") == "federation":
		return "It holds messages for a federation link of another broker."
	}
	return ""
}

// census lists the chosen queues. Without statistics RabbitMQ asks each classic queue itself,
// where its usual figures are several seconds old.
func (s *site) census(ctx context.Context, choice Choice) ([]listedQueue, error) {
	return s.listQueues(ctx, choice, url.Values{"disable_stats": {"true"}, "enable_queue_totals": {"true"}})
}

func (s *site) listQueues(ctx context.Context, choice Choice, query url.Values) (queues []listedQueue, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err = read(ctx, s.api, &queues, "queues", query); err != nil {
		return nil, fmt.Errorf("listing the queues at %s: %w", s.api.Address(), err)
	}
	queues = slices.DeleteFunc(queues, func(q listedQueue) bool { return !choice.has(q) })
	slices.SortFunc(queues, func(a, b listedQueue) int { return a.compare(b.queueID) })
	return queues, nil
}

// delayers lists the exchanges that may be holding messages back.
func (s *site) delayers(ctx context.Context, choice Choice) ([]Delayer, error) {
	var exchanges []struct {
		Delayer
		Type string
	}
	if err := read(ctx, s.api, &exchanges, "exchanges", nil); err != nil {
		return nil, fmt.Errorf("listing the exchanges at %s: %w", s.api.Address(), err)
	}
	delayers := []Delayer{}
	for _, x := range exchanges {
		if x.Type != "x-delayed-message" || !choice.hasVHost(x.VHost) {
			continue
		}
		if x.Messages == nil && s.isWarren {
			x.Messages = s.countDelayed(ctx, x.Delayer)
		}
		delayers = append(delayers, x.Delayer)
	}
	return delayers, nil
}

// countDelayed returns nil if Warren cannot tell, as when the exchange's node is down.
func (s *site) countDelayed(ctx context.Context, x Delayer) *int64 {
	page, err := admin.Ask[admin.MessagePage](ctx, s.api, admin.Request{
		Method: http.MethodGet, Path: []string{"messages", string(x.VHost), string(x.Name)}, Query: url.Values{"kind": {"exchange"}, "count": {"1"}},
	})
	if err != nil {
		return nil
	}
	return new(int64(page.Total))
}
