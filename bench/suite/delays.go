package suite

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/bench/internal/client"
	"github.com/warrenmq/warren/internal/message"
)

const (
	delayColumn    = "Random delays"
	delayName      = "warren-bench-delays"
	delayBatch     = 1000
	delayWatchTime = 20 * time.Second
)

// delayRun knows when each batch reached the broker, to within its confirm.
// A body holds its batch and its delay, so its due time is known as closely.
type delayRun struct {
	conn            *client.Conn
	server          *server
	sent, confirmed []int64
	peakBytes       uint64
}

func measureDelays(ctx context.Context, s *session, srv *server, messages uint64) error {
	conn, err := client.Dial(ctx, srv.endpoint)
	if err != nil {
		return err
	}
	defer conn.Abort()
	r, batches := &delayRun{conn: conn, server: srv}, int(max(messages/delayBatch, 1))
	started := time.Now()
	if err = r.declare(); err == nil {
		err = r.fill(randomDelays(s), batches)
	}
	if err != nil {
		return err
	}
	s.table.add("Fill", delayColumn, perSecond, float64(batches*delayBatch)/time.Since(started).Seconds())
	until := time.Now().Add(delayWatchTime).UnixMilli()
	expected, next := 0, randomDelays(s)
	for i := range batches * delayBatch {
		if r.confirmed[i/delayBatch]+next() < until {
			expected++
		}
	}
	if err = r.watch(expected, until); err != nil {
		return err
	}
	if r.peakBytes > 0 {
		s.table.addBytes("Anonymous memory, peak", delayColumn, r.peakBytes)
	}
	s.table.add("Arrived in order of due time", delayColumn, count, float64(expected))
	return nil
}

// randomDelays returns the same series each time, in milliseconds.
func randomDelays(s *session) func() int64 {
	random := rand.New(rand.NewPCG(s.Seed, 0))
	return func() int64 { return 1 + random.Int64N(time.Hour.Milliseconds()) }
}

func (r *delayRun) declare() error {
	_, exchangeErr := client.Call[*wire.ExchangeDeclareOk](r.conn, &wire.ExchangeDeclare{
		Exchange: delayName, Type: "x-delayed-message", Durable: true, Arguments: message.Table{{Name: "x-delayed-type", Value: message.String("fanout")}},
	})
	_, queueErr := client.Call[*wire.QueueDeclareOk](r.conn, &wire.QueueDeclare{Queue: delayName, Durable: true})
	_, bindErr := client.Call[*wire.QueueBindOk](r.conn, &wire.QueueBind{Queue: delayName, Exchange: delayName})
	_, confirmErr := client.Call[*wire.ConfirmSelectOk](r.conn, &wire.ConfirmSelect{})
	return errors.Join(exchangeErr, queueErr, bindErr, confirmErr)
}

func (r *delayRun) sampleMemory() {
	usage, _ := r.server.usage()
	r.peakBytes = max(r.peakBytes, usage.AnonymousBytes)
}

func (r *delayRun) fill(nextDelay func() int64, batches int) error {
	publish := wire.AppendMethod(nil, client.Channel, &wire.BasicPublish{Exchange: delayName})
	properties := message.Properties{Flags: message.FlagHeaders | message.FlagDeliveryMode, DeliveryMode: message.Persistent}
	var frames, encoded, body []byte
	for batch := range batches {
		frames = frames[:0]
		for range delayBatch {
			delay := nextDelay()
			properties.Headers = message.AppendTable(properties.Headers[:0], message.Table{{Name: "x-delay", Value: message.Int64(delay)}})
			encoded = properties.Append(encoded[:0])
			body = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(body[:0], uint64(batch)), uint64(delay))
			frames = wire.AppendContentHeader(append(frames, publish...), client.Channel, uint64(len(body)), encoded)
			frames = wire.AppendBody(frames, client.Channel, body, r.conn.FrameMax())
		}
		r.sent = append(r.sent, time.Now().UnixMilli())
		if err := errors.Join(r.conn.Write(frames), awaitConfirm(r.conn, uint64(batch+1)*delayBatch)); err != nil {
			return err
		}
		if r.confirmed = append(r.confirmed, time.Now().UnixMilli()); batch%20 == 0 {
			r.sampleMemory()
		}
	}
	return nil
}

// nextFrame waits for a frame.
func nextFrame(conn *client.Conn) (wire.Frame, error) {
	for {
		frame, ok, err := conn.Next()
		if ok || err != nil {
			return frame, err
		} else if err = conn.Read(); err != nil {
			return frame, err
		}
	}
}

// awaitConfirm waits until the broker, which confirms in order, has acked a tag.
func awaitConfirm(conn *client.Conn, wanted uint64) error {
	for tag := uint64(0); tag < wanted; {
		frame, err := nextFrame(conn)
		if id, _ := wire.PeekMethodID(frame.Payload); err == nil && id != wire.IDBasicAck {
			err = fmt.Errorf("the broker answered a publish with %s", id)
		}
		if err == nil {
			tag, _, err = wire.ParseAck(frame.Payload)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// watch consumes until it has all the messages that are certainly due before a time.
func (r *delayRun) watch(expected int, until int64) error {
	timeout := time.AfterFunc(time.Until(time.UnixMilli(until))+time.Minute, r.conn.Abort)
	defer timeout.Stop()
	if err := r.conn.Send(&wire.BasicConsume{Queue: delayName, NoAck: true}); err != nil {
		return err
	}
	for arrived, latest := 0, int64(0); arrived < expected; {
		frame, err := nextFrame(r.conn)
		if err != nil {
			return fmt.Errorf("%d of %d delayed messages arrived: %w", arrived, expected, err)
		} else if frame.Type != wire.FrameBody {
			continue
		}
		batch, delay := binary.BigEndian.Uint64(frame.Payload), int64(binary.BigEndian.Uint64(frame.Payload[8:]))
		dueFrom, dueBy := r.sent[batch]+delay, r.confirmed[batch]+delay
		if early := dueFrom - time.Now().UnixMilli(); early > 0 {
			return fmt.Errorf("a delayed message arrived %d ms early", early)
		} else if dueBy < latest {
			return fmt.Errorf("a delayed message arrived behind one that was due %d ms later", latest-dueBy)
		}
		if latest = max(latest, dueFrom); dueBy < until {
			if arrived++; arrived%100 == 0 {
				r.sampleMemory()
			}
		}
	}
	return nil
}
