package broker

import (
	"math"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
)

// hashMatcher sends each key to one binding, by weighted rendezvous hashing.
// The choice depends on no order, so it survives a restart, and adding a queue
// moves only the keys that go to it.
type hashMatcher struct {
	bindingList
	header, property string
}

func newHashMatcher(arguments message.Table) *hashMatcher {
	m := new(hashMatcher)
	m.header, _ = text(arguments, "hash-header")
	m.property, _ = text(arguments, "hash-property")
	return m
}

func validateHashArguments(arguments message.Table) error {
	switch m := newHashMatcher(arguments); {
	case m.header != "" && m.property != "":
		return wire.Errorf(wire.PreconditionFailed, "hash-header and hash-property are mutually exclusive")
	case m.property != "" && m.property != "correlation_id" && m.property != "message_id" && m.property != "timestamp":
		return wire.Errorf(wire.PreconditionFailed, "Unsupported property: %s", m.property)
	}
	return nil
}

func parseWeight(key string) (float64, error) {
	weight, err := strconv.ParseInt(key, 10, 64)
	if err != nil {
		return 0, wire.Errorf(wire.PreconditionFailed, "The binding key must be an integer: %q", key)
	} else if weight < 1 {
		return 0, wire.Errorf(wire.PreconditionFailed, "The binding key must be greater than 0")
	}
	return float64(weight), nil
}

func (m *hashMatcher) add(b *binding) {
	b.weight, _ = parseWeight(b.RoutingKey) // It was checked when it was declared.
	b.seed = xxhash.Sum64String(b.Destination)
	m.bindingList.add(b)
}

func (m *hashMatcher) hashed(r *route, key []byte) []byte {
	r.byKeyAlone = r.byKeyAlone && m.header == "" && m.property == ""
	switch {
	case m.header != "":
		value, _ := message.FindField(r.properties.Headers, m.header)
		return []byte(value.String())
	case m.property == "correlation_id":
		return r.properties.CorrelationID
	case m.property == "message_id":
		return r.properties.MessageID
	case m.property == "timestamp":
		return strconv.AppendUint(nil, r.properties.Timestamp, 10)
	}
	return key
}

func (m *hashMatcher) match(r *route, key []byte) {
	hash := xxhash.Sum64(m.hashed(r, key))
	var best *binding
	var bestScore float64
	for _, b := range m.bindingList {
		draw := (float64(scramble(hash^b.seed)>>12) + 0.5) / (1 << 52)
		if score := -b.weight / math.Log(draw); best == nil || score > bestScore {
			best, bestScore = b, score
		}
	}
	if best != nil {
		r.matched = append(r.matched, best)
	}
}

// scramble is the SplitMix64 finaliser.
func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
