package link

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

const (
	upstreamComponent    = "federation-upstream"
	upstreamSetComponent = "federation-upstream-set"
	// everyUpstream is the set that each virtual host has without defining it.
	everyUpstream = "all"

	maxFederationName = 255
	maxSetMembers     = 1000
	// maxHopsLimit is the most that RabbitMQ can write in a binding.
	maxHopsLimit = math.MaxInt16
	// maxUpstreamMilliseconds is ten years, the longest time that RabbitMQ takes in a queue's arguments.
	maxUpstreamMilliseconds = 315_360_000_000
	maxUpstreamReconnect    = 24 * 60 * 60
)

// upstream is a federation-upstream parameter, perhaps as a set amends it.
type upstream struct {
	name string
	uris []URI
	// exchange and queue are empty for the downstream's own name.
	exchange, queue                     string
	prefetch, maxHops, reconnectSeconds int64
	trustUserID, keepsResources         bool
	// buffer has the arguments of an exchange's queue upstream.
	buffer message.Table
	// definition is all that it was read from.
	definition string
}

type upstreamKeys map[string]json.RawMessage

// setMember is one entry of a federation-upstream-set parameter.
type setMember struct {
	upstream  string
	overrides upstreamKeys
}

// checkFederation refuses a bad upstream or set of upstreams, and passes any other parameter.
func (l Limits) checkFederation(p *meta.Parameter, administrator bool) (err error) {
	switch p.Component {
	case upstreamComponent:
		_, err = l.parseUpstream(p, administrator)
	case upstreamSetComponent:
		_, err = parseUpstreamSet(p)
	}
	return err
}

func (l Limits) parseUpstream(p *meta.Parameter, administrator bool) (upstream, error) {
	u := upstream{name: p.Name, prefetch: 1000, maxHops: 1, reconnectSeconds: 5, definition: p.JSON}
	var keys upstreamKeys
	if json.Unmarshal([]byte(p.JSON), &keys) != nil {
		return u, errors.New("an upstream is a JSON object with the key uri")
	}
	texts := make([]string, 1)
	if json.Unmarshal(keys["uri"], &texts[0]) != nil && json.Unmarshal(keys["uri"], &texts) != nil {
		return u, errors.New("uri: it must be a URI or a list of them")
	}
	var err error
	if u.uris, err = l.parseURIs("uri", texts, administrator); err != nil {
		return u, err
	}
	delete(keys, "uri")
	err = u.apply(keys)
	return u, err
}

// parseUpstreamSet does not need the upstreams to exist yet.
func parseUpstreamSet(p *meta.Parameter) (members []setMember, err error) {
	var entries []upstreamKeys
	if json.Unmarshal([]byte(p.JSON), &entries) != nil || entries == nil {
		return nil, errors.New("a set is a JSON list of objects with the key upstream")
	}
	if len(entries) > maxSetMembers {
		return nil, fmt.Errorf("a set has at most %d members", maxSetMembers)
	}
	for i, keys := range entries {
		member := setMember{overrides: keys}
		if json.Unmarshal(keys["upstream"], &member.upstream) != nil || member.upstream == "" {
			return nil, fmt.Errorf("member %d: upstream: it must be an upstream's name", i+1)
		}
		delete(keys, "upstream")
		if err := new(upstream).apply(keys); err != nil {
			return nil, fmt.Errorf("member %d: %w", i+1, err)
		}
		members = append(members, member)
	}
	return members, nil
}

// amendedBy returns the upstream as a set has it.
func (u upstream) amendedBy(member setMember) upstream {
	if len(member.overrides) > 0 {
		_ = u.apply(member.overrides)                // Parsing the set checked them.
		encoded, _ := json.Marshal(member.overrides) // They came from JSON.
		u.definition += string(encoded)
	}
	return u
}

func (u *upstream) apply(keys upstreamKeys) error {
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if err := u.set(key, upstreamValue(keys[key])); err != nil {
			return fmt.Errorf("%.64s: %w", Redact(key), err)
		}
	}
	return nil
}

func (u *upstream) set(key string, value upstreamValue) (err error) {
	var choice string
	var number int64
	switch key {
	case "exchange":
		u.exchange, err = value.name()
	case "queue":
		u.queue, err = value.name()
	case "prefetch-count":
		number, err = value.between(0, math.MaxUint16)
		u.prefetch = cmp.Or(number, math.MaxUint16) // RabbitMQ's "no limit" is the largest window.
	case "reconnect-delay":
		u.reconnectSeconds, err = value.between(0, maxUpstreamReconnect)
	case "max-hops":
		u.maxHops, err = value.between(1, maxHopsLimit)
	case "expires":
		number, err = value.between(1, maxUpstreamMilliseconds)
		u.buffer = u.buffer.With("x-expires", message.Int64(number))
	case "message-ttl":
		number, err = value.between(0, maxUpstreamMilliseconds)
		u.buffer = u.buffer.With("x-message-ttl", message.Int64(number))
	case "queue-type":
		choice, err = value.oneOf("classic", "quorum")
		u.buffer = u.buffer.With("x-queue-type", message.String(choice))
	case "ack-mode":
		_, err = value.oneOf("on-confirm", "on-publish", "no-ack") // Each of them waits for confirms.
	case "resource-cleanup-mode":
		choice, err = value.oneOf("default", "never")
		u.keepsResources = choice == "never"
	case "trust-user-id":
		u.trustUserID, err = value.flag()
	// The rest tune RabbitMQ's own client, and are taken so that its definitions import.
	case "consumer-tag", "ha-policy":
		_, err = value.name()
	case "bind-nowait":
		_, err = value.flag()
	case "channel-use-mode":
		_, err = value.oneOf("multiple", "single")
	default:
		err = errors.New("it is not a key that may be set here")
	}
	return err
}

func (u *upstream) reconnectDelay() time.Duration {
	return time.Duration(u.reconnectSeconds) * time.Second
}

// upstreamValue is one key's JSON. Errors never quote it, as it may be a misplaced URI.
type upstreamValue []byte

func (v upstreamValue) name() (string, error) {
	var text *string
	if json.Unmarshal(v, &text) != nil || text == nil || len(*text) > maxFederationName {
		return "", fmt.Errorf("it must be a text of at most %d bytes", maxFederationName)
	}
	return *text, nil
}

func (v upstreamValue) between(least, most int64) (int64, error) {
	var n *int64
	if json.Unmarshal(v, &n) != nil || n == nil || *n < least || *n > most {
		return 0, fmt.Errorf("it must be a whole number from %d to %d", least, most)
	}
	return *n, nil
}

func (v upstreamValue) oneOf(choices ...string) (string, error) {
	if text, _ := v.name(); slices.Contains(choices, text) {
		return text, nil
	}
	return "", fmt.Errorf("it must be one of %s", strings.Join(choices, ", "))
}

func (v upstreamValue) flag() (bool, error) {
	var set *bool
	if json.Unmarshal(v, &set) != nil || set == nil {
		return false, errors.New("it must be true or false")
	}
	return *set, nil
}
