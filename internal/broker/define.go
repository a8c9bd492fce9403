package broker

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/pcre"
)

const (
	maxNameBytes      = 255
	maxParameterBytes = 1 << 20
)

// DefinitionError says which entity was refused, and why.
type DefinitionError struct {
	Entity meta.Entity
	// Missing is the key of a parent that does not exist, if that is the reason.
	Missing meta.Key
	Err     error
}

func (e *DefinitionError) Error() string { return Describe(e.Entity.Key()) + ": " + e.Err.Error() }

func (e *DefinitionError) Unwrap() error { return e.Err }

// Describe names an entity for a person.
func Describe(key meta.Key) string {
	what := [...]string{
		meta.KindVHost: "vhost", meta.KindUser: "user", meta.KindPermission: "permission of user",
		meta.KindTopicPermission: "topic permission of user", meta.KindParameter: cmp.Or(key.Detail, "global parameter"),
		meta.KindExchange: "exchange", meta.KindQueue: "queue", meta.KindBinding: "binding from exchange", meta.KindTombstone: "deleted log",
		meta.KindNode: "node", meta.KindDeparted: "removed node", meta.KindProgress: "progress", meta.KindPlacement: "placement",
		meta.KindProposal: "latest change by node", meta.KindFeatureLevel: "feature level", meta.KindInheritedTTL: "inherited time to live of queue",
	}[key.Kind]
	if key.VHost == "" {
		return fmt.Sprintf("%s '%s'", what, key.Name)
	}
	return fmt.Sprintf("%s '%s' in vhost '%s'", what, key.Name, key.VHost)
}

// Define durably adds entities with an operator's authority, all or none, in
// any order. It replaces those that are there, but leaves an existing exchange
// or queue as it is. It fills in queues' types and logs, and keeps the entities.
// A refusal is a *DefinitionError.
func (b *Broker) Define(entities ...meta.Entity) error {
	b.meta.Lock()
	defer b.meta.Unlock()
	return b.define(entities)
}

// Update is Define for one entity that depends on its present value, which may be nil.
// The function must not call the broker, nor change what it is given.
func (b *Broker) Update(key meta.Key, change func(present meta.Entity) (meta.Entity, error)) error {
	b.meta.Lock()
	defer b.meta.Unlock()
	entity, err := change(b.meta.Get(key))
	if err != nil {
		return err
	}
	return b.define([]meta.Entity{entity})
}

// Redefine is Define for what a broker once held, which must come back whole and
// as it was. So no default is added and no quota applies, and a pattern that
// could not be set today is stored, to match nothing.
func (b *Broker) Redefine(entities ...meta.Entity) error {
	b.meta.Lock()
	defer b.meta.Unlock()
	changes, err := b.plan(entities, func(err error) bool { return errors.Is(err, pcre.ErrInvalid) })
	if err != nil {
		return err
	}
	return b.commitDefinitions(changes)
}

func (b *Broker) define(entities []meta.Entity) error {
	changes, err := b.plan(b.withVHostDefaults(entities), func(error) bool { return false })
	if err == nil {
		err = b.checkQuotas(changes)
	}
	if err != nil {
		return err
	}
	return b.commitDefinitions(changes)
}

func (b *Broker) commitDefinitions(changes []meta.Change) error {
	if len(changes) > 0 {
		return b.declare(true, changes...)
	}
	return b.syncChanges()
}

// changesFor returns a change for each entity, and for each virtual host's standard exchanges, parents first.
func changesFor(entities []meta.Entity) (changes []meta.Change) {
	for _, entity := range entities {
		if v, isVHost := entity.(*meta.VHost); isVHost {
			for _, x := range StandardExchanges(v.Name) {
				changes = append(changes, meta.Change{Op: meta.Put, Entity: x})
			}
		}
	}
	for _, entity := range entities {
		if kind := meta.KindOf(entity); kind == meta.KindQueue || kind == meta.KindExchange {
			changes = append(changes, meta.Change{Op: meta.Declare, Entity: entity})
		} else {
			changes = append(changes, meta.Change{Op: meta.Put, Entity: entity})
		}
	}
	slices.SortStableFunc(changes, func(a, b meta.Change) int { return cmp.Compare(meta.KindOf(a.Entity), meta.KindOf(b.Entity)) })
	return changes
}

