package routing

import (
	"fmt"
	"strings"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

// headerRule is a headers binding's condition: that all of its pairs match, or any one.
type headerRule struct {
	anyOne bool
	pairs  message.Table
}

//nolint:staticcheck // The texts are RabbitMQ's.
func parseHeaderRule(arguments message.Table) (headerRule, error) {
	mode := "all"
	if value, given := arguments.Get("x-match"); given {
		var isText bool
		mode, isText = value.AsString()
		if !isText {
			return headerRule{}, fmt.Errorf("Invalid x-match field type %s (value %s); expected longstr", value.TypeName(), value)
		}
	}
	quantifier, withX := strings.CutSuffix(mode, "-with-x")
	if quantifier != "all" && quantifier != "any" {
		return headerRule{}, fmt.Errorf("Invalid x-match field value <<%q>>; expected all, any, all-with-x, or any-with-x", mode)
	}
	rule := headerRule{anyOne: quantifier == "any"}
	for _, pair := range arguments {
		if pair.Name == "x-match" || pair.Name == BoundFromArgument {
			continue
		}
		if withX || !strings.HasPrefix(pair.Name, "x-") {
			rule.pairs = append(rule.pairs, pair)
		}
	}
	return rule, nil
}

func checkHeadersBinding(b *meta.Binding) error {
	_, err := parseHeaderRule(b.Arguments)
	return err
}

func (rule *headerRule) matches(headers message.Table) bool {
	for _, pair := range rule.pairs {
		matched := hasHeader(headers, pair)
		if rule.anyOne && matched {
			return true
		}
		if !rule.anyOne && !matched {
			return false
		}
	}
	return !rule.anyOne
}

// hasHeader reports whether a binding's pair is among the headers. A void value asks only for the name.
func hasHeader(headers message.Table, pair message.Field) bool {
	value, present := headers.Get(pair.Name)
	if !present {
		return false
	}
	return pair.Value.Kind() == message.KindVoid || value.Equal(pair.Value) || isIntAsFloat(value, pair.Value) || isIntAsFloat(pair.Value, value)
}

// isIntAsFloat takes 1 for 1.0, as RabbitMQ 3 does.
func isIntAsFloat(a, b message.Value) bool {
	whole, isInteger := a.AsInt()
	fraction, isFloat := b.AsFloat()
	return isInteger && isFloat && float64(whole) == fraction
}

type headersMatcher struct{ bindingList }

func (m *headersMatcher) add(b *binding) {
	b.rule, _ = parseHeaderRule(b.Arguments) // It was checked when it was declared.
	m.bindingList.add(b)
}

func (m *headersMatcher) match(r *Route, _ []byte) {
	r.ByKeyAlone = false
	headers, _ := message.DecodeTable(r.message.Properties.Headers) // They were checked when they arrived.
	for _, b := range m.bindingList {
		if b.rule.matches(headers) {
			r.matched = append(r.matched, b)
		}
	}
}
