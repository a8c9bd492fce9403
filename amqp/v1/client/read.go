package client

import (
	"maps"
	"slices"

	"github.com/warrenmq/warren/amqp/v1/frame"
	"github.com/warrenmq/warren/internal/field"
)

// read is the connection's goroutine.
func (c *Conn) read() {
	var f frame.Frame
	for {
		err := c.next(&f)
		if err == nil {
			err = c.handle(&f)
		}
		if err != nil {
			c.endRead()
			c.Abort(err)
			break
		}
	}
	for _, l := range c.allLinks() {
		l.end(c.Err())
	}
}

func (c *Conn) allLinks() []*Link {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.links))
}

// endRead comes before each wait for the broker.
func (c *Conn) endRead() {
	for _, l := range c.allLinks() {
		if l.events.ReadEnded != nil {
			l.events.ReadEnded()
		}
	}
}

func (c *Conn) handle(f *frame.Frame) error {
	switch f.Code {
	case 0:
		return nil
	case frame.CodeTransfer:
		return c.takeTransfer(f)
	case frame.CodeDisposition:
		d, err := frame.DecodeDisposition(f.Fields)
		for _, l := range c.allLinks() {
			if err == nil && d.OfReceiver && l.events.Outcome != nil {
				l.events.Outcome(d.First, d.Last, d.State)
			}
		}
		return err
	case frame.CodeFlow, frame.CodeAttach, frame.CodeDetach:
		c.endRead() // Whoever waits for this has then had all that came before it.
		return c.takeState(f)
	}
	return errEnded(f)
}

func (c *Conn) takeState(f *frame.Frame) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.changed.Broadcast()
	switch f.Code {
	case frame.CodeFlow:
		flow, err := frame.DecodeFlow(f.Fields)
		c.room = frame.Left(flow.IncomingWindow, flow.NextIncomingID, c.nextOutgoing)
		if l := c.byRemote[flow.Handle]; l != nil && flow.HasHandle {
			l.takeFlow(&flow)
		}
		return err
	case frame.CodeAttach:
		answer, err := frame.DecodeAttach(slices.Clone(f.Fields))
		for _, l := range c.links {
			if l.asked.Name == answer.Name && l.Answer == nil {
				l.Answer, l.count, c.byRemote[answer.Handle] = &answer, answer.InitialCount*uint32(field.Flag(l.asked.Receives)), l
			}
		}
		return err
	}
	detach, err := frame.DecodeDetach(f.Fields)
	if l := c.byRemote[detach.Handle]; l != nil {
		delete(c.byRemote, detach.Handle)
		l.takeDetach(detach.Error)
	}
	return err
}

func (c *Conn) takeTransfer(f *frame.Frame) error {
	var t frame.Transfer
	if err := t.Decode(f.Fields); err != nil {
		return err
	}
	c.mu.Lock()
	c.nextIncoming++
	l := c.byRemote[t.Handle]
	isFirst := l != nil && !l.isArriving
	if isFirst {
		l.count++
		l.arrivingID = t.ID
	}
	if c.nextIncoming%(window/2) == 0 {
		c.appendFlow(frame.Flow{})
		go c.Flush()
	}
	c.mu.Unlock()
	if l == nil || l.events.Message == nil {
		return frame.Errorf(frame.UnattachedHandle, "a transfer is for no receiver")
	}
	if l.isArriving = t.More && !t.Abort; isFirst && !t.More && !t.Abort {
		l.events.Message(l.arrivingID, f.Payload)
		return nil
	}
	if l.arriving = append(l.arriving, f.Payload...); len(l.arriving) > c.config.MaxMessageBytes {
		return frame.Errorf(frame.MessageSizeExceeded, "a message has more than %d bytes", c.config.MaxMessageBytes)
	}
	if !t.More && !t.Abort {
		l.events.Message(l.arrivingID, l.arriving)
	}
	if !l.isArriving {
		l.arriving = nil
	}
	return nil
}

// appendFlow fills in the session's part. The caller holds the lock.
func (c *Conn) appendFlow(f frame.Flow) {
	f.NextIncomingID, f.IncomingWindow, f.NextOutgoingID = c.nextIncoming, window, c.nextOutgoing
	c.out = frame.Append(c.out, 0, f.Encode())
}
