package routing

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

// hashMatcher sends each key to one binding, by weighted rendezvous hashing.
// The choice depends on no order, so it survives a restart, and adding a queue
// moves only the keys that go to it.
type hashMatcher struct {
	bindingList
	// At most one is set. It names what is hashed in place of the routing key.
	header, property string
}

func newHashMatcher(arguments message.Table) matcher {
	m := new(hashMatcher)
	m.header, _ = arguments.Text("hash-header")
	m.property, _ = arguments.Text("hash-property")
	return m
}

//nolint:staticcheck // The texts are RabbitMQ's.
func checkHashArguments(arguments message.Table) error {
	header, _ := arguments.Text("hash-header")
	property, _ := arguments.Text("hash-property")
	if header != "" && property != "" {
		return errors.New("hash-header and hash-property are mutually exclusive")
	}
	if !slices.Contains([]string{"", "correlation_id", "message_id", "timestamp"}, property) {
		return fmt.Errorf("Unsupported property: %s", property)
	}
	return nil
}

// checkHashBinding checks the key, which is the binding's weight.
//
//nolint:staticcheck // The texts are RabbitMQ's.
func checkHashBinding(b *meta.Binding) error {
	weight, err := strconv.ParseInt(b.RoutingKey, 10, 64)
	if err != nil {
		return fmt.Errorf("The binding key must be an integer: %q", b.RoutingKey)
	}
	if weight < 1 {
		return errors.New("The binding key must be greater than 0")
	}
	return nil
}

func (m *hashMatcher) add(b *binding) {
	weight, _ := strconv.ParseInt(b.RoutingKey, 10, 64) // It was checked when it was declared.
	b.weight = float64(weight)
	b.seed = xxhash.Sum64String(b.Destination)
	m.bindingList.add(b)
}

// hashed returns the part of a message that chooses its binding.
func (m *hashMatcher) hashed(properties *message.Properties, key []byte) []byte {
	switch {
	case m.header != "":
		value, _ := message.FindField(properties.Headers, m.header)
		return []byte(value.String())
	case m.property == "correlation_id":
		return properties.CorrelationID
	case m.property == "message_id":
		return properties.MessageID
	case m.property == "timestamp":
		return strconv.AppendUint(nil, properties.Timestamp, 10)
	}
	return key
}

func (m *hashMatcher) match(r *Route, key []byte) {
	if m.header != "" || m.property != "" {
		r.ByKeyAlone = false
	}
	sum := xxhash.Sum64(m.hashed(&r.message.Properties, key))
	var best *binding
	var bestScore float64
	for _, b := range m.bindingList {
		// The draw is uniform between 0 and 1, and is neither.
		draw := (float64(scramble(sum^b.seed)>>12) + 0.5) / (1 << 52)
		score := -b.weight / math.Log(draw)
		if best == nil || score > bestScore {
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
