package migrate

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/pcre"
)

const (
	noLimit = -1
	// defaultDeliveryLimit is a RabbitMQ 4 quorum queue's. To assume it of 3.x errs on the safe side.
	defaultDeliveryLimit = 20
)

// limits are those of a queue that can make it drop a message. Each may be noLimit.
type limits struct{ messages, bytes, returns int64 }

// limits works out those of the chosen queues. RabbitMQ shows a queue's effective policy only with
// its statistics, which a new queue lacks and which are seconds old, so the policies are read too.
func (s *site) limits(ctx context.Context, choice Choice) (map[queueID]limits, error) {
	query := url.Values{"disable_stats": {"true"}}
	if s.isWarren {
		query = url.Values{"columns": {"vhost,name,type,arguments,effective_policy_definition"}}
	}
	queues, err := s.listQueues(ctx, choice, query)
	if err != nil {
		return nil, err
	}
	var policies, operatorPolicies []definitions.Policy
	if !s.isWarren {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		err = cmp.Or(read(ctx, s.api, &policies, "policies", nil), read(ctx, s.api, &operatorPolicies, "operator-policies", nil))
	}
	if err != nil {
		return nil, fmt.Errorf("listing the policies at %s: %w", s.api.Address(), err)
	}
	named := map[queueID]definitions.Table{}
	for _, p := range policies {
		named[queueID{p.VHost, p.Name}] = p.Definition
	}
	operators := compileOperatorPolicies(operatorPolicies)
	found := make(map[queueID]limits, len(queues))
	for _, q := range queues {
		found[q.queueID] = q.limitsUnder(named[queueID{q.VHost, q.Policy}], operators.mayApplyTo(q))
	}
	return found, nil
}

// limitsUnder takes the lowest value of each limit, from the queue's arguments and all that may apply to it.
func (q listedQueue) limitsUnder(policy definitions.Table, operators []definitions.Table) limits {
	if q.isStream() {
		return limits{noLimit, noLimit, noLimit} // Its retention drops what the source's has dropped too.
	}
	policies := append([]definitions.Table{q.EffectivePolicy, policy}, operators...)
	lowest := func(key string) (limit int64, isSet bool) {
		values := []message.Value{valueOf(q.Arguments, "x-"+key)}
		for _, definition := range policies {
			values = append(values, valueOf(definition, key))
		}
		limit = noLimit
		for _, value := range values {
			number, isNumber := value.AsInt()
			isSet = isSet || isNumber
			if isNumber && number >= 0 && (limit == noLimit || number < limit) {
				limit = number
			}
		}
		return limit, isSet
	}
	l := limits{returns: noLimit}
	l.messages, _ = lowest("max-length")
	l.bytes, _ = lowest("max-length-bytes")
	if q.rejectsPublishes(policy, policies) {
		l.bytes = noLimit // The queue counts its bytes better than a drain can.
	}
	if q.Type == "quorum" {
		var isSet bool
		if l.returns, isSet = lowest("delivery-limit"); !isSet {
			l.returns = defaultDeliveryLimit
		}
	}
	return l
}

// rejectsPublishes reports whether a full queue is sure to refuse a message, whichever setting wins.
func (q listedQueue) rejectsPublishes(policy definitions.Table, all []definitions.Table) bool {
	const reject = "reject-publish"
	own := textOf(q.Arguments, "x-overflow")
	isOther := func(definition definitions.Table) bool {
		return cmp.Or(textOf(definition, "overflow"), reject) != reject
	}
	return cmp.Or(own, textOf(q.EffectivePolicy, "overflow"), textOf(policy, "overflow")) == reject && !slices.ContainsFunc(all, isOther)
}

type operatorPolicy struct {
	definitions.Policy
	matches func(name string) bool
}

// operatorPolicies has the highest priority first.
type operatorPolicies []operatorPolicy

func compileOperatorPolicies(listed []definitions.Policy) (all operatorPolicies) {
	for _, p := range listed {
		compiled := operatorPolicy{p, func(string) bool { return true }} // A pattern that Warren cannot judge may match.
		if pattern, err := pcre.Compile(*cmp.Or(p.Pattern, new(""))); err == nil {
			compiled.matches = pattern.Matches
		}
		all = append(all, compiled)
	}
	slices.SortFunc(all, func(a, b operatorPolicy) int { return cmp.Compare(b.Priority, a.Priority) })
	return all
}

// mayApplyTo returns each definition that RabbitMQ may have chosen, as it does not list its choice.
// It breaks ties in no set way, and passes over a policy with a key that the queue's type lacks.
func (all operatorPolicies) mayApplyTo(q listedQueue) (chosen []definitions.Table) {
	var certain *operatorPolicy
	for i, p := range all {
		if certain != nil && p.Priority < certain.Priority {
			break
		}
		if p.VHost != q.VHost || !slices.Contains([]string{"all", "queues", q.Type + "_queues"}, p.ApplyTo) || !p.matches(string(q.Name)) {
			continue
		}
		chosen = append(chosen, p.Definition)
		if !slices.ContainsFunc(p.Definition, isForOneType) {
			certain = &all[i]
		}
	}
	return chosen
}

func isForOneType(key message.Field) bool {
	return !slices.Contains([]string{"max-length", "max-length-bytes", "message-ttl", "expires", "overflow"}, key.Name)
}
