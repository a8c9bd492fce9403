package server

import (
	"fmt"
	"maps"
	"slices"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/config"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/pcre"
)

// seedEntities returns what a new data directory starts with.
func seedEntities(seed config.Seed) ([]meta.Entity, error) {
	hash, err := auth.HashPassword("", seed.Password)
	return []meta.Entity{
		&meta.VHost{Name: seed.VHost},
		&meta.User{Name: seed.User, PasswordHash: hash, Tags: seed.Tags},
		&meta.Permission{VHost: seed.VHost, User: seed.User, Configure: seed.Configure, Write: seed.Write, Read: seed.Read},
	}, err
}

// vhostDefaults makes what a new virtual host starts with.
type vhostDefaults config.VHostDefaults

// check finds a policy that would be refused, which should not wait for the first virtual host that matches it.
func (d vhostDefaults) check() error {
	for _, name := range slices.Sorted(maps.Keys(d.Policies)) {
		if err := broker.ValidateParameter(d.policy("", name)); err != nil {
			return fmt.Errorf("default_policies.operator.%s: %w", name, err)
		}
	}
	return nil
}

func (d vhostDefaults) entities(vhost string) (entities []meta.Entity) {
	applies := func(source string) bool {
		pattern, err := pcre.Compile(source) // The configuration has checked it.
		return err == nil && pattern.Matches(vhost)
	}
	for _, name := range slices.Sorted(maps.Keys(d.Users)) {
		if u := d.Users[name]; applies(u.VHostPattern) {
			entry := definitions.User{Name: definitions.Text(name), Password: definitions.Text(u.Password), Tags: u.Tags}
			user, _ := entry.Entity() // Only a hash or an algorithm can be wrong, and it has neither.
			entities = append(entities, user, &meta.Permission{VHost: vhost, User: name, Configure: u.Configure, Write: u.Write, Read: u.Read})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.Policies)) {
		if applies(d.Policies[name].VHostPattern) {
			entities = append(entities, d.policy(vhost, name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.Limits)) {
		if limits := d.Limits[name]; applies(limits.VHostPattern) {
			return append(entities, definitions.LimitsEntity(vhost, tableOf(limits.Values)))
		}
	}
	return entities
}

func (d vhostDefaults) policy(vhost, name string) *meta.Parameter {
	p := d.Policies[name]
	entry := definitions.Policy{
		VHost: definitions.Text(vhost), Name: definitions.Text(name), Pattern: &p.QueuePattern, ApplyTo: p.ApplyTo, Definition: tableOf(p.Definition),
	}
	return entry.Entity(meta.OperatorPolicyComponent)
}

func tableOf(values map[string]message.Value) (table definitions.Table) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		table = append(table, message.Field{Name: name, Value: values[name]})
	}
	return table
}
