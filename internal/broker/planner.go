package broker

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/pcre"
	"github.com/warrenmq/warren/internal/policy"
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

// CheckDefinitions returns the refusal that Definitions.Define would give on a new node with default settings. It needs no broker.
func CheckDefinitions(entities ...meta.Entity) error {
	p := planner{state: new(meta.State), defaultQueueType: policy.Classic}
	_, err := p.plan(entities)
	return err
}

// planner checks entities against a state, and works out the changes that would add them. It is used once.
type planner struct {
	state            *meta.State
	defaultQueueType string
	// checkParameter may be nil.
	checkParameter func(p *meta.Parameter, byAdministrator bool) error
	// keepsInvalidPatterns lets a pattern through that could not be set today.
	keepsInvalidPatterns bool

	// staged has the entities that have been checked so far.
	staged map[meta.Key]meta.Entity
}

// isKept reports whether an entity that is there stays as it is. One of any other kind is replaced.
func isKept(kind meta.Kind) bool {
	return kind == meta.KindExchange || kind == meta.KindQueue || kind == meta.KindBinding
}

// plan returns no change for what the state has already, so booting with the same definitions again writes nothing.
func (p *planner) plan(entities []meta.Entity) ([]meta.Change, error) {
	p.staged = map[meta.Key]meta.Entity{}
	changes := changesFor(entities)
	for _, change := range changes {
		if err := p.stage(change.Entity); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(changes, func(c meta.Change) bool { return !p.isNeeded(c.Entity) }), nil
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
		op := meta.Put
		if kind := meta.KindOf(entity); kind == meta.KindQueue || kind == meta.KindExchange {
			op = meta.Declare
		}
		changes = append(changes, meta.Change{Op: op, Entity: entity})
	}
	slices.SortStableFunc(changes, func(a, b meta.Change) int { return cmp.Compare(meta.KindOf(a.Entity), meta.KindOf(b.Entity)) })
	return changes
}

// lookUp returns the entity that a key will have after the changes so far, or nil.
func (p *planner) lookUp(key meta.Key) meta.Entity {
	if isKept(key.Kind) {
		return cmp.Or(p.state.Get(key), p.staged[key])
	}
	return cmp.Or(p.staged[key], p.state.Get(key))
}

func (p *planner) stage(entity meta.Entity) error {
	for _, parent := range entity.Parents() {
		if p.lookUp(parent) == nil {
			return &DefinitionError{Entity: entity, Missing: parent, Err: fmt.Errorf("%s does not exist", Describe(parent))}
		}
	}
	err := p.complete(entity)
	tolerated := p.keepsInvalidPatterns && errors.Is(err, pcre.ErrInvalid)
	if err != nil && !tolerated {
		return &DefinitionError{Entity: entity, Err: err}
	}
	if key := entity.Key(); !isKept(key.Kind) || p.staged[key] == nil {
		p.staged[key] = entity
	}
	return nil
}

// isNeeded is false for an entity that another with its key has won over, or that would change nothing.
func (p *planner) isNeeded(entity meta.Entity) bool {
	key := entity.Key()
	present := p.state.Get(key)
	switch {
	case p.staged[key] != entity:
		return false
	case present == nil:
		return true
	}
	return !isKept(key.Kind) && !bytes.Equal(meta.Encode(present), meta.Encode(entity))
}

// complete checks an entity whose parents exist, and fills in a queue's type and a log.
func (p *planner) complete(entity meta.Entity) error {
	if name := entity.Key().Name; name == "" || len(name) > maxNameBytes {
		return fmt.Errorf("a name has from 1 to %d bytes", maxNameBytes)
	}
	switch e := entity.(type) {
	case *meta.VHost:
		if e.DefaultQueueType != "" && !slices.Contains(policy.QueueTypes, e.DefaultQueueType) {
			return fmt.Errorf("unsupported default queue type '%s'", e.DefaultQueueType)
		}
		return nil
	case *meta.User:
		return auth.CheckUser(e)
	case *meta.Permission, *meta.TopicPermission:
		return checkPatterns(e)
	case *meta.Parameter:
		return p.completeParameter(e)
	case *meta.Exchange:
		return completeExchange(e)
	case *meta.Queue:
		v := p.lookUp(meta.VHostKey(e.VHost)).(*meta.VHost)
		return completeQueue(e, cmp.Or(v.DefaultQueueType, p.defaultQueueType))
	case *meta.Binding:
		if len(e.RoutingKey) > maxNameBytes {
			return fmt.Errorf("a routing key has at most %d bytes", maxNameBytes)
		}
		return checkBinding(p.lookUp(meta.ExchangeKey(e.VHost, e.Source)).(*meta.Exchange), e)
	}
	return errors.New("it cannot be defined")
}

func (p *planner) completeParameter(parameter *meta.Parameter) error {
	if err := ValidateParameter(parameter); err != nil || p.checkParameter == nil {
		return err
	}
	byAdministrator := parameter.User == "" // That stands for the operator.
	if u, exists := p.lookUp(meta.UserKey(parameter.User)).(*meta.User); exists {
		byAdministrator = slices.Contains(u.Tags, auth.AdministratorTag)
	}
	return p.checkParameter(parameter, byAdministrator)
}
