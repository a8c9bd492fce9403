package broker

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/pcre"
	"github.com/warrenmq/warren/internal/policy"
)

// ErrProtected is the refusal to delete a virtual host that is protected from deletion.
var ErrProtected = errors.New("it is protected from deletion")

// Definitions reads and changes the metadata with an operator's authority. Each change is
// durable when it returns. The entities that it returns are shared, and must not be changed.
type Definitions struct {
	options    *Options
	metadata   *metadata
	tables     *tables
	reconciler *reconciler
	placer     *placer
	quotas     *quotaChecker
	events     *Events
	// user is who the events say has made the changes.
	user string
}

func newDefinitions(options *Options, m *metadata, t *tables, r *reconciler, events *Events) *Definitions {
	state := &m.store.State
	return &Definitions{
		options: options, metadata: m, tables: t, reconciler: r, events: events,
		placer: &placer{cluster: m.cluster, state: state, tables: t, defaultLocator: options.QueueLocator},
		quotas: &quotaChecker{limits: options.Quotas, state: state, tables: t},
	}
}

// Define adds entities, all or none, in any order. It replaces those that are there,
// but leaves an existing exchange or queue as it is. It fills in queues' types and
// logs, and keeps the entities. A refusal is a *DefinitionError.
func (d *Definitions) Define(entities ...meta.Entity) error {
	return d.submit(func() ([]meta.Change, error) { return d.planNew(entities) })
}

// Update is Define for one entity that depends on its present value, which may be nil.
// The function must not call the broker, nor change what it is given.
func (d *Definitions) Update(key meta.Key, change func(present meta.Entity) (meta.Entity, error)) error {
	return d.submit(func() ([]meta.Change, error) {
		entity, err := change(d.metadata.store.Get(key))
		if err != nil {
			return nil, err
		}
		return d.planNew([]meta.Entity{entity})
	})
}

// Redefine is Define for what a broker once held, which must come back whole and
// as it was. So no default is added and no quota applies, and a pattern that
// could not be set today is stored, to match nothing.
func (d *Definitions) Redefine(entities ...meta.Entity) error {
	return d.submit(func() ([]meta.Change, error) { return d.plan(entities, true) })
}

// Undefine deletes an entity and all that depends on it, and reports whether it was there.
func (d *Definitions) Undefine(key meta.Key) (found bool, err error) {
	err = d.submit(func() ([]meta.Change, error) {
		entity := d.metadata.store.Get(key)
		if entity == nil {
			return nil, nil
		}
		found = true
		if v, isVHost := entity.(*meta.VHost); isVHost && v.Protected {
			return nil, ErrProtected
		}
		return deletionsOf(entity), nil
	})
	return found, err
}

// StartLink lets a shovel or an upstream run that was restored stopped.
func (d *Definitions) StartLink(key meta.Key) error {
	return d.Update(key, func(present meta.Entity) (meta.Entity, error) {
		p, exists := present.(*meta.Parameter)
		if !exists {
			return nil, Errorf(NotFound, "no %s", Describe(key))
		}
		started := *p
		started.Stopped = false
		return &started, nil
	})
}

// submit syncs even if there is no change to make, as the call may repeat one whose sync failed.
func (d *Definitions) submit(plan func() ([]meta.Change, error)) error {
	var changes []meta.Change
	var replaced, dependants []meta.Entity
	err := d.metadata.submit(func() (_ []meta.Change, err error) {
		changes, err = plan()
		for i := 0; i < len(changes) && d.events.Wanted(); i++ {
			replaced = append(replaced, d.metadata.store.Get(changes[i].Entity.Key()))
			if changes[i].Op == meta.Delete {
				dependants = append(dependants, d.metadata.store.Dependants(changes[i].Entity.Key())...)
			}
		}
		return changes, err
	}, nil)
	if err != nil {
		return err
	}
	for i, before := range replaced {
		if changes[i].Op == meta.Delete {
			d.events.announceChange(d.user, before, nil)
		} else if !reflect.DeepEqual(before, changes[i].Entity) && (before == nil || changes[i].Op == meta.Put) {
			d.events.announceChange(d.user, before, changes[i].Entity)
		}
	}
	d.events.announceGone(d.user, dependants)
	if err := d.metadata.syncChanges(); err != nil {
		return err
	}
	d.reconciler.awaitIdle(reconcilePatience)
	return nil
}