// plan checks entities, and returns the changes that they would make.
func (b *Broker) plan(entities []meta.Entity, tolerated func(error) bool) ([]meta.Change, error) {
	changes := changesFor(entities)
	staged := map[meta.Key]meta.Entity{}
	lookup := func(key meta.Key) meta.Entity {
		if present := b.meta.Get(key); present != nil && (key.Kind >= meta.KindExchange || staged[key] == nil) {
			return present
		}
		return staged[key]
	}
	for _, change := range changes {
		for _, parent := range change.Entity.Parents() {
			if lookup(parent) == nil {
				return nil, &DefinitionError{change.Entity, parent, fmt.Errorf("%s does not exist", Describe(parent))}
			}
		}
		if err := b.complete(change.Entity, lookup); err != nil && !tolerated(err) {
			return nil, &DefinitionError{Entity: change.Entity, Err: err}
		}
		if key := change.Entity.Key(); key.Kind < meta.KindExchange || staged[key] == nil {
			staged[key] = change.Entity
		}
	}
	// Booting with the same definitions again should write nothing.
	return slices.DeleteFunc(changes, func(c meta.Change) bool {
		key := c.Entity.Key()
		present := b.meta.Get(key)
		return staged[key] != c.Entity || present != nil && (key.Kind >= meta.KindExchange || slices.Equal(meta.Encode(present), meta.Encode(c.Entity)))
	}), nil
}

// syncChanges also serves a call that changed nothing, as it may repeat one whose sync failed.
func (b *Broker) syncChanges() error {
	if b.settleLocked(); b.cluster != nil || !b.meta.Unsynced() {
		return nil
	}
	return b.meta.Sync()
}

// complete checks an entity whose parents exist.
func (b *Broker) complete(entity meta.Entity, lookup func(meta.Key) meta.Entity) error {
	if name := entity.Key().Name; name == "" || len(name) > maxNameBytes {
		return fmt.Errorf("a name has from 1 to %d bytes", maxNameBytes)
	}
	switch e := entity.(type) {
	case *meta.VHost:
		if !slices.Contains([]string{"", classic, quorum}, e.DefaultQueueType) {
			return fmt.Errorf("unsupported default queue type '%s'", e.DefaultQueueType)
		}
	case *meta.User:
		return cmp.Or(validateHash(e), validateUserLimits(e))
	case *meta.Permission, *meta.TopicPermission:
		return validatePatterns(e)
	case *meta.Parameter:
		return cmp.Or(ValidateParameter(e), b.checkParameter(e, lookup))
	case *meta.Exchange:
		err := completeExchange(e)
		b.placeExchange(e)
		return err
	case *meta.Queue:
		err := completeQueue(e, b.defaultType(lookup(meta.VHostKey(e.VHost)).(*meta.VHost).DefaultQueueType))
		b.place(e, b.vhosts[e.VHost])
		return err
	case *meta.Binding:
		if len(e.RoutingKey) > maxNameBytes {
			return fmt.Errorf("a routing key has at most %d bytes", maxNameBytes)
		}
		return validateBinding(routingType(lookup(e.Parents()[0]).(*meta.Exchange)), e)
	default:
		return errors.New("it cannot be defined")
	}
	return nil
}

func validateUserLimits(u *meta.User) error {
	for _, limit := range u.Limits {
		if _, isInteger := limit.Value.AsInt(); !isInteger || limit.Name != "max-connections" && limit.Name != "max-channels" {
			return fmt.Errorf("limits are the integers max-connections and max-channels, not %s = %s", limit.Name, limit.Value)
		}
	}
	return nil
}

// ValidateParameter checks a parameter's value, as far as the broker itself acts on it.
func ValidateParameter(p *meta.Parameter) (err error) {
	switch {
	case len(p.JSON) > maxParameterBytes:
		err = fmt.Errorf("the value is larger than %d bytes", maxParameterBytes)
	case !json.Valid([]byte(p.JSON)):
		err = errors.New("the value is not JSON")
	case p.Component == meta.PolicyComponent || p.Component == meta.OperatorPolicyComponent:
		_, err = parsePolicy(p)
	case p.Component == meta.VHostLimitsComponent:
		_, err = parseVHostLimits(p)
	}
	return err
}

// ErrProtected is the refusal to delete a virtual host that is protected from deletion.
var ErrProtected = errors.New("it is protected from deletion")

// Undefine durably deletes an entity and all that depends on it, and reports whether it was there.
func (b *Broker) Undefine(key meta.Key) (bool, error) {
	b.meta.Lock()
	defer b.meta.Unlock()
	entity := b.meta.Get(key)
	if entity == nil {
		return false, b.syncChanges()
	}
	if v, isVHost := entity.(*meta.VHost); isVHost && v.Protected {
		return true, ErrProtected
	}
	return true, b.declare(true, meta.Change{Op: meta.Delete, Entity: entity})
}

// Lookup returns the entity with a key, or nil. The caller must not change it.
func (b *Broker) Lookup(key meta.Key) meta.Entity {
	b.meta.Lock()
	defer b.meta.Unlock()
	return b.meta.Get(key)
}

// List returns the entities of some kinds at one moment, in order of key. The caller must not change them.
func (b *Broker) List(kinds ...meta.Kind) (entities []meta.Entity) {
	b.meta.Lock()
	defer b.meta.Unlock()
	for _, kind := range kinds {
		entities = append(entities, b.meta.List(kind)...)
	}
	return entities
}
