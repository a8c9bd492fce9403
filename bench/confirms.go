package bench

import (
	"errors"
	"fmt"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/bench/internal/client"
)

// confirmReader reads a publisher's connection on a goroutine of its own, so that
// confirms are timed, and a close or a block is seen, even while a write is stuck.
type confirmReader struct {
	conn   *client.Conn
	window *window // Nil without confirms.
	tally  *tally

	released chan struct{} // Wakes the sender when the window has moved.
	done     chan struct{}
	err      error // Set before done closes.
}

func newConfirmReader(conn *client.Conn, window *window, tally *tally) *confirmReader {
	return &confirmReader{conn: conn, window: window, tally: tally, released: make(chan struct{}, 1), done: make(chan struct{})}
}

// run reads until the connection is interrupted, and aborts it on a failure.
func (r *confirmReader) run() {
	defer close(r.done)
	r.err = r.read()
	if r.err != nil {
		r.conn.Abort()
	}
}

func (r *confirmReader) wait() error {
	<-r.done
	return r.err
}

// awaitUnconfirmedBelow returns false if the reader has failed.
func (r *confirmReader) awaitUnconfirmedBelow(limit uint64) bool {
	for r.window != nil && r.window.unconfirmed() >= limit {
		select {
		case <-r.released:
		case <-r.done:
			return false
		}
	}
	select {
	case <-r.done:
		return false
	default:
		return true
	}
}

func (r *confirmReader) read() error {
	for {
		if err := r.takeConfirms(r.tally.clock().Microseconds()); err != nil {
			return err
		}
		if r.window != nil {
			r.tally.published.Add(r.window.release())
			select {
			case r.released <- struct{}{}:
			default:
			}
		}
		err := r.conn.Read()
		if errors.Is(err, client.ErrInterrupted) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (r *confirmReader) takeConfirms(nowMicros int64) error {
	for {
		frame, ok, err := r.conn.Next()
		if !ok {
			return err
		}
		id, _ := wire.PeekMethodID(frame.Payload)
		if id == wire.IDBasicNack {
			return errors.New("the broker refused a message with basic.nack")
		}
		if id != wire.IDBasicAck || r.window == nil {
			return fmt.Errorf("the broker sent an unexpected %s", id)
		}
		tag, multiple, err := wire.ParseAck(frame.Payload)
		if err != nil {
			return err
		}
		if err := r.window.confirm(tag, multiple, nowMicros); err != nil {
			return err
		}
	}
}
