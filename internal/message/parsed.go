package message

import (
	"bytes"
	"fmt"
	"strconv"
)

// MaxMilliseconds is RabbitMQ's bound on a time to live or a delay: a hundred years.
const MaxMilliseconds = 100 * 365 * 24 * 3600 * 1000

// The headers that list further routing keys. Consumers do not see BCC.
const (
	ccHeader  = "CC"
	BCCHeader = "BCC"
)

// Parsed is what routing reads in a message. Its slices alias the message, and
// it can be reused, so that reading a message with no CC or BCC allocates nothing.
type Parsed struct {
	Properties Properties
	// Keys has the routing key, and then those of the CC and BCC headers.
	Keys      [][]byte
	hasBCC    bool
	converter Converter
}

// Read parses a message that is being published, and fills in the part of its
// envelope that comes from its properties. Bytes that do not decode give a
// *MalformedError, and any other error is for a value that is not allowed.
func (p *Parsed) Read(m *Message) (err error) {
	if !m.Format.Known() {
		return ErrUnknownFormat
	}
	if err = p.Properties.Parse(p.converter.Properties(m)); err != nil {
		return err
	}
	m.Priority = p.Properties.Priority
	m.TTL, m.HasTTL, m.InheritsTTL = 0, p.Properties.Has(FlagExpiration), false
	m.KeyReplaced, m.Hidden, m.Group, m.DueAt = false, nil, 0, 0
	m.FilterHash = filterHashIn(p.Properties.Headers)
	if m.HasTTL {
		if m.TTL, err = parseExpiration(p.Properties.Expiration); err != nil {
			return err
		}
	}
	p.Keys = append(p.Keys[:0], m.RoutingKey)
	p.hasBCC = false
	if len(p.Properties.Headers) == 0 || m.Format != FormatAMQP091 && !p.converter.hasCC {
		return nil
	}
	if _, err = p.addKeys(ccHeader); err != nil || m.Format != FormatAMQP091 {
		return err
	}
	p.hasBCC, err = p.addKeys(BCCHeader)
	return err
}

// Persistent reports whether the publisher asked that the message survive a restart.
func (p *Parsed) Persistent() bool { return p.Properties.DeliveryMode == Persistent }

// ConvertedBytes is the size of the properties that an AMQP 0-9-1 consumer would get, if the message that was read has another format.
func (p *Parsed) ConvertedBytes() int { return len(p.converter.converted) }

// Release lets go of the message's bytes.
func (p *Parsed) Release() {
	clear(p.Keys)
	p.Properties = Properties{}
}

// HideBCC moves the BCC header of the message that was read, if it has one, out of the properties that consumers see.
func (p *Parsed) HideBCC(m *Message) {
	if !p.hasBCC {
		return
	}
	keys, _ := FindField(p.Properties.Headers, BCCHeader)
	m.Hidden = AppendTable(nil, Table{{Name: BCCHeader, Value: keys}})
	m.EditHeaders(func(headers Table) Table { return headers.Without(BCCHeader) })
}

// addKeys takes the routing keys that a header lists. Its error is in RabbitMQ's words.
func (p *Parsed) addKeys(header string) (present bool, err error) {
	value, present := FindField(p.Properties.Headers, header)
	if !present {
		return false, nil
	}
	keys, isArray := value.AsArray()
	if !isArray {
		return true, fmt.Errorf("invalid message: {unacceptable_type_in_header,%q,%s}", header, value.TypeName())
	}
	for _, key := range keys {
		if text, isText := key.AsString(); isText {
			p.Keys = append(p.Keys, []byte(text))
		}
	}
	return true, nil
}

// parseExpiration reads a time to live in milliseconds. Its error is in RabbitMQ's words.
func parseExpiration(digits []byte) (int64, error) {
	// A number out of range comes back as the nearest that fits, and anything else as zero.
	ttl, err := strconv.ParseInt(string(digits), 10, 64)
	if err == nil && ttl >= 0 {
		return ttl, nil
	}
	problem := "no_integer"
	switch leftover := bytes.TrimLeft(digits, "0123456789"); {
	case ttl > 0:
		problem = "{value_too_large," + string(digits) + "}"
	case ttl < 0:
		problem = "{value_negative," + string(digits) + "}"
	case len(leftover) < len(digits):
		problem = "{leftover_string," + strconv.Quote(string(leftover)) + "}"
	}
	return 0, fmt.Errorf("invalid expiration '%s': %s", digits, problem)
}
