package config

import (
	"errors"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/message"
)

// maxDefaults bounds the users, sets of limits and policies together.
const maxDefaults = 500

// VHostDefaults is what a new virtual host starts with, if its name matches their pattern. The maps are by name.
type VHostDefaults struct {
	Users map[string]*DefaultUser
	// Limits are tried in order of name, and the first that matches applies.
	Limits map[string]*DefaultLimits
	// Policies are operator policies.
	Policies map[string]*DefaultPolicy
}

// DefaultUser is a user, who is created if missing, and their permissions. With no password they cannot log in by one.
type DefaultUser struct {
	VHostPattern, Password, Configure, Write, Read string
	Tags                                           []string
}

// DefaultLimits is a virtual host's limits.
type DefaultLimits struct {
	VHostPattern string
	Values       map[string]message.Value
}

// DefaultPolicy is an operator policy.
type DefaultPolicy struct {
	VHostPattern, QueuePattern, ApplyTo string
	Definition                          map[string]message.Value
}

const (
	usersPrefix    = "default_users."
	limitsPrefix   = "default_limits.vhosts."
	policiesPrefix = "default_policies.operator."
)

var defaultsKeySyntax = regexp.MustCompile(`^(` + usersPrefix + `|` + limitsPrefix + `|` + policiesPrefix + `)((?:\\\.|[^.])+)\.`)

// introduce returns the settings of the user, limits or policy that a key names, if that is new.
func (d *VHostDefaults) introduce(key string) table {
	parts := defaultsKeySyntax.FindStringSubmatch(key)
	if parts == nil {
		return nil
	}
	switch prefix, name := parts[1], strings.ReplaceAll(parts[2], `\.`, "."); {
	case prefix == usersPrefix && d.Users[name] == nil:
		d.Users[name] = &DefaultUser{VHostPattern: ".*", Configure: ".*", Write: ".*", Read: ".*"}
		return d.Users[name].settings(parts[0])
	case prefix == limitsPrefix && d.Limits[name] == nil:
		d.Limits[name] = &DefaultLimits{VHostPattern: ".*", Values: map[string]message.Value{}}
		return d.Limits[name].settings(parts[0])
	case prefix == policiesPrefix && d.Policies[name] == nil:
		d.Policies[name] = &DefaultPolicy{VHostPattern: ".*", QueuePattern: ".*", ApplyTo: "all", Definition: map[string]message.Value{}}
		return d.Policies[name].settings(parts[0])
	}
	return nil
}

func (d *VHostDefaults) count() int { return len(d.Users) + len(d.Limits) + len(d.Policies) }

func (d *VHostDefaults) settings() (all table) {
	for _, name := range slices.Sorted(maps.Keys(d.Users)) {
		all = append(all, d.Users[name].settings(usersPrefix+escapeDots(name)+".")...)
	}
	for _, name := range slices.Sorted(maps.Keys(d.Limits)) {
		all = append(all, d.Limits[name].settings(limitsPrefix+escapeDots(name)+".")...)
	}
	for _, name := range slices.Sorted(maps.Keys(d.Policies)) {
		all = append(all, d.Policies[name].settings(policiesPrefix+escapeDots(name)+".")...)
	}
	return all
}

func (u *DefaultUser) settings(prefix string) table {
	return table{
		{key: prefix + "vhost_pattern", field: scalar(&u.VHostPattern, pattern)},
		{key: prefix + "password", field: scalar(&u.Password, password), secret: true},
		{key: prefix + "tags", field: list(&u.Tags, nonEmpty)},
		{key: prefix + "configure", field: scalar(&u.Configure, pattern)},
		{key: prefix + "write", field: scalar(&u.Write, pattern)},
		{key: prefix + "read", field: scalar(&u.Read, pattern)},
	}
}

func (l *DefaultLimits) settings(prefix string) table {
	return table{
		{key: prefix + "pattern", field: scalar(&l.VHostPattern, pattern)},
		{key: prefix + "max_connections", field: mapEntry(l.Values, "max-connections", countValue)},
		{key: prefix + "max_queues", field: mapEntry(l.Values, "max-queues", countValue)},
	}
}

func (p *DefaultPolicy) settings(prefix string) table {
	defines := func(key string, parse parser[message.Value]) *setting {
		policyKey := strings.ReplaceAll(strings.TrimPrefix(key, "classic_queues."), "_", "-")
		return &setting{key: prefix + key, field: mapEntry(p.Definition, policyKey, parse)}
	}
	return table{
		{key: prefix + "vhost_pattern", field: scalar(&p.VHostPattern, pattern)},
		{key: prefix + "queue_pattern", field: scalar(&p.QueuePattern, pattern)},
		{key: prefix + "apply_to", field: scalar(&p.ApplyTo, nonEmpty)},
		defines("expires", periodValue),
		defines("message_ttl", periodValue),
		defines("max_length", countValue),
		defines("max_length_bytes", bytesValue),
		defines("max_in_memory_length", countValue),
		defines("max_in_memory_bytes", bytesValue),
		defines("delivery_limit", countValue),
		defines("classic_queues.ha_mode", textValue),
		defines("classic_queues.ha_params", mirrorsValue),
		defines("classic_queues.ha_sync_mode", textValue),
		defines("classic_queues.queue_version", countValue),
	}
}

func textValue(value string) (message.Value, error) { return message.String(value), nil }

func countValue(value string) (message.Value, error) {
	n, err := integer[int](math.MaxInt32)(value)
	return message.Int64(int64(n)), err
}

// bytesValue reads a size in which, as RabbitMQ has it for a policy, MB is binary too.
func bytesValue(value string) (message.Value, error) {
	n, err := size(1, maxSize)(strings.TrimRight(value, "bB"))
	return message.Int64(n), err
}

// mirrorsValue reads a number of copies, or the names of nodes.
func mirrorsValue(value string) (message.Value, error) {
	if count, err := countValue(value); err == nil {
		return count, nil
	}
	var names []message.Value
	for name := range strings.SplitSeq(value, ",") {
		names = append(names, message.String(strings.TrimSpace(name)))
	}
	return message.Array(names...), nil
}

var (
	daysSyntax = regexp.MustCompile(`^(\d{1,4})([fwd])(.*)`)
	daysInUnit = map[string]int{"f": 14, "w": 7, "d": 1}
)

// periodValue reads a time that may start with fortnights, weeks and days, as milliseconds.
func periodValue(value string) (message.Value, error) {
	var total int64
	for parts := daysSyntax.FindStringSubmatch(value); parts != nil; parts = daysSyntax.FindStringSubmatch(value) {
		count, _ := strconv.Atoi(parts[1]) // It is a few digits.
		total += int64(count*daysInUnit[parts[2]]) * (24 * time.Hour).Milliseconds()
		if value = parts[3]; value == "" {
			return message.Int64(total), nil
		}
	}
	rest, err := milliseconds(0)(value)
	if err != nil {
		return message.Void(), errors.New("want a time such as 30s, 1h30m or 7d")
	}
	return message.Int64(total + rest.Milliseconds()), nil
}
