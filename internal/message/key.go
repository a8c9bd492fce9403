package message

import (
	"fmt"
	"strconv"

	"github.com/cespare/xxhash/v2"
)

// MaxKeyBytes bounds a key by which a client's messages are ordered or deduplicated.
const MaxKeyBytes = 1 << 10

// KeySource says where messages have a key: in a header, their message_id or their group-id. The zero value is nowhere.
type KeySource struct {
	Header    string
	MessageID bool
	// GroupID is app_id in AMQP 0-9-1, as RabbitMQ converts it.
	GroupID bool
}

// IsSet reports whether it is anywhere.
func (s KeySource) IsSet() bool { return s != KeySource{} }

// Key returns a message's, which may alias it. A whole number has the key of its digits, whatever its width.
func (s KeySource) Key(m *Message) (key []byte, found bool) {
	if !s.IsSet() {
		return nil, false
	}
	if s.GroupID && m.Format != FormatAMQP091 {
		return FieldAt(m.Sections().Properties, PropertyGroupID).AsText()
	}
	properties := m.View()
	key, found, _ = s.read(&properties)
	return key, found
}

// IsIn reports whether a message with these properties has a key.
func (s KeySource) IsIn(properties *Properties) bool {
	_, found, _ := s.read(properties)
	return found
}

// Check refuses a key that a client may not publish. A message that the broker passes on keeps whatever it has.
func (s KeySource) Check(properties *Properties) error {
	key, _, err := s.read(properties)
	if err == nil && len(key) > MaxKeyBytes {
		return fmt.Errorf("the key in header '%s' has %d bytes, and the limit is %d", s.Header, len(key), MaxKeyBytes)
	}
	return err
}

func (s KeySource) read(properties *Properties) (key []byte, found bool, err error) {
	switch {
	case !s.IsSet():
		return nil, false, nil
	case s.GroupID:
		return properties.AppID, len(properties.AppID) > 0, nil
	case s.MessageID && len(properties.MessageID) > 0:
		return properties.MessageID, true, nil
	case s.MessageID:
		s.Header = messageIDHeader // That is where a binary or long one is.
	}
	kind, contents, found := findEncoded(properties.Headers, s.Header)
	switch {
	case !found || kind == KindVoid:
		return nil, false, nil
	case kind == KindString || kind == KindBytes:
		return contents, true, nil
	}
	value := newValue(kind, contents)
	if number, isWhole := value.AsInt(); isWhole {
		return strconv.AppendInt(nil, number, 10), true, nil
	}
	return contents, true, fmt.Errorf("the key in header '%s' is of type %s, and must be a string or a whole number", s.Header, value.TypeName())
}

// Group is what a message has in its envelope in a queue that orders by this key. Two keys with one hash only wait for each other.
func (s KeySource) Group(m *Message) uint64 {
	key, found := s.Key(m)
	if !found {
		return 0
	}
	return max(xxhash.Sum64(key), 1)
}
