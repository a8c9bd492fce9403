package broker

import "github.com/warrenmq/warren/internal/meta"

// DefaultQueueType is the type of a queue when neither it nor its virtual host names one.
func (b *Broker) DefaultQueueType() string { return b.options.DefaultQueueType }

// withVHostDefaults puts before some entities what each new virtual host among
// them starts with, so that they override it. The caller holds the metadata lock.
func (b *Broker) withVHostDefaults(entities []meta.Entity) []meta.Entity {
	if b.options.VHostDefaults == nil {
		return entities
	}
	var defaults []meta.Entity
	for _, entity := range entities {
		v, isVHost := entity.(*meta.VHost)
		if !isVHost || b.meta.Get(v.Key()) != nil {
			continue
		}
		for _, candidate := range b.options.VHostDefaults(v.Name) {
			if b.meta.Get(candidate.Key()) == nil {
				defaults = append(defaults, candidate)
			}
		}
	}
	return append(defaults, entities...)
}

// undefinedType is what RabbitMQ 3.13 stores, and exports, for a queue that was declared with no type.
const undefinedType = "undefined"

// dropUndefinedType lets such a queue take the default type, as it does on RabbitMQ.
func dropUndefinedType(q *meta.Queue) {
	if named, _ := text(q.Arguments, "x-queue-type"); named == undefinedType {
		q.Arguments = q.Arguments.Without("x-queue-type")
	}
}
