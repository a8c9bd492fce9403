package broker

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue/fsm"
)

// policyValue is the JSON of a policy's or an operator policy's parameter.
type policyValue struct {
	Pattern    *string                    `json:"pattern"`
	ApplyTo    string                     `json:"apply-to"`
	Definition map[string]json.RawMessage `json:"definition"`
	Priority   int64                      `json:"priority"`
}

type policy struct {
	source        *meta.Parameter
	name, applyTo string
	priority      int64
	matches       pattern
	// definition has its whole numbers, texts and lists of texts.
	definition message.Table
	// upstreams is nil unless it federates.
	upstreams *Upstreams
}

func anything(message.Value) string { return "" }

// policyKeys are those that either RabbitMQ 3 or 4 accepts, with whether an operator policy may have them.
var policyKeys = map[string]struct {
	rule     rule
	operator bool
}{
	"message-ttl":                   {nonNegative, true},
	"expires":                       {positive, true},
	"max-length":                    {nonNegative, true},
	"max-length-bytes":              {nonNegative, true},
	"max-in-memory-length":          {nonNegative, true},
	"max-in-memory-bytes":           {nonNegative, true},
	"delivery-limit":                {anyInteger, true},
	"overflow":                      {oneOf("invalid_overflow", overflowModes...), true},
	"queue-version":                 {positive, true},
	"target-group-size":             {positive, true},
	"ha-mode":                       {oneOf("invalid_ha_mode", "all", "exactly", "nodes"), true},
	"ha-params":                     {anything, true},
	"ha-sync-mode":                  {oneOf("invalid_sync_mode", "manual", "automatic"), true},
	"ha-sync-batch-size":            {positive, false},
	"ha-promote-on-shutdown":        {oneOf("invalid_promotion", "always", "when-synced"), false},
	"ha-promote-on-failure":         {oneOf("invalid_promotion", "always", "when-synced"), false},
	"alternate-exchange":            {shortText, false},
	"dead-letter-exchange":          {shortText, false},
	"dead-letter-routing-key":       {shortText, false},
	"dead-letter-strategy":          {oneOf("invalid_dlx_strategy", "at-most-once", "at-least-once"), false},
	"queue-mode":                    {oneOf("invalid_queue_mode", "default", "lazy"), false},
	"consumer-timeout":              {nonNegative, false},
	"queue-master-locator":          {locatorRule, false},
	"queue-leader-locator":          {locatorRule, false},
	"federation-upstream":           {anyText, false},
	"federation-upstream-set":       {anyText, false},
	"federation-upstream-pattern":   {anyText, false},
	"initial-cluster-size":          {positive, false},
	"max-age":                       {anyText, false},
	"stream-max-segment-size-bytes": {nonNegative, false},
	"stream-filter-size-bytes":      {nonNegative, false},
}

var policyTargets = []string{"all", "exchanges", "queues", "classic_queues", "quorum_queues", "streams"}

func parsePolicy(p *meta.Parameter) (*policy, error) {
	var value policyValue
	if err := json.Unmarshal([]byte(p.JSON), &value); err != nil {
		return nil, fmt.Errorf("not a policy: %w", err)
	}
	parsed := &policy{source: p, name: p.Name, applyTo: cmp.Or(value.ApplyTo, "all"), priority: value.Priority}
	switch {
	case value.Pattern == nil:
		return nil, errors.New("pattern is missing")
	case len(value.Definition) == 0:
		return nil, errors.New("no policy provided")
	case !slices.Contains(policyTargets, parsed.applyTo):
		return nil, fmt.Errorf("apply-to '%s' unrecognised; should be one of: %s", parsed.applyTo, strings.Join(policyTargets, ", "))
	}
	var unknown []string
	for _, key := range slices.Sorted(maps.Keys(value.Definition)) {
		known, setting := policyKeys[key], settingOf(value.Definition[key])
		if known.rule == nil || p.Component == meta.OperatorPolicyComponent && !known.operator {
			unknown = append(unknown, fmt.Sprintf("{<<%q>>,%s}", key, value.Definition[key]))
		} else if problem := known.rule(setting); problem != "" {
			return nil, fmt.Errorf("%s is not a valid %s: %s", value.Definition[key], key, problem)
		}
		parsed.definition = append(parsed.definition, message.Field{Name: key, Value: setting})
	}
	if len(unknown) > 0 {
		return nil, fmt.Errorf("[%s] are not recognised policy settings", strings.Join(unknown, ","))
	}
	if err := validateMirroring(parsed.definition); err != nil {
		return nil, err
	}
	var err error
	if parsed.upstreams, err = parseUpstreams(parsed.definition); err != nil {
		return nil, err
	}
	parsed.matches, err = compilePattern(*value.Pattern)
	return parsed, err
}

func settingOf(raw json.RawMessage) message.Value {
	var text *string
	var list []string
	if n, err := strconv.ParseInt(string(raw), 10, 64); err == nil {
		return message.Int64(n)
	} else if json.Unmarshal(raw, &text) == nil && text != nil {
		return message.String(*text)
	} else if json.Unmarshal(raw, &list) == nil && list != nil {
		values := make([]message.Value, len(list))
		for i, item := range list {
			values[i] = message.String(item)
		}
		return message.Array(values...)
	}
	return message.Void()
}

// foreignKeys are those that RabbitMQ's queues of each type lack. A key that only Warren has is never listed.
var foreignKeys = map[string][]string{
	"classic_queues": {
		"delivery-limit", "dead-letter-strategy", "max-in-memory-length", "max-in-memory-bytes", "target-group-size",
		"max-age", "stream-max-segment-size-bytes", "initial-cluster-size",
	},
	"quorum_queues": {
		"queue-mode", "ha-mode", "ha-params", "ha-sync-mode", "ha-promote-on-shutdown", "ha-promote-on-failure", "queue-master-locator",
		"max-age", "stream-max-segment-size-bytes", "initial-cluster-size",
	},
}

