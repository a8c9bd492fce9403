package message

import (
	"bytes"
	"slices"
	"testing"

	"github.com/warrenmq/warren/internal/amqptype"
)

// checkDelivery checks that an AMQP 1.0 consumer gets well-formed sections with the message's body.
func checkDelivery(t *testing.T, m *Message) {
	delivered := new(Encoder).Encode(m, Stamp{Returns: 2, HasOffset: true}, 7).Append(nil, m.Body)
	var again Message
	if err := new(Splitter).Split(delivered, &again); err != nil || m.Format == FormatAMQP10 && !bytes.Equal(again.Body, m.Body) {
		t.Fatalf("%x is delivered as %x: %v", m.Properties, delivered, err)
	}
}

func FuzzSections(f *testing.F) {
	data, text := amqptype.Numbered(sectionData, amqptype.Binary("body")), amqptype.String("text")
	entries := amqptype.Map(amqptype.Symbol("x-a"), amqptype.List(text, amqptype.Symbols("s")), amqptype.Symbol(deathsAnnotation), amqptype.Array(amqptype.KindMap, amqptype.Map(text, text)))
	f.Add([]byte(slices.Concat(amqptype.Composite(sectionHeader, amqptype.Bool(true), nil, amqptype.Uint(5)), amqptype.Numbered(sectionAnnotations, entries),
		amqptype.Composite(sectionProperties, text, nil, text, text, text, amqptype.Ulong(1)), amqptype.Numbered(sectionApplication, amqptype.Map(text, text)), data)))
	f.Add([]byte(slices.Concat(data, data, amqptype.Numbered(sectionFooter, entries))))
	f.Add([]byte(amqptype.Numbered(sectionValue, entries)))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var m Message
		if new(Splitter).Split(encoded, &m) != nil {
			return
		}
		if err := checkSections(m.Properties, len(m.Body)); err != nil {
			t.Fatalf("what is stored would not be restored: %v", err)
		}
		asItCame := m
		asItCame.Format = FormatStream
		if entry := new(Encoder).AppendEntry(nil, &asItCame); !bytes.Equal(entry, encoded) {
			t.Fatalf("%x is read from a stream as %x", encoded, entry)
		}
		checkDelivery(t, &m)
		m.EditHeaders(func(headers Table) Table { return headers.With("x-added", String("v")) })
		checkDelivery(t, &m)
		m.ToAMQP091()
		if _, err := DecodeTable(m.View().Headers); err != nil {
			t.Fatalf("its headers cannot be read over AMQP 0-9-1: %v", err)
		}
		checkDelivery(t, &m)
	})
}
