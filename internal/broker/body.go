package broker

import (
	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/message"
)

// bodyBudgetShare is the share of the memory limit that large bodies may take. Were they to
// raise the memory alarm, it would stop the very reads that could end it.
const bodyBudgetShare = 8

func bodyBudget(memoryLimit int64) int64 {
	if memoryLimit == 0 {
		return body.DefaultBudget
	}
	return max(1, min(body.DefaultBudget, memoryLimit/bodyBudgetShare))
}

// NewBody returns a writer for a body of more than body.PieceBytes that arrives in parts.
func (b *Broker) NewBody(size int64) *body.Writer { return b.disk.Bodies().NewWriter(size) }

func isLarge(m *message.Message) bool { return m.Large != nil || len(m.Body) > body.PieceBytes }

// fileBody returns a copy of a large message that so many queues can take without reading a disk or writing
// much under their locks: its body is small and in memory, or else has a file for them all. The caller releases that body.
func fileBody(bodies *body.Store, m *message.Message, queues int) (filed message.Message, err error) {
	filed = *m
	large := m.Large
	if large == nil {
		large = body.Of(m.Body)
	}
	if queues == 1 && large.InMemory() && !large.HasFile() && large.Size <= body.InlineBytes {
		m.Large.Hold()
		return filed, nil
	}
	filed.Body = nil
	filed.Large, err = bodies.File(large)
	return filed, err
}
