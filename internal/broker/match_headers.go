package broker

import (
	"strings"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
)

// headerRule is a headers binding's condition.
type headerRule struct {
	anyOne bool
	pairs  message.Table
}

func parseHeaderRule(arguments message.Table) (headerRule, error) {
	const expected = "expected all, any, all-with-x, or any-with-x"
	mode := "all"
	if value, given := arguments.Get("x-match"); given {
		var isText bool
		if mode, isText = value.AsString(); !isText {
			return headerRule{}, wire.Errorf(wire.PreconditionFailed, "Invalid x-match field type %s (value %s); expected longstr", value.TypeName(), value)
		}
	}
	quantifier, withX := strings.CutSuffix(mode, "-with-x")
	if quantifier != "all" && quantifier != "any" {
		return headerRule{}, wire.Errorf(wire.PreconditionFailed, "Invalid x-match field value <<%q>>; %s", mode, expected)
	}
	rule := headerRule{anyOne: quantifier == "any"}
	for _, field := range arguments {
		if field.Name != "x-match" && field.Name != BoundFromArgument && (withX || !strings.HasPrefix(field.Name, "x-")) {
			rule.pairs = append(rule.pairs, field)
		}
	}
	return rule, nil
}

func (rule *headerRule) matches(headers message.Table) bool {
	for _, pair := range rule.pairs {
		value, present := headers.Get(pair.Name)
		if matched := present && (pair.Value.Kind() == message.KindVoid || sameHeader(value, pair.Value)); matched == rule.anyOne {
			return matched
		}
	}
	return !rule.anyOne
}

// sameHeader also takes 1 for 1.0, as RabbitMQ 3 does.
func sameHeader(a, b message.Value) bool {
	if a.Equal(b) {
		return true
	}
	if _, isInteger := a.AsInt(); !isInteger {
		a, b = b, a
	}
	whole, isInteger := a.AsInt()
	fraction, isFloat := b.AsFloat()
	return isInteger && isFloat && float64(whole) == fraction
}

type headersMatcher struct{ bindingList }

func (m *headersMatcher) add(b *binding) {
	b.headers, _ = parseHeaderRule(b.Arguments) // It was checked when it was declared.
	m.bindingList.add(b)
}

func (m *headersMatcher) match(r *route, _ []byte) {
	r.byKeyAlone = false
	headers, _ := message.DecodeTable(r.properties.Headers) // They were checked when they arrived.
	for _, b := range m.bindingList {
		if b.headers.matches(headers) {
			r.matched = append(r.matched, b)
		}
	}
}
