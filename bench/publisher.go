package bench

import (
	"cmp"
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

// publisher sends messages on one connection, as fast as its window and the rate allow.
type publisher struct {
	config   *Config
	tally    *tally
	number   int
	quota    uint64
	conn     *client.Conn
	encoder  *encoder
	window   *window // Nil without confirms.
	confirms *confirmReader

	sent     uint64
	batch    []byte
	finished time.Duration
}

func newPublisher(config *Config, bodies *bodies, tally *tally, number int, conn *client.Conn) (p *publisher, err error) {
	p = &publisher{
		config: config, tally: tally, number: number, quota: math.MaxUint64, conn: conn,
		encoder: newEncoder(config, bodies, number, conn.FrameMax()),
	}
	if config.Messages > 0 {
		p.quota = (config.Messages + uint64(config.Publishers-1-number)) / uint64(config.Publishers)
	}
	if config.InFlight > 0 {
		p.window = newWindow(config.InFlight)
		_, err = client.Call[*wire.ConfirmSelectOk](conn, &wire.ConfirmSelect{})
	}
	p.confirms = newConfirmReader(conn, p.window, tally)
	return p, err
}

// publish returns once the broker has taken every message.
func (p *publisher) publish() error {
	pacer, err := newPacer()
	if err != nil {
		return err
	}
	defer pacer.close()
	go p.confirms.run()
	// A failed write fails the reader too, which may find the broker's reason.
	sendErr := p.sendAll(pacer)
	if sendErr == nil {
		p.confirms.awaitUnconfirmedBelow(1)
		p.finished = p.tally.clock()
		p.conn.Interrupt()
	}
	readErr := p.confirms.wait()
	if err := cmp.Or(readErr, sendErr); err != nil {
		return err
	}
	err = p.conn.Close()
	if p.window == nil {
		p.finished = p.tally.clock() // Only the close shows that the broker has them.
	}
	return err
}

func (p *publisher) sendAll(pacer *pacer) error {
	paced := p.config.Rate > 0
	// Without a pause after each write, a high rate would be sent a few messages at a time, with a whole core.
	var quietUntil time.Duration
	for p.sent < p.quota && p.confirms.awaitUnconfirmedBelow(uint64(p.config.InFlight)) {
		now := p.tally.clock()
		if p.tally.timeIsUp.Load() || p.config.Duration > 0 && now >= p.config.Duration {
			break
		}
		if paced {
			if wait := max(p.due(), quietUntil) - now; wait > 0 {
				pacer.sleep(min(wait, maxPause))
				continue
			}
		}
		if err := p.sendBatch(now); err != nil {
			return err
		}
		if paced && p.due() > now {
			quietUntil = now + minPause
		}
	}
	return nil
}

// due returns when the next message should go. Publishers take turns.
func (p *publisher) due() time.Duration {
	burst := uint64(max(p.config.Burst, 1))
	turn := (p.sent/burst*uint64(p.config.Publishers) + uint64(p.number)) * burst
	return time.Duration(float64(turn) * float64(time.Second) / float64(p.config.Rate))
}

func (p *publisher) sendBatch(now time.Duration) error {
	first, limit := p.sent, p.quota
	if p.window != nil {
		limit = min(limit, p.window.confirmed.Load()+p.window.size)
	}
	batch := p.batch[:0]
	sentMicros := now.Microseconds()
	for ; p.sent < limit && len(batch) < writeBatchBytes; p.sent++ {
		if p.config.Rate > 0 {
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
	p.batch = batch
	if p.window != nil {
		p.window.sent.Store(p.sent)
	} else {
		p.tally.published.Add(p.sent - first)
	}
	return p.conn.Write(batch)
}
