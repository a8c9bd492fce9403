package broker

import (
	"strconv"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
)

// read takes what routing and queues need from a message's properties, and
// reports whether it has a BCC header.
func (r *route) read(m *message.Message) (hasBCC bool, err error) {
	p := &r.properties
	if err = p.Parse(m.Properties); err != nil {
		return false, wire.Errorf(wire.FrameError, "%v", err)
	}
	m.Priority, m.HasTTL, m.TTL = p.Priority, p.Has(message.FlagExpiration), 0
	m.InheritsTTL, m.KeyReplaced, m.Hidden = false, false, nil
	if m.HasTTL {
		if m.TTL, err = parseExpiration(p.Expiration); err != nil {
			return false, err
		}
	}
	r.keys = append(r.keys[:0], m.RoutingKey)
	if len(p.Headers) == 0 {
		return false, nil
	}
	if _, err = r.addKeys("CC"); err != nil {
		return false, err
	}
	return r.addKeys("BCC")
}

func parseExpiration(digits []byte) (int64, error) {
	ttl, err := strconv.ParseInt(string(digits), 10, 64)
	problem := "no_integer"
	switch {
	case err == nil && ttl >= 0:
		return ttl, nil
	case ttl > 0:
		problem = "{value_too_large," + string(digits) + "}"
	case ttl < 0:
		problem = "{value_negative," + string(digits) + "}"
	default:
		end := 0
		for end < len(digits) && digits[end] >= '0' && digits[end] <= '9' {
			end++
		}
		if end > 0 {
			problem = "{leftover_string," + strconv.Quote(string(digits[end:])) + "}"
		}
	}
	return 0, wire.Errorf(wire.PreconditionFailed, "invalid expiration '%s': %s", digits, problem)
}

func (r *route) addKeys(header string) (present bool, err error) {
	value, present := message.FindField(r.properties.Headers, header)
	if !present {
		return false, nil
	}
	keys, isArray := value.AsArray()
	if !isArray {
		return true, wire.Errorf(wire.PreconditionFailed, "invalid message: {unacceptable_type_in_header,%q,%s}", header, value.TypeName())
	}
	for _, key := range keys {
		if text, isText := key.AsString(); isText {
			r.keys = append(r.keys, []byte(text))
		}
	}
	return true, nil
}

// EditHeaders returns encoded properties with their headers changed.
func EditHeaders(p message.Properties, edit func(message.Table) message.Table) []byte {
	headers, _ := message.DecodeTable(p.Headers) // Parsing the properties checked them.
	p.Flags, p.Headers = p.Flags|message.FlagHeaders, message.AppendTable(nil, edit(headers))
	return p.Append(nil)
}

func withoutBCC(headers message.Table) message.Table { return headers.Without("BCC") }

// hideBCC moves a message's BCC header, if it has one, out of the properties that consumers see.
func hideBCC(m *message.Message, p message.Properties) {
	if keys, present := message.FindField(p.Headers, "BCC"); present {
		m.Hidden = message.AppendTable(nil, message.Table{{Name: "BCC", Value: keys}})
		m.Properties = EditHeaders(p, withoutBCC)
	}
}
