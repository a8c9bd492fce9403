package v1

import (
	"bytes"

	"github.com/warrenmq/warren/amqp/v1/frame"
	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/body"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/socket"
)

// assembler puts a message together from its transfers. One that has a single transfer points into the read buffer.
//
// A first body section that is large goes to a body.Writer as it comes. All else is gathered in memory, within the connection's budget.
type assembler struct {
	client   *socket.Conn
	splitter *message.Splitter
	whole    message.Message

	busy bool
	// arrived counts all the bytes so far, and charged what the budget does.
	arrived, charged int64
	gathered         []byte
	// If large is set, gathered has the opening, and then what follows the large section.
	large   *body.Writer
	opening message.Opening
	// opened says that the opening has been read.
	opened bool
}

func (a *assembler) isBusy() bool { return a.busy }

// add takes a transfer's payload, and returns the message if that completes it. Then reset follows.
func (a *assembler) add(payload []byte, more bool) (m *message.Message, err error) {
	a.arrived += int64(len(payload))
	if err = a.checkSize(a.arrived); err != nil {
		return nil, err
	}
	if a.busy || more {
		a.busy = true
		if err = a.gather(payload); err != nil || more {
			return nil, err
		}
		payload = a.gathered
	}
	if a.large == nil {
		err = a.splitter.Split(payload, &a.whole)
	} else {
		err = a.finishLarge()
	}
	if err != nil {
		return nil, errMalformed(err)
	}
	return &a.whole, nil
}

func errMalformed(cause error) error { return frame.Errorf(frame.DecodeError, "%v", cause) }

func (a *assembler) checkSize(size int64) error {
	if limit := a.client.Server.Options.MaxMessageBytes; size > limit {
		return frame.Errorf(frame.MessageSizeExceeded, "message size (%d bytes) > maximum message size (%d bytes)", size, limit)
	}
	return nil
}

func (a *assembler) charge(bytes int) error {
	err := a.client.Budget.Take(int64(bytes))
	if err == nil {
		a.charged += int64(bytes)
	}
	return err
}

func (a *assembler) gather(payload []byte) error {
	if a.large != nil {
		part := payload[:min(int64(len(payload)), a.opening.BodySize-a.large.Len())]
		a.large.Add(part)
		payload = payload[len(part):]
	}
	if err := a.charge(len(payload)); err != nil {
		return err
	}
	a.gathered = append(a.gathered, payload...)
	if a.opened || len(a.gathered) <= body.PieceBytes {
		return nil
	}
	return a.open()
}

// open reads the opening, which is shorter than a piece in any message that is allowed.
func (a *assembler) open() (err error) {
	a.opened = true
	if a.opening, err = a.splitter.Open(a.gathered); err != nil {
		return errMalformed(err)
	}
	if err = a.checkSize(a.opening.BodySize); err != nil || a.opening.BodySize <= body.PieceBytes {
		return err
	}
	started := a.gathered[a.opening.Size:]
	a.large, a.gathered = a.client.Server.Broker.NewBody(a.opening.BodySize), bytes.Clone(a.gathered[:a.opening.Size])
	return a.gather(started)
}

func (a *assembler) finishLarge() error {
	if a.large.Len() < a.opening.BodySize {
		return amqptype.ErrTruncated
	}
	properties, more, err := a.splitter.Finish(a.opening, a.gathered[:a.opening.Size], a.gathered[a.opening.Size:])
	if err != nil {
		return err
	}
	m := &a.whole
	m.Format, m.Properties, m.Large, a.large = message.FormatAMQP10, properties, a.large.Finish(), nil
	if len(more) > 0 {
		m.Large = a.extend(m.Large, more)
	}
	return nil
}

// extend copies a body to a longer one. If it cannot be read, neither can that, and the message is rejected.
func (a *assembler) extend(first *body.Body, more []byte) *body.Body {
	defer first.Release()
	longer := a.client.Server.Broker.NewBody(first.Size + int64(len(more)))
	for piece, err := range first.All() {
		if err != nil {
			break
		}
		longer.Add(piece)
	}
	longer.Add(more)
	return longer.Finish()
}

// reset drops the message, whether or not it is whole.
func (a *assembler) reset() {
	a.arrived = 0
	if !a.busy {
		a.whole = message.Message{}
		return
	}
	a.client.Budget.GiveBack(a.charged)
	if a.large != nil {
		a.large.Abandon()
	}
	a.whole.Large.Release()
	*a = assembler{client: a.client, splitter: a.splitter}
}
