package message

import (
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/amqptype"
)

// This file has the changes that the broker makes to a message. Each gives it new
// properties in its own format, and none touches AMQP 1.0's bare message.

// EditHeaders changes a message's headers, and leaves one whose properties are malformed.
// In an AMQP 1.0 message it changes the annotations, and so only the names that begin with "x-".
func (m *Message) EditHeaders(edit func(Table) Table) {
	var p Properties
	if p.Parse(m.AMQP091()) != nil {
		return
	}
	before, _ := DecodeTable(p.Headers) // Parsing the properties checked them.
	after := edit(before)
	if m.Format == FormatAMQP091 {
		p.Flags, p.Headers = p.Flags|FlagHeaders, AppendTable(nil, after)
		m.Properties = p.Append(nil)
		return
	}
	s := m.Sections()
	was, remains := valuesByName(before), valuesByName(after)
	var changes []amqptype.Value
	for _, f := range after {
		switch old, had := was[f.Name]; {
		case had && old == f.Value, remains[f.Name] != f.Value, !strings.HasPrefix(f.Name, "x-"):
		case f.Name == DeathHeader:
			changes = append(changes, amqptype.Symbol(deathsAnnotation), deathsAsAnnotation(f.Value, s.Annotations.Get(deathsAnnotation), m.Time))
		default:
			changes = append(changes, amqptype.Symbol(f.Name), f.Value.AMQP10())
		}
	}
	s.Annotations = MergeAnnotations(s.Annotations, amqptype.Map(changes...), func(name string) bool {
		_, had := was[name]
		_, has := remains[name]
		return had && !has
	})
	m.setSections(s)
}

// valuesByName has the first field of each name.
func valuesByName(t Table) map[string]Value {
	values := make(map[string]Value, len(t))
	for _, f := range slices.Backward(t) {
		values[f.Name] = f.Value
	}
	return values
}

// MergeAnnotations returns a map with another's entries added or replaced. It leaves out those that drop, if it is set, picks.
func MergeAnnotations(annotations, changes amqptype.Value, drop func(name string) bool) amqptype.Value {
	var kept, added []amqptype.Value
	changed := map[string]bool{}
	for key, value := range changes.Pairs() {
		changed[key.Text()], added = true, append(added, key, value)
	}
	for key, value := range annotations.Pairs() {
		if name := key.Text(); !changed[name] && (drop == nil || !drop(name)) {
			kept = append(kept, key, value)
		}
	}
	return amqptype.Map(append(kept, added...)...)
}

// Annotate adds an AMQP 1.0 map's entries to a message's annotations, or its headers.
func (m *Message) Annotate(annotations amqptype.Value) {
	if m.Format == FormatAMQP091 {
		m.EditHeaders(func(headers Table) Table {
			added := TableOf(annotations)
			replaced := valuesByName(added)
			return append(slices.DeleteFunc(headers, func(f Field) bool {
				_, is := replaced[f.Name]
				return is
			}), added...)
		})
		return
	}
	s := m.Sections()
	s.Annotations = MergeAnnotations(s.Annotations, annotations, nil)
	m.setSections(s)
}

// DropExpiration takes a message's own time to live out of its properties.
func (m *Message) DropExpiration() {
	if m.Format == FormatAMQP091 {
		p := m.View()
		p.Flags &^= FlagExpiration
		m.Properties = p.Append(nil)
		return
	}
	s := m.Sections()
	var fields [headerFields]amqptype.Value
	readFields(s.Header, fields[:])
	fields[HeaderTTL] = nil
	s.Header = amqptype.List(fields[:]...)
	m.setSections(s)
}

// SetBody replaces a message's body. An AMQP 1.0 message's data becomes one section, as does an encoded body that no longer decodes.
func (m *Message) SetBody(contents []byte) {
	m.Body, m.Large = contents, nil
	if m.Format == FormatAMQP091 || m.Format == FormatOpaque {
		return
	}
	if s := m.Sections(); len(s.layout) > 0 || !m.hasEncodedBody() {
		s.layout = loneData
		m.setSections(s)
	}
}

func (m *Message) setSections(s Sections) {
	var stored []byte
	if s.Header != nil {
		stored = amqptype.Numbered(sectionHeader, s.Header)
	}
	if s.Annotations != nil {
		stored = append(stored, amqptype.Numbered(sectionAnnotations, s.Annotations)...)
	}
	m.Format, m.Properties = FormatAMQP10, slices.Concat(stored, s.bare, s.layout)
}
