package message

import (
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/warrenmq/warren/internal/amqptype"
)

// This file gives an AMQP 0-9-1 message the sections that RabbitMQ gives it for an AMQP 1.0 consumer.

// Sections returns a message's, whatever its format.
func (m *Message) Sections() Sections { return SectionsOf(m.storedSections()) }

// storedSections returns the properties that a message would have in FormatAMQP10.
func (m *Message) storedSections() []byte {
	switch m.Format {
	case FormatOpaque:
		return loneData
	case FormatAMQP091:
		return appendSections(nil, m)
	}
	return m.Properties
}

func appendSections(dst []byte, m *Message) []byte {
	p := m.View()
	headers, _ := DecodeTable(p.Headers) // Those that are too deep are left out.
	var annotations, application []amqptype.Value
	headers = slices.CompactFunc(headers.Sorted(), func(a, b Field) bool { return a.Name == b.Name }) // A map has a key once.
	for _, f := range headers {
		switch kind := f.Value.Kind(); {
		case f.Name == DeathHeader:
			annotations = append(annotations, amqptype.Symbol(deathsAnnotation), deathsAsAnnotation(f.Value, nil, 0))
		case strings.HasPrefix(f.Name, "x-"):
			annotations = append(annotations, amqptype.Symbol(f.Name), f.Value.AMQP10())
		case f.Name == ccHeader && kind == KindArray:
			annotations = append(annotations, amqptype.Symbol(ccAnnotation), f.Value.AMQP10())
		case kind != KindArray && kind != KindTable:
			application = append(application, amqptype.String(f.Name), f.Value.AMQP10())
		}
	}
	if p.Has(FlagType) {
		annotations = append(annotations, amqptype.Symbol(typeAnnotation), amqptype.String(string(p.Type)))
	}
	dst = append(dst, headerOf(&p)...)
	dst = appendMapSection(dst, sectionAnnotations, annotations)
	dst = append(dst, propertiesOf(&p)...)
	dst = appendMapSection(dst, sectionApplication, application)
	if string(p.Type) == encodedBodyType && m.hasEncodedBody() {
		return dst
	}
	return append(dst, loneData...)
}

// hasEncodedBody reports whether the body is AMQP 1.0 sections. A large one cannot be read here, and is taken to be.
func (m *Message) hasEncodedBody() bool {
	if m.Large != nil {
		return true
	}
	code, _ := splitSection(m.Body)
	return code >= sectionData && new(Splitter).Split(m.Body, new(Message)) == nil
}

func appendMapSection(dst []byte, code uint8, entries []amqptype.Value) []byte {
	if len(entries) == 0 {
		return dst
	}
	return append(dst, amqptype.Numbered(code, amqptype.Map(entries...))...)
}

func headerOf(p *Properties) amqptype.Value {
	var priority, ttl amqptype.Value
	if p.Has(FlagPriority) {
		priority = amqptype.Fixed(amqptype.KindUbyte, uint64(p.Priority))
	}
	if millis, err := strconv.ParseUint(string(p.Expiration), 10, 64); err == nil {
		ttl = amqptype.Uint(uint32(min(millis, math.MaxUint32)))
	}
	return amqptype.Composite(sectionHeader, amqptype.Bool(p.DeliveryMode == Persistent), priority, ttl)
}

func propertiesOf(p *Properties) amqptype.Value {
	var fields [propertyFields]amqptype.Value
	set := func(place int, flag uint16, convert func(string) amqptype.Value) {
		if p.Has(flag) {
			fields[place] = convert(string(*p.stringField(flag)))
		}
	}
	set(PropertyMessageID, FlagMessageID, idOf)
	set(PropertyUserID, FlagUserID, amqptype.Binary[string])
	set(PropertyReplyTo, FlagReplyTo, func(queue string) amqptype.Value { return amqptype.String(QueueAddress + Escape(queue)) })
	set(PropertyCorrelationID, FlagCorrelationID, idOf)
	set(PropertyContentType, FlagContentType, amqptype.Symbol)
	set(PropertyContentEncoding, FlagContentEncoding, amqptype.Symbol)
	set(PropertyGroupID, FlagAppID, amqptype.String)
	if p.Has(FlagTimestamp) {
		fields[PropertyCreationTime] = amqptype.Timestamp(int64(p.Timestamp) * millisPerSecond)
	}
	return amqptype.Composite(sectionProperties, fields[:]...)
}

// Escape percent-encodes a part of an AMQP 1.0 address.
func Escape(name string) string { return strings.ReplaceAll(url.QueryEscape(name), "+", "%20") }

func idOf(text string) amqptype.Value {
	if strings.HasPrefix(text, uuidPrefix) {
		if id, err := uuid.Parse(text); err == nil {
			return amqptype.UUID(id)
		}
	}
	return textOf(text)
}

func textOf(text string) amqptype.Value {
	if utf8.ValidString(text) && !strings.Contains(text, "\x00") {
		return amqptype.String(text)
	}
	return amqptype.Binary(text)
}

// AMQP10 converts a value. A decimal becomes the nearest double.
func (v Value) AMQP10() amqptype.Value {
	switch v.Kind() {
	case KindVoid:
		return nil
	case KindBool:
		return amqptype.Bool(v.bits != 0)
	case KindSpecInt64:
		return amqptype.Fixed(amqptype.KindLong, v.bits)
	case KindDecimal:
		nearest, _ := strconv.ParseFloat(v.String(), 64) // Its text is a number.
		return Float64(nearest).AMQP10()
	case KindTimestamp:
		return amqptype.Timestamp(int64(v.bits) * millisPerSecond)
	case KindString:
		return textOf(v.contents)
	case KindBytes:
		return amqptype.Binary(v.contents)
	case KindArray:
		var items []amqptype.Value
		for _, item := range splitArray(v.contents) {
			items = append(items, item.AMQP10())
		}
		return amqptype.List(items...)
	case KindTable:
		return splitTable(v.contents).AMQP10(amqptype.Symbol)
	}
	return amqptype.Fixed(amqptype.Kind(slices.Index(numberKinds[:], v.kind)), v.bits)
}

// AMQP10 converts a table to a map, whose keys are strings or symbols.
func (t Table) AMQP10(key func(string) amqptype.Value) amqptype.Value {
	entries := make([]amqptype.Value, 0, 2*len(t))
	for _, f := range t {
		entries = append(entries, key(f.Name), f.Value.AMQP10())
	}
	return amqptype.Map(entries...)
}
