package bench

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/bench/internal/client"
)

const (
	writeBatchBytes = 128 << 10
	// At a fixed rate, what falls due within minPause goes in one write, and the
	// sender looks for the end of the run at least every maxPause.
	minPause = 500 * time.Microsecond
	maxPause = 100 * time.Millisecond
)

// publisher sends on one goroutine and reads on another, so that confirms are
// timed, and a close or a block is seen, even while a write is stuck.
type publisher struct {
	*run
	number  int
	quota   uint64
	conn    *client.Conn
	encoder *encoder
	window  *window // Nil without confirms.

	released   chan struct{} // Wakes the sender when the window has moved.
	readerDone chan struct{}
	sent       uint64
	batch      []byte
	finished   time.Duration
}

func newPublisher(r *run, number int, conn *client.Conn) (*publisher, error) {
	p := &publisher{
		run: r, number: number, quota: math.MaxUint64, conn: conn,
		encoder:  newEncoder(&r.Config, r.bodies, number, conn.FrameMax()),
		released: make(chan struct{}, 1), readerDone: make(chan struct{}),
	}
	if r.Messages > 0 {
		p.quota = (r.Messages + uint64(r.Publishers-1-number)) / uint64(r.Publishers)
	}
	if r.InFlight == 0 {
		return p, nil
	}
	p.window = newWindow(r.InFlight)
	_, err := client.Call[*wire.ConfirmSelectOk](conn, &wire.ConfirmSelect{})
	return p, err
}

// publish returns once the broker has taken every message.
func (p *publisher) publish() error {
	pacer, err := newPacer()
	if err != nil {
		return err
	}
	defer pacer.close()
	var readErr error
	go func() {
		defer close(p.readerDone)
		if readErr = p.readConfirms(); readErr != nil {
			p.conn.Abort()
		}
	}()
	// A failed write fails the reader too, which may find the broker's reason.
	sendErr := p.sendAll(pacer)
	if sendErr == nil {
		p.awaitUnconfirmedBelow(1)
		p.finished = p.clock()
		p.conn.Interrupt()
	}
	<-p.readerDone
	if err := cmp.Or(readErr, sendErr); err != nil {
		return err
	}
	err = p.conn.Close()
	if p.window == nil {
		p.finished = p.clock() // Only the close shows that the broker has them.
	}
	return err
}

func (p *publisher) sendAll(pacer *pacer) error {
	// Without a pause after each write, a high rate would be sent a few messages at a time, with a whole core.
	var quietUntil time.Duration
	for p.sent < p.quota && p.awaitUnconfirmedBelow(uint64(p.InFlight)) {
		now := p.clock()
		if p.timeIsUp.Load() || p.Duration > 0 && now >= p.Duration {
			break
		}
		if p.Rate > 0 && max(p.due(), quietUntil) > now {
			pacer.sleep(min(max(p.due(), quietUntil)-now, maxPause))
		} else if err := p.sendBatch(now); err != nil {
			return err
		} else if p.Rate > 0 && p.due() > now {
			quietUntil = now + minPause
		}
	}
	return nil
}

// due returns when the next message should go. Publishers take turns.
func (p *publisher) due() time.Duration {
	burst := uint64(max(p.Burst, 1))
	turn := (p.sent/burst*uint64(p.Publishers) + uint64(p.number)) * burst
	return time.Duration(float64(turn) * float64(time.Second) / float64(p.Rate))
}

func (p *publisher) sendBatch(now time.Duration) error {
	first, limit := p.sent, p.quota
	if p.window != nil {
		limit = min(limit, p.window.confirmed.Load()+p.window.size)
	}
	batch, sentMicros := p.batch[:0], now.Microseconds()
	for ; p.sent < limit && len(batch) < writeBatchBytes; p.sent++ {
		if p.Rate > 0 {
			due := p.due()
			if due > now {
				break
			}
			sentMicros = due.Microseconds()
		}
		batch = p.encoder.appendNext(batch, sentMicros)
		if p.window != nil {
			*p.window.slot(p.sent) = sentMicros
		}
	}
	if p.batch = batch; p.window != nil {
		p.window.sent.Store(p.sent)
	} else {
		p.published.Add(p.sent - first)
	}
	return p.conn.Write(batch)
}

// awaitUnconfirmedBelow returns false if the reader has failed.
func (p *publisher) awaitUnconfirmedBelow(limit uint64) bool {
	for p.window != nil && p.window.unconfirmed() >= limit {
		select {
		case <-p.released:
		case <-p.readerDone:
			return false
		}
	}
	select {
	case <-p.readerDone:
		return false
	default:
		return true
	}
}

func (p *publisher) readConfirms() error {
	for {
		if err := p.takeConfirms(p.clock().Microseconds()); err != nil {
			return err
		}
		if p.window != nil {
			p.published.Add(p.window.release())
			select {
			case p.released <- struct{}{}:
			default:
			}
		}
		if err := p.conn.Read(); errors.Is(err, client.ErrInterrupted) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (p *publisher) takeConfirms(nowMicros int64) error {
	for {
		frame, ok, err := p.conn.Next()
		if !ok {
			return err
		}
		id, _ := wire.PeekMethodID(frame.Payload)
		if id == wire.IDBasicNack {
			return errors.New("the broker refused a message with basic.nack")
		}
		if id != wire.IDBasicAck || p.window == nil {
			return fmt.Errorf("the broker sent an unexpected %s", id)
		}
		tag, multiple, err := wire.ParseAck(frame.Payload)
		if err != nil {
			return err
		}
		if err := p.window.confirm(tag, multiple, nowMicros); err != nil {
			return err
		}
	}
}
