package message

import (
	"bytes"
	"math"
	"net/url"
	"strconv"

	"github.com/google/uuid"

	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/field"
)

// This file gives an AMQP 1.0 message the properties that RabbitMQ gives it for an AMQP 0-9-1 consumer.
// Routing, keys and operators see it so too.

const (
	// encodedBodyType is the type of a message whose body is AMQP 1.0 sections.
	encodedBodyType = "amqp-1.0"
	// QueueAddress starts the AMQP 1.0 address of a queue.
	QueueAddress = "/queues/"
	uuidPrefix   = "urn:uuid:"
	maxShortText = 255
)

// These annotations and headers stand for something that the other protocol has a field for.
const (
	ccAnnotation         = "x-cc"
	typeAnnotation       = "x-basic-type"
	exchangeAnnotation   = "x-exchange"
	routingKeyAnnotation = "x-routing-key"
	messageIDHeader      = "x-message-id"
	correlationIDHeader  = "x-correlation-id"
)

// Converter gives one message after another its AMQP 0-9-1 properties, and does no work for one that is like the last. The zero value is ready.
type Converter struct {
	format            Format
	stored, converted []byte
	headers, digits   []byte
	// hasCC says that the first CC header of the last result lists routing keys.
	hasCC bool
}

// Properties returns a message's, in AMQP 0-9-1's form. They last until the next call.
func (c *Converter) Properties(m *Message) []byte {
	if m.Format == FormatAMQP091 {
		return m.Properties
	}
	if m.Format != c.format || !bytes.Equal(m.Properties, c.stored) {
		c.format, c.stored = m.Format, append(c.stored[:0], m.Properties...)
		c.convert(m.Sections())
	}
	return c.converted
}

// AMQP091 is Converter.Properties for a single message.
func (m *Message) AMQP091() []byte {
	if m.Format == FormatAMQP091 {
		return m.Properties
	}
	return new(Converter).Properties(m)
}

// View returns a message's properties as AMQP 0-9-1 has them. Those beside a header that is too deep are still there.
func (m *Message) View() (p Properties) {
	_ = p.Parse(m.AMQP091())
	return p
}

func (c *Converter) convert(s Sections) {
	var p Properties
	c.headers, c.digits, c.hasCC = c.headers[:0], c.digits[:0], false
	c.convertHeader(&p, s.Header)
	for key, value := range s.Annotations.Pairs() {
		c.convertAnnotation(&p, key.Contents(), value)
	}
	if s.Properties != nil {
		c.convertProperties(&p, s.Properties)
	}
	for key, value := range s.Application.Pairs() {
		c.headers = appendField(c.headers, key, value)
	}
	if len(s.layout) == 0 {
		p.setText(FlagType, []byte(encodedBodyType))
	}
	if len(c.headers) > 0 {
		p.Flags, p.Headers = p.Flags|FlagHeaders, c.headers
	}
	c.converted = p.Append(c.converted[:0])
}

// setText leaves out what is too long for the property.
func (p *Properties) setText(flag uint16, text []byte) {
	if len(text) <= maxShortText {
		p.Flags |= flag
		*p.stringField(flag) = text
	}
}

func (c *Converter) decimal(n uint64) []byte {
	start := len(c.digits)
	c.digits = strconv.AppendUint(c.digits, n, 10)
	return c.digits[start:]
}

func (c *Converter) convertHeader(p *Properties, header amqptype.Value) {
	fields := header.Items()
	if durable := fields.Next(); durable.IsTrue() {
		p.Flags, p.DeliveryMode = p.Flags|FlagDeliveryMode, Persistent
	} else if !durable.IsNull() {
		p.Flags, p.DeliveryMode = p.Flags|FlagDeliveryMode, 1
	}
	if priority, present := fields.Next().AsUint(); present {
		p.Flags, p.Priority = p.Flags|FlagPriority, uint8(min(priority, math.MaxUint8))
	}
	if ttl, present := fields.Next().AsUint(); present {
		p.setText(FlagExpiration, c.decimal(min(ttl, math.MaxUint32)))
	}
}

func (c *Converter) convertAnnotation(p *Properties, name []byte, value amqptype.Value) {
	switch text, isText := value.AsText(); string(name) {
	case typeAnnotation:
		if isText {
			p.setText(FlagType, text)
		}
	case ccAnnotation:
		size := len(c.headers)
		c.headers = appendNamed(c.headers, []byte(ccHeader), value)
		c.hasCC = len(c.headers) > size
	case deathsAnnotation:
		c.headers = AppendTable(c.headers, Table{{DeathHeader, deathsAsHeader(value)}})
	case exchangeAnnotation, routingKeyAnnotation, DeathHeader:
	default:
		if bytes.HasPrefix(name, []byte("x-")) && !bytes.HasPrefix(name, []byte("x-basic-")) {
			c.headers = appendNamed(c.headers, name, value)
		}
	}
}