func (p *policy) covers(target string) bool {
	return p.applyTo == "all" || p.applyTo == target || p.applyTo == "queues" && target != "exchanges"
}

// choose returns the first policy that fits, or an empty one. Target is "exchanges", or a queue's
// type followed by "_queues". A policy with a key of another type is passed over, unless it names this type.
func choose(policies []*policy, target, name string) policy {
	for _, p := range policies {
		if p.covers(target) && (p.applyTo == target || !hasAny(p.definition, foreignKeys[target])) && p.matches(name) {
			return *p
		}
	}
	return policy{}
}

// chooseAny is choose as format 1 did it, whatever a policy's keys.
func chooseAny(policies []*policy, target, name string) policy {
	for _, p := range policies {
		if p.covers(target) && p.matches(name) {
			return *p
		}
	}
	return policy{}
}

// policySet is a virtual host's policies, each kind with the highest priority first.
type policySet struct{ policies, operatorPolicies []*policy }

// change applies a parameter that has been put or else removed, if it is a policy.
func (s *policySet) change(p *meta.Parameter, put bool) {
	switch p.Component {
	case meta.PolicyComponent:
		s.policies = replacePolicy(s.policies, p, put)
	case meta.OperatorPolicyComponent:
		s.operatorPolicies = replacePolicy(s.operatorPolicies, p, put)
	}
}

// queuePolicies is the names of a queue's policy and operator policy, and what they ask together.
type queuePolicies struct {
	own, operator string
	merged        message.Table
}

// policiesOf is for a caller that holds the metadata lock.
func (b *Broker) policiesOf(v *vhost, q *meta.Queue) queuePolicies {
	return v.policiesOf(q, b.meta.FeatureLevel() >= featureLevel)
}

// policiesOf merges a queue's policy and operator policy: the lower of two
// limits wins, the larger of two group sizes, and otherwise the operator.
func (s *policySet) policiesOf(q *meta.Queue, upgraded bool) queuePolicies {
	pick := choose
	if !upgraded {
		pick = chooseAny
	}
	chosen, operator := pick(s.policies, q.Type+"_queues", q.Name), pick(s.operatorPolicies, q.Type+"_queues", q.Name)
	merged := chosen.definition
	for _, field := range operator.definition {
		if operatorWins(field, integer(merged, field.Name)) {
			merged = merged.With(field.Name, field.Value)
		}
	}
	return queuePolicies{chosen.name, operator.name, merged}
}

func operatorWins(field message.Field, own fsm.Limit) bool {
	imposed, isNumber := field.Value.AsInt()
	switch {
	case !isNumber || !own.Set || field.Name == "queue-version":
		return true
	case field.Name == "target-group-size", field.Name == "ha-params", imposed < 0, own.Value < 0:
		return imposed > own.Value // A negative limit is none.
	default:
		return imposed < own.Value
	}
}

// vhostLimits is the JSON of a virtual host's limits. A negative one is none.
type vhostLimits struct {
	MaxConnections *int `json:"max-connections"`
	MaxQueues      *int `json:"max-queues"`
}

func reached(limit *int, count int) bool { return limit != nil && *limit >= 0 && count >= *limit }

func parseVHostLimits(p *meta.Parameter) (limits vhostLimits, err error) {
	decoder := json.NewDecoder(strings.NewReader(p.JSON))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&limits); err != nil {
		return vhostLimits{}, fmt.Errorf("limits are the integers max-connections and max-queues: %w", err)
	}
	return limits, nil
}

// parameterChanged applies a parameter that has been put, or else removed.
func (b *Broker) parameterChanged(p *meta.Parameter, put bool) {
	v := b.vhosts[p.VHost]
	switch p.Component {
	case "":
		b.globalChanged(p, put)
	case meta.VHostLimitsComponent:
		if v.limits = (vhostLimits{}); put {
			v.limits, _ = parseVHostLimits(p) // It was checked when it was defined.
		}
	case meta.PolicyComponent, meta.OperatorPolicyComponent:
		b.removals.note() // It may take an alternate exchange away.
		v.change(p, put)
		b.applyPolicies(v)
	}
}

func replacePolicy(policies []*policy, p *meta.Parameter, put bool) []*policy {
	policies = slices.DeleteFunc(policies, func(other *policy) bool { return other.name == p.Name })
	if parsed, err := parsePolicy(p); put && err == nil {
		policies = append(policies, parsed)
	}
	slices.SortFunc(policies, func(a, b *policy) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), strings.Compare(a.name, b.name))
	})
	return policies
}

// applyPolicies waits for the end of the command: between two of its changes a
// queue could meet a limit that neither the old policies nor the new ones set.
func (b *Broker) applyPolicies(v *vhost) {
	if b.repoliced == nil {
		b.repoliced = map[*vhost]struct{}{}
	}
	b.repoliced[v] = struct{}{}
}

// repolice applies the policies that a command has left.
func (b *Broker) repolice() {
	for v := range b.repoliced {
		for _, x := range v.exchanges {
			if policy, alternate := x.policyUnder(v); policy != x.policy || alternate != x.alternate {
				b.publish(func() { x.policy, x.alternate = policy, alternate })
			}
		}
		for _, q := range v.queues {
			before := q.settings.Load().replication
			if q.adopt(b.policiesOf(v, q.definition)); q.local.Load() != nil {
				q.local.Load().Configure(q.settings.Load().config)
			}
			if q.roamer != nil && !reflect.DeepEqual(before, q.settings.Load().replication) {
				b.situate(q)
			}
		}
	}
	b.repoliced = nil
}
