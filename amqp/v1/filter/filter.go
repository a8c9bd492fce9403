// Package filter has AMQP 1.0's filter expressions, by which a stream's reader picks messages: by their properties, or by SQL.
package filter

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/message"
)

// Test reports whether a message passes a filter.
type Test func(*message.Sections) bool

// All reports whether it passes every one.
func All(tests []Test, s *message.Sections) bool {
	for _, passes := range tests {
		if !passes(s) {
			return false
		}
	}
	return true
}

// The numbers of the filters.
const (
	codeSQL         = 0x120
	codeProperties  = 0x173
	codeApplication = 0x174
)

var descriptors = amqptype.Descriptors{
	"amqp:sql-filter": codeSQL, "amqp:properties-filter": codeProperties, "amqp:application-properties-filter": codeApplication,
}

// maxFields bounds those that a filter by properties names.
const maxFields = 16

// propertyNames are in the order of their places.
var propertyNames = []string{
	"message-id", "user-id", "to", "subject", "reply-to", "correlation-id", "content-type", "content-encoding",
	"absolute-expiry-time", "creation-time", "group-id", "group-sequence", "reply-to-group-id",
}

// Parse returns nil for a filter of an unknown type. The test keeps none of the bytes.
func Parse(descriptor, value amqptype.Value) (Test, error) {
	switch code := descriptors.Code(descriptor); code {
	case codeSQL:
		return ParseSQL(value.Text())
	case codeProperties, codeApplication:
		return parseFields(slices.Clone(value), code == codeProperties)
	}
	return nil, nil
}

func parseFields(fields amqptype.Value, areStandard bool) (Test, error) {
	var tests []Test
	for key, reference := range fields.Pairs() {
		read := applicationProperty(key.Text())
		if areStandard {
			place := slices.Index(propertyNames, key.Text())
			if place < 0 {
				return nil, fmt.Errorf("no property is named %.60q", key.Text())
			}
			read = property(place)
		}
		matches, err := matcherOf(reference)
		if err != nil {
			return nil, err
		}
		tests = append(tests, func(s *message.Sections) bool { return matches(read(s)) })
	}
	if fields.Kind() != amqptype.KindMap || len(tests) == 0 || len(tests) > maxFields {
		return nil, fmt.Errorf("it is a map of 1 to %d fields", maxFields)
	}
	return func(s *message.Sections) bool { return All(tests, s) }, nil
}

// matcherOf takes null for any value. A string may begin with &p: for a prefix, &s: for a suffix, or && for an ampersand.
func matcherOf(reference amqptype.Value) (func(scalar) bool, error) {
	wanted := scalarOf(reference)
	prefix, isPrefix := bytes.CutPrefix(wanted.text, []byte("&p:"))
	suffix, isSuffix := bytes.CutPrefix(wanted.text, []byte("&s:"))
	switch {
	case reference.IsNull():
		return func(s scalar) bool { return s.kind != unknown }, nil
	case wanted.kind == unknown:
		return nil, fmt.Errorf("it cannot compare a %s", reference.Kind())
	case reference.Kind() != amqptype.KindString || !bytes.HasPrefix(wanted.text, []byte("&")):
	case isPrefix:
		return func(s scalar) bool { return s.kind == text && bytes.HasPrefix(s.text, prefix) }, nil
	case isSuffix:
		return func(s scalar) bool { return s.kind == text && bytes.HasSuffix(s.text, suffix) }, nil
	case bytes.HasPrefix(wanted.text, []byte("&&")):
		wanted.text = wanted.text[1:]
	default:
		return nil, fmt.Errorf("%.60q begins with none of &p:, &s: and &&", wanted.text)
	}
	return wanted.equals, nil
}

// expression gives a value for a message.
type expression func(*message.Sections) scalar

func property(place int) expression {
	return func(s *message.Sections) scalar { return scalarOf(message.FieldAt(s.Properties, place)) }
}

func applicationProperty(name string) expression {
	return func(s *message.Sections) scalar { return scalarOf(s.Application.Get(name)) }
}
