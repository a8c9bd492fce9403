package repair

import (
	"fmt"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/segment"
)

// adopt declares a log that the metadata lacks, under another name if its own
// is taken, and says which in the finding.
func (s *store) adopt(t *target, finding *Finding) error {
	s.meta.Lock()
	defer s.meta.Unlock()
	if s.meta.IsBlank() {
		if err := s.markBooted(); err != nil {
			return err
		}
	}
	entity := t.entity
	if entity == nil {
		entity = &meta.Queue{VHost: "/", Name: recoveredName(t.id), Type: "classic", Durable: true, Log: t.id}
	}
	entity = withLog(entity, t.id)
	if s.meta.Get(entity.Key()) != nil {
		name := entity.Key().Name
		name = name[:min(len(name), 200)] + "." + recoveredName(t.id)
		switch e := entity.(type) {
		case *meta.Queue:
			e.Name = name
		case *meta.Exchange:
			e.Name = name
		}
	}
	if key := entity.Key(); Text(key.Name) != t.Queue {
		finding.Action = fmt.Sprintf("declared as %q in vhost %q", key.Name, key.VHost)
	}
	return s.declare(entity)
}

// declare durably adds a queue or an exchange, and its virtual host if need be.
// The caller holds the metadata lock.
func (s *store) declare(entity meta.Entity) error {
	if err := broker.CheckStandalone(s.disk); err != nil {
		return fmt.Errorf("cannot declare %s: %w", broker.Describe(entity.Key()), err)
	}
	changes := append(declareVHost(entity.Key().VHost), meta.Change{Op: meta.Declare, Entity: entity})
	if err := s.meta.Commit(changes...); err != nil {
		return err
	}
	s.declared = true
	return s.meta.Sync()
}

func declareVHost(name string) []meta.Change {
	changes := []meta.Change{{Op: meta.Declare, Entity: &meta.VHost{Name: name}}}
	for _, standard := range broker.StandardExchanges(name) {
		changes = append(changes, meta.Change{Op: meta.Declare, Entity: standard})
	}
	return changes
}

func recoveredName(id segment.LogID) string { return "recovered-" + id.String() }

// withLog returns a copy of a queue's or an exchange's declaration with another log,
// and without the cluster member that it was declared on.
func withLog(entity meta.Entity, id segment.LogID) meta.Entity {
	if q, isQueue := entity.(*meta.Queue); isQueue {
		copied := *q
		copied.Log, copied.Node = id, ""
		return &copied
	}
	copied := *entity.(*meta.Exchange)
	copied.Log, copied.Node = id, ""
	return &copied
}

// portable encodes a declaration without its log, which means nothing in another store.
func portable(entity meta.Entity) []byte { return meta.Encode(withLog(entity, segment.LogID{})) }
