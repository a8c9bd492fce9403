package queue

// PinStep is a step in keeping a queue's messages of one moment readable.
type PinStep uint8

// To pin several queues at one moment, begin on all and then fix all. A message
// that passes from one to another meanwhile is then in at least one.
const (
	// BeginPin takes the live messages, and FixPin adds those that have arrived since.
	BeginPin PinStep = iota + 1
	FixPin
	RenewPin
	EndPin
)

// Pin takes a step for the pin with a token of the caller's, and returns how many messages it has.
func (q *Queue) Pin(token uint64, step PinStep) (uint64, error) {
	q.log.Lock()
	defer q.log.Unlock()
	if err := q.log.Serve(); err != nil {
		return 0, err
	}
	pins := q.log.Pins()
	if step == BeginPin {
		pins.Begin(token, q.driver.state.Contents())
	}
	pinned, err := pins.Use(token)
	if err != nil {
		return 0, err
	}
	switch step {
	case FixPin:
		pins.Fix(token)
	case EndPin:
		pins.End(token)
		q.log.Touch()
	}
	return pinned.Len(), nil
}
