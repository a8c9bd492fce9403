package routing

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/warrenmq/warren/internal/meta"
)

// localMatcher sends each message to one of the bound queues that this node serves, at random.
type localMatcher struct{ bindingList }

func (m *localMatcher) match(r *Route, _ []byte) {
	r.ByKeyAlone = false
	var chosen *binding
	local := 0
	for _, b := range m.bindingList {
		if b.queue == nil || !b.queue.queue.IsLocal() {
			continue
		}
		if local++; rand.IntN(local) == 0 {
			chosen = b
		}
	}
	if chosen != nil {
		r.matched = append(r.matched, chosen)
	}
}

//nolint:staticcheck // The first text is RabbitMQ's.
func checkLocalBinding(b *meta.Binding) error {
	if b.RoutingKey != "" {
		return fmt.Errorf("Non empty binding '%s' key not permitted", b.RoutingKey)
	}
	if b.ToExchange {
		return errors.New("only a queue can be bound to an exchange of type " + localRandom)
	}
	return nil
}
