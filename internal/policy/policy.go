// Package policy turns arguments and policies into the settings of queues and exchanges.
//
//	arguments.go    the arguments of a declaration: checking them, and comparing two declarations
//	policy.go       parsing one policy
//	set.go          a virtual host's policies: choosing one, and merging it with an operator's
//	settings.go     what a queue's arguments and policies ask for together
//	stream.go       the arguments of streams and their readers, and the ages that they and histories have
//	work.go         order by key, deduplication and back-off
//	upgrade.go      bringing the policies of storage format 1 up to date
//
// It takes no lock and does no I/O. Its errors are for clients, in RabbitMQ's words where that has any.
package policy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/pcre"
)

// document is the JSON of a policy's or an operator policy's parameter.
type document struct {
	Pattern    *string                    `json:"pattern"`
	ApplyTo    string                     `json:"apply-to"`
	Definition map[string]json.RawMessage `json:"definition"`
	Priority   int64                      `json:"priority"`
}

// policy is a parsed policy. The zero value stands for none.
type policy struct {
	source        *meta.Parameter
	name, applyTo string
	priority      int64
	pattern       *pcre.Pattern
	// definition has whole numbers, booleans, texts and lists of texts.
	definition message.Table
	// upstreams is nil unless it federates.
	upstreams *Upstreams
}

// keys are those of a definition that RabbitMQ 3, RabbitMQ 4 or only Warren accepts, with whether an operator policy may have them.
var keys = map[string]struct {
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
	"overflow":                      {overflowRule, true},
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
	"dead-letter-strategy":          {strategyRule, false},
	"queue-mode":                    {oneOf("invalid_queue_mode", "default", "lazy"), false},
	"consumer-timeout":              {nonNegative, false},
	"queue-master-locator":          {locatorRule, false},
	"queue-leader-locator":          {locatorRule, false},
	"federation-upstream":           {anyText, false},
	"federation-upstream-set":       {anyText, false},
	"federation-upstream-pattern":   {anyText, false},
	"initial-cluster-size":          {positive, false},
	"max-age":                       {ageRule, false},
	"stream-max-segment-size-bytes": {segmentSizeRule, false},
	"stream-filter-size-bytes":      {filterSizeRule, false},
	"keep-acked":                    {ageRule, true},
	"keep-acked-bytes":              {nonNegative, true},
}

// A policy's apply-to is one of these.
var targets = []string{"all", exchangeTarget, "queues", "classic_queues", "quorum_queues", streamTarget}

const exchangeTarget, streamTarget = "exchanges", "streams"

func targetOf(q *meta.Queue) string {
	if q.Type == Stream {
		return streamTarget
	}
	return q.Type + "_queues"
}

// Is reports whether a parameter is a policy or an operator policy.
func Is(p *meta.Parameter) bool {
	return p.Component == meta.PolicyComponent || p.Component == meta.OperatorPolicyComponent
}

// Check refuses a parameter that is not a valid policy.
func Check(p *meta.Parameter) error {
	_, err := parse(p)
	return err
}

// Patterns returns the regular expressions in a policy, whether or not it is valid.
func Patterns(p *meta.Parameter) []string {
	var found struct {
		Pattern    string `json:"pattern"`
		Definition struct {
			Upstreams string `json:"federation-upstream-pattern"`
		} `json:"definition"`
	}
	_ = json.Unmarshal([]byte(p.JSON), &found) // Check finds its other faults.
	return []string{found.Pattern, found.Definition.Upstreams}
}

func parse(p *meta.Parameter) (*policy, error) {
	var doc document
	if err := json.Unmarshal([]byte(p.JSON), &doc); err != nil {
		return nil, fmt.Errorf("not a policy: %w", err)
	}
	parsed := &policy{source: p, name: p.Name, applyTo: cmp.Or(doc.ApplyTo, "all"), priority: doc.Priority}
	switch {
	case doc.Pattern == nil:
		return nil, errors.New("pattern is missing")
	case len(doc.Definition) == 0:
		return nil, errors.New("no policy provided")
	case !slices.Contains(targets, parsed.applyTo):
		return nil, fmt.Errorf("apply-to '%s' unrecognised; should be one of: %s", parsed.applyTo, strings.Join(targets, ", "))
	}
	var err error
	if parsed.definition, err = parseDefinition(doc.Definition, p.Component == meta.OperatorPolicyComponent); err != nil {
		return nil, err
	}
	if err = checkMirroring(parsed.definition); err != nil {
		return nil, err
	}
	if parsed.upstreams, err = parseUpstreams(parsed.definition); err != nil {
		return nil, err
	}
	if parsed.pattern, err = pcre.Compile(*doc.Pattern); err != nil {
		return nil, err
	}
	return parsed, nil
}

func parseDefinition(raw map[string]json.RawMessage, ofOperator bool) (definition message.Table, err error) {
	var unknown []string
	for _, name := range slices.Sorted(maps.Keys(raw)) {
		key, known := keys[name]
		if rule := workRule(name); rule != nil {
			key.rule, key.operator, known = rule, strings.HasPrefix(name, "delayed-retry-"), true
		}
		if !known || (ofOperator && !key.operator) {
			unknown = append(unknown, fmt.Sprintf("{<<%q>>,%s}", name, raw[name]))
			continue
		}
		value := valueOf(raw[name])
		if problem := key.rule(value); problem != "" {
			return nil, fmt.Errorf("%s is not a valid %s: %s", raw[name], name, problem)
		}
		definition = append(definition, message.Field{Name: name, Value: value})
	}
	if len(unknown) > 0 {
		return nil, fmt.Errorf("[%s] are not recognised policy settings", strings.Join(unknown, ","))
	}
	if name, problem := contradiction(definition, ""); name != "" {
		return nil, fmt.Errorf("%s is not valid: %s", name, problem)
	}
	return definition, nil
}

// valueOf takes a whole number, true or false, a text or a list of texts. Anything else is void.
func valueOf(raw json.RawMessage) message.Value {
	if n, err := strconv.ParseInt(string(raw), 10, 64); err == nil {
		return message.Int64(n)
	}
	if flag, err := strconv.ParseBool(string(raw)); err == nil {
		return message.Bool(flag)
	}
	var text *string
	if json.Unmarshal(raw, &text) == nil && text != nil {
		return message.String(*text)
	}
	var list []string
	if json.Unmarshal(raw, &list) != nil || list == nil {
		return message.Void()
	}
	values := make([]message.Value, len(list))
	for i, item := range list {
		values[i] = message.String(item)
	}
	return message.Array(values...)
}

// hasAny reports whether the policy sets any of some keys.
func (p *policy) hasAny(names []string) bool {
	return slices.ContainsFunc(p.definition, func(f message.Field) bool { return slices.Contains(names, f.Name) })
}
