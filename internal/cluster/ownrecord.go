package cluster

import (
	"errors"
	"sync"

	"github.com/warrenmq/warren/internal/cluster/consensus"
	"github.com/warrenmq/warren/internal/meta"
)

// ownRecord keeps this node's entry among the members the same as what the node is.
type ownRecord struct {
	greeter  *greeter
	store    *consensus.Store
	metadata *metadata
	proposer *proposer
	// changing is held during a change of type, when the two differ on purpose.
	changing sync.Mutex
}

func (o *ownRecord) wanted() *meta.Node {
	self := o.greeter.self()
	self.RAM = o.store.Identity().RAM
	return self.asMember()
}

// correct tells the cluster of a new name, address or version, and undoes a change of type that was cut short.
func (o *ownRecord) correct() error {
	idle := o.changing.TryLock()
	if !idle {
		return nil
	}
	defer o.changing.Unlock()
	listed, wanted := o.metadata.member(o.metadata.self), o.wanted()
	if listed == nil || *listed == *wanted {
		return nil
	}
	return o.proposer.ask(&request{Put: wanted})
}

// setType stores the metadata before the node may vote, and stops voting before it stops storing.
func (o *ownRecord) setType(ram bool) error {
	o.changing.Lock()
	defer o.changing.Unlock()
	wanted := o.wanted()
	wanted.RAM = ram
	if ram {
		if err := o.proposer.ask(&request{Put: wanted}); err != nil {
			return err
		}
	}
	err := o.store.Rewrite(func(s *consensus.State) { s.Identity.RAM = ram })
	if err = errors.Join(err, o.metadata.setVolatile(ram)); err != nil || ram {
		return err
	}
	return o.proposer.ask(&request{Put: wanted})
}
