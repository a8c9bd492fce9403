package link

import (
	"maps"
	"math"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/segment"
)

// This file turns messages in wire form into the client library's, and back. The library
// keeps no order of headers, and takes an empty or zero property for one that is absent.

func tableToClient(table wire.Table) amqp.Table {
	if len(table) == 0 {
		return nil
	}
	converted := make(amqp.Table, len(table))
	for _, field := range table {
		converted[field.Name] = valueToClient(field.Value)
	}
	return converted
}

// valueToClient returns any, as that is what the library's tables hold.
func valueToClient(v wire.Value) any {
	switch bits := v.Bits(); v.Kind() {
	case wire.KindBool:
		return bits != 0
	case wire.KindInt8:
		return int8(bits)
	case wire.KindUint8:
		return uint8(bits)
	case wire.KindInt16:
		return int16(bits)
	case wire.KindUint16:
		return uint16(bits)
	case wire.KindInt32:
		return int32(bits)
	case wire.KindUint32:
		return uint32(bits)
	case wire.KindInt64, wire.KindSpecInt64:
		return int64(bits)
	case wire.KindFloat32:
		return math.Float32frombits(uint32(bits))
	case wire.KindFloat64:
		return math.Float64frombits(bits)
	case wire.KindDecimal:
		return amqp.Decimal{Scale: uint8(bits >> 32), Value: int32(bits)}
	case wire.KindTimestamp:
		return time.Unix(int64(bits), 0)
	case wire.KindString:
		return v.String()
	case wire.KindBytes:
		return []byte(v.String())
	case wire.KindTable:
		table, _ := v.AsTable()
		return tableToClient(table)
	case wire.KindArray:
		items, _ := v.AsArray()
		converted := make([]any, len(items))
		for i, item := range items {
			converted[i] = valueToClient(item)
		}
		return converted
	}
	return nil
}

func tableFromClient(table amqp.Table) (converted wire.Table) {
	for _, name := range slices.Sorted(maps.Keys(table)) {
		converted = append(converted, wire.Field{Name: name, Value: valueFromClient(table[name])})
	}
	return converted
}

func valueFromClient(value any) wire.Value {
	switch v := value.(type) {
	case bool:
		return wire.Bool(v)
	case int8:
		return wire.Fixed(wire.KindInt8, uint64(uint8(v)))
	case uint8:
		return wire.Fixed(wire.KindUint8, uint64(v))
	case int16:
		return wire.Fixed(wire.KindInt16, uint64(uint16(v)))
	case uint16:
		return wire.Fixed(wire.KindUint16, uint64(v))
	case int32:
		return wire.Int32(v)
	case uint32:
		return wire.Fixed(wire.KindUint32, uint64(v))
	case int64:
		return wire.Int64(v)
	case float32:
		return wire.Fixed(wire.KindFloat32, uint64(math.Float32bits(v)))
	case float64:
		return wire.Float64(v)
	case amqp.Decimal:
		return wire.Fixed(wire.KindDecimal, uint64(v.Scale)<<32|uint64(uint32(v.Value)))
	case time.Time:
		return wire.Timestamp(uint64(v.Unix()))
	case string:
		return wire.String(v)
	case []byte:
		return wire.Bytes(v)
	case amqp.Table:
		return wire.Nested(tableFromClient(v))
	case []any:
		items := make([]wire.Value, len(v))
		for i, item := range v {
			items[i] = valueFromClient(item)
		}
		return wire.Array(items...)
	}
	return wire.Void()
}

func messageToClient(m *segment.Message) (amqp.Publishing, error) {
	var p wire.Properties
	if err := p.Parse(m.Properties); err != nil {
		return amqp.Publishing{}, err
	}
	headers, err := wire.DecodeTable(p.Headers)
	converted := amqp.Publishing{
		Headers: tableToClient(headers), ContentType: string(p.ContentType), ContentEncoding: string(p.ContentEncoding),
		DeliveryMode: p.DeliveryMode, Priority: p.Priority, CorrelationId: string(p.CorrelationID), ReplyTo: string(p.ReplyTo),
		Expiration: string(p.Expiration), MessageId: string(p.MessageID), Type: string(p.Type), UserId: string(p.UserID),
		AppId: string(p.AppID), Body: m.Body,
	}
	if p.Has(wire.FlagTimestamp) {
		converted.Timestamp = time.Unix(int64(p.Timestamp), 0)
	}
	return converted, err
}

func messageFromClient(d *amqp.Delivery) segment.Message {
	p := wire.Properties{DeliveryMode: d.DeliveryMode, Priority: d.Priority}
	flag := func(bit uint16, set bool) {
		if set {
			p.Flags |= bit
		}
	}
	text := func(bit uint16, value string) []byte {
		flag(bit, value != "")
		return []byte(value)
	}
	p.ContentType, p.ContentEncoding = text(wire.FlagContentType, d.ContentType), text(wire.FlagContentEncoding, d.ContentEncoding)
	p.CorrelationID, p.ReplyTo = text(wire.FlagCorrelationID, d.CorrelationId), text(wire.FlagReplyTo, d.ReplyTo)
	p.Expiration, p.MessageID = text(wire.FlagExpiration, d.Expiration), text(wire.FlagMessageID, d.MessageId)
	p.Type, p.UserID, p.AppID = text(wire.FlagType, d.Type), text(wire.FlagUserID, d.UserId), text(wire.FlagAppID, d.AppId)
	flag(wire.FlagDeliveryMode, d.DeliveryMode != 0)
	flag(wire.FlagPriority, d.Priority != 0)
	if !d.Timestamp.IsZero() {
		p.Flags, p.Timestamp = p.Flags|wire.FlagTimestamp, uint64(d.Timestamp.Unix())
	}
	if len(d.Headers) > 0 {
		p.Flags, p.Headers = p.Flags|wire.FlagHeaders, wire.AppendTable(nil, tableFromClient(d.Headers))
	}
	return segment.Message{Exchange: []byte(d.Exchange), RoutingKey: []byte(d.RoutingKey), Properties: p.Append(nil), Body: d.Body}
}