func (c *Converter) convertProperties(p *Properties, list amqptype.Value) {
	var fields [propertyFields]amqptype.Value
	readFields(list, fields[:])
	c.convertID(p, FlagMessageID, messageIDHeader, fields[PropertyMessageID])
	c.convertID(p, FlagCorrelationID, correlationIDHeader, fields[PropertyCorrelationID])
	if user, isText := fields[PropertyUserID].AsText(); isText {
		p.setText(FlagUserID, user[:min(len(user), maxShortText)]) // Left out, a long one would pass the check of its sender.
	}
	for _, plain := range [...]struct {
		flag  uint16
		place int
	}{{FlagContentType, PropertyContentType}, {FlagContentEncoding, PropertyContentEncoding}, {FlagAppID, PropertyGroupID}} {
		if text, isText := fields[plain.place].AsText(); isText {
			p.setText(plain.flag, text)
		}
	}
	if address, isText := fields[PropertyReplyTo].AsText(); isText {
		if escaped, isQueue := bytes.CutPrefix(address, []byte(QueueAddress)); !isQueue {
			p.setText(FlagReplyTo, address)
		} else if name, err := url.PathUnescape(string(escaped)); err == nil {
			p.setText(FlagReplyTo, []byte(name))
		}
	}
	if millis, present := fields[PropertyCreationTime].AsInt(); present {
		p.Flags, p.Timestamp = p.Flags|FlagTimestamp, uint64(millis/millisPerSecond)
	}
}

// convertID puts an ID that is binary or long in a header.
func (c *Converter) convertID(p *Properties, flag uint16, header string, id amqptype.Value) {
	switch contents := id.Contents(); id.Kind() {
	case amqptype.KindUUID:
		parsed, _ := uuid.FromBytes(contents) // It has been checked.
		p.setText(flag, []byte(parsed.URN()))
	case amqptype.KindUlong:
		p.setText(flag, c.decimal(id.Bits()))
	case amqptype.KindBinary:
		c.headers = AppendTable(c.headers, Table{{header, Bytes(contents)}})
	case amqptype.KindString, amqptype.KindSymbol:
		if p.setText(flag, contents); !p.Has(flag) {
			c.headers = appendNamed(c.headers, []byte(header), id)
		}
	}
}

// numberKinds pairs the kinds of number that both protocols have.
var numberKinds = [amqptype.KindDescribed + 1]Kind{
	amqptype.KindUbyte: KindUint8, amqptype.KindUshort: KindUint16, amqptype.KindUint: KindUint32,
	amqptype.KindByte: KindInt8, amqptype.KindShort: KindInt16, amqptype.KindInt: KindInt32, amqptype.KindLong: KindInt64,
	amqptype.KindFloat: KindFloat32, amqptype.KindDouble: KindFloat64,
}

// appendField appends a map's entry to a table, unless a table cannot have it.
func appendField(dst []byte, key, value amqptype.Value) []byte {
	if name, isText := key.AsText(); isText {
		return appendNamed(dst, name, value)
	}
	return dst
}

func appendNamed(dst, name []byte, value amqptype.Value) []byte {
	if len(name) > maxShortText {
		return dst
	}
	named := field.AppendShortString(dst, name)
	if whole := appendConverted(named, value); len(whole) > len(named) {
		return whole
	}
	return dst
}

// appendConverted appends nothing for a decimal, a char or a described value. A UUID becomes its URN.
func appendConverted(dst []byte, v amqptype.Value) []byte {
	switch kind := v.Kind(); kind {
	case amqptype.KindNull:
		return appendValue(dst, Void())
	case amqptype.KindBool:
		return appendValue(dst, Bool(v.IsTrue()))
	case amqptype.KindUbyte, amqptype.KindUshort, amqptype.KindUint, amqptype.KindFloat, amqptype.KindDouble:
		return appendValue(dst, Fixed(numberKinds[kind], v.Bits()))
	case amqptype.KindByte, amqptype.KindShort, amqptype.KindInt, amqptype.KindLong:
		n, _ := v.AsInt()
		return appendValue(dst, Fixed(numberKinds[kind], uint64(n)))
	case amqptype.KindUlong:
		return appendValue(dst, Int64(int64(v.Bits())))
	case amqptype.KindTimestamp:
		millis, _ := v.AsInt()
		return appendValue(dst, Timestamp(uint64(millis/millisPerSecond)))
	case amqptype.KindUUID:
		id, _ := uuid.FromBytes(v.Contents()) // It has been checked.
		return appendValue(dst, String(id.URN()))
	case amqptype.KindBinary, amqptype.KindString, amqptype.KindSymbol:
		return field.AppendLongString(append(dst, byte(KindString)), v.Contents())
	case amqptype.KindList, amqptype.KindArray:
		var items []byte
		for _, element := range v.Elements() {
			items = appendConverted(items, element)
		}
		return field.AppendLongString(append(dst, byte(KindArray)), items)
	case amqptype.KindMap:
		return field.AppendLongString(append(dst, byte(KindTable)), appendEntries(nil, v))
	}
	return dst
}

func appendEntries(dst []byte, entries amqptype.Value) []byte {
	items := entries.Items()
	for key := items.Next(); key != nil; key = items.Next() {
		dst = appendField(dst, key, items.Next())
	}
	return dst
}

// TableOf converts an AMQP 1.0 map that has been checked.
func TableOf(entries amqptype.Value) Table { return splitTable(string(appendEntries(nil, entries))) }

// ToAMQP091 converts a message for good.
func (m *Message) ToAMQP091() { m.Format, m.Properties = FormatAMQP091, m.AMQP091() }
