package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/pcre"
)

// Upstreams is a policy's choice of upstreams. At most one field is set.
type Upstreams struct {
	Name, Set string
	Matches   func(name string) bool
}

// parseUpstreams returns nil for a policy that does not federate.
func parseUpstreams(definition message.Table) (chosen *Upstreams, err error) {
	for _, key := range definition {
		if !strings.HasPrefix(key.Name, "federation-upstream") {
			continue
		}
		if chosen != nil {
			return nil, errors.New("only one of federation-upstream, federation-upstream-set and federation-upstream-pattern may be set")
		}
		value, _ := key.Value.AsString()
		switch key.Name {
		case "federation-upstream":
			chosen = &Upstreams{Name: value}
		case "federation-upstream-set":
			chosen = &Upstreams{Set: value}
		default:
			pattern, err := pcre.Compile(value)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", key.Name, err)
			}
			chosen = &Upstreams{Matches: pattern.Matches}
		}
	}
	return chosen, nil
}

// Federated is an exchange, or else a queue, whose policy names upstreams.
type Federated struct {
	Exchange  *meta.Exchange
	Queue     *meta.Queue
	Upstreams *Upstreams
	// PolicyUser set the policy, and is empty for the operator.
	PolicyUser string
}

// Federates reports whether any of the policies names upstreams.
func (s *Set) Federates() bool {
	return slices.ContainsFunc(s.ordinary, func(p *policy) bool { return p.upstreams != nil })
}

// FederatedExchange reports whether an exchange is federated. The default one and internal ones never are.
func (s *Set) FederatedExchange(x *meta.Exchange) (Federated, bool) {
	chosen := choose(s.ordinary, exchangeTarget, x.Name)
	if chosen.upstreams == nil || x.Name == "" || x.Internal {
		return Federated{}, false
	}
	return Federated{Exchange: x, Upstreams: chosen.upstreams, PolicyUser: chosen.source.User}, true
}

// FederatedQueue reports whether a queue is federated. Exclusive ones, streams and federation's own buffers never are.
func (s *Set) FederatedQueue(q *meta.Queue) (Federated, bool) {
	chosen := choose(s.ordinary, targetOf(q), q.Name)
	_, isBuffer := q.Arguments.Get("x-internal-purpose")
	if chosen.upstreams == nil || q.Owner != "" || q.Type == Stream || isBuffer {
		return Federated{}, false
	}
	return Federated{Queue: q, Upstreams: chosen.upstreams, PolicyUser: chosen.source.User}, true
}
