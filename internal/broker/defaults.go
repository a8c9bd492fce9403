package broker

// DefaultQueueType is the type of a queue when neither it nor its virtual host names one.
func (b *Broker) DefaultQueueType() string { return b.options.DefaultQueueType }