// planNew is plan with the defaults of new virtual hosts, and within the quotas.
func (d *Definitions) planNew(entities []meta.Entity) ([]meta.Change, error) {
	changes, err := d.plan(d.withVHostDefaults(entities), false)
	if err != nil {
		return nil, err
	}
	if err = d.quotas.checkAll(changes); err != nil {
		return nil, err
	}
	return changes, nil
}

// plan checks entities, and places their logs. The caller holds the metadata's lock.
func (d *Definitions) plan(entities []meta.Entity, keepInvalidPatterns bool) ([]meta.Change, error) {
	p := planner{
		state: &d.metadata.store.State, defaultQueueType: d.options.DefaultQueueType,
		checkParameter: d.options.CheckParameter, keepsInvalidPatterns: keepInvalidPatterns,
	}
	changes, err := p.plan(entities)
	for _, change := range changes {
		switch e := change.Entity.(type) {
		case *meta.Queue:
			d.placer.placeQueue(e, nil)
		case *meta.Exchange:
			d.placer.placeExchange(e)
		}
	}
	return changes, err
}

// withVHostDefaults puts before some entities what each new virtual host among them starts with, so that they override it.
func (d *Definitions) withVHostDefaults(entities []meta.Entity) []meta.Entity {
	if d.options.VHostDefaults == nil {
		return entities
	}
	store := d.metadata.store
	var defaults []meta.Entity
	for _, entity := range entities {
		v, isVHost := entity.(*meta.VHost)
		if !isVHost || store.Get(v.Key()) != nil {
			continue
		}
		for _, candidate := range d.options.VHostDefaults(v.Name) {
			if store.Get(candidate.Key()) == nil {
				defaults = append(defaults, candidate)
			}
		}
	}
	return append(defaults, entities...)
}

// Lookup returns the entity with a key, or nil.
func (d *Definitions) Lookup(key meta.Key) meta.Entity {
	store := d.metadata.store
	store.Lock()
	defer store.Unlock()
	return store.Get(key)
}

// List returns the entities of some kinds at one moment, in order of key.
func (d *Definitions) List(kinds ...meta.Kind) (entities []meta.Entity) {
	store := d.metadata.store
	store.Lock()
	defer store.Unlock()
	for _, kind := range kinds {
		entities = append(entities, store.List(kind)...)
	}
	return entities
}

// AwaitApplied comes between reading the metadata and answering by it, so that
// a client which then asks another node is not told of an earlier state.
func (d *Definitions) AwaitApplied() { d.metadata.cluster.AwaitApplied() }

// Changed closes at the next change.
func (d *Definitions) Changed() <-chan struct{} { return d.metadata.changed.Next() }

// DefaultQueueType is the type of a queue when neither it nor its virtual host names one.
func (d *Definitions) DefaultQueueType() string { return d.options.DefaultQueueType }

// BindingsFrom returns the bindings whose source is an exchange, in no order.
func (d *Definitions) BindingsFrom(vhost, exchange string) []*meta.Binding {
	d.tables.mu.RLock()
	defer d.tables.mu.RUnlock()
	v := d.tables.vhosts[vhost]
	if v == nil || v.exchanges[exchange] == nil {
		return nil
	}
	return v.exchanges[exchange].routes.Bindings()
}

// Federated returns the exchanges and queues that policies federate, in no order.
func (d *Definitions) Federated() (found []policy.Federated) {
	store := d.metadata.store
	store.Lock()
	defer store.Unlock()
	for _, v := range d.tables.vhosts {
		if !v.policies.Federates() {
			continue
		}
		for _, x := range v.exchanges {
			if f, federated := v.policies.FederatedExchange(x.definition); federated {
				found = append(found, f)
			}
		}
		for _, q := range v.queues {
			if f, federated := v.policies.FederatedQueue(q.definition); federated {
				found = append(found, f)
			}
		}
	}
	return found
}

// RefusedPatterns describes each stored pattern that could not be set today, as
// an earlier version took some that it matched wrongly. Such a pattern matches nothing.
func (d *Definitions) RefusedPatterns() (descriptions []string) {
	failures := map[string]error{}
	for _, entity := range d.List(meta.KindPermission, meta.KindTopicPermission, meta.KindParameter) {
		for _, source := range patternsOf(entity) {
			if _, tried := failures[source]; !tried {
				_, failures[source] = pcre.Compile(source)
			}
			if err := failures[source]; err != nil {
				descriptions = append(descriptions, fmt.Sprintf("%s: %v", Describe(entity.Key()), err))
			}
		}
	}
	return descriptions
}
