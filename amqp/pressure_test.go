package amqp

import (
	"bytes"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
)

func TestAlarmClearsByItself(t *testing.T) {
	withRig(t, func(r *rig) {
		c := r.dial(1)
		c.write(methods(1, &wire.ConfirmSelect{NoWait: true}))
		r.disk.SetCapacity(rigDiskFreeLimit - 1)
		time.Sleep(time.Second)
		c.write(publishFrames(1, "q", []byte("body")))
		if blocked, ok := c.next().(*wire.ConnectionBlocked); !ok || blocked.Reason != "low on disk" {
			r.Fatalf("got %+v, want connection.blocked", blocked)
		}
		time.Sleep(time.Minute) // Many heartbeats, which a blocked client cannot be heard to send.
		if ready := r.ready("q"); ready != 0 {
			r.Fatalf("%d messages got past the alarm", ready)
		}
		r.disk.SetCapacity(16 * rigDiskFreeLimit)
		for _, want := range []wire.MethodID{wire.IDConnectionUnblocked, wire.IDBasicAck} {
			if got := c.next().ID(); got != want {
				r.Fatalf("got %v, want %v", got, want)
			}
		}
		if ready := r.ready("q"); ready != 1 {
			r.Fatalf("%d messages are ready, want 1", ready)
		}
	})
}

func TestStalledConsumerTakesABoundedShareFromAFastPublisher(t *testing.T) {
	const count, size = 4096, 1 << 10
	for _, noAck := range []bool{false, true} {
		withRig(t, func(r *rig) {
			stalled := r.dial(0)
			stalled.write(methods(1, &wire.BasicConsume{Queue: "q", NoAck: noAck}))
			await[*wire.BasicConsumeOk](stalled)
			r.dial(0).fill("q", count, size)
			if taken := count - r.ready("q"); taken == 0 || taken*size > 2*congestedBytes {
				r.Fatalf("no-ack %t: %d messages wait for the socket", noAck, taken)
			}
			for range count {
				await[*wire.BasicDeliver](stalled)
			}
		})
	}
}

func TestQueuesTakeTurnsOnACongestedConnection(t *testing.T) {
	const count = 512
	withRig(t, func(r *rig) {
		c := r.dial(0)
		c.fill("q", count, 16<<10)
		c.fill("other", count, 16<<10)
		c.write(methods(1, &wire.BasicConsume{Queue: "q"}, &wire.BasicConsume{Queue: "other"}))
		got := map[string]int{}
		for range count {
			synctest.Wait()
			got[await[*wire.BasicDeliver](c).RoutingKey]++
		}
		if min(got["q"], got["other"]) < count/4 {
			r.Fatalf("the first deliveries came from %v", got)
		}
	})
}

func TestUnreadGetsTakeNothingMoreOnceTheConnectionEnds(t *testing.T) {
	const count, size = 24, 1 << 20
	for name, end := range map[string]func(*pipeClient){
		"hang-up": func(c *pipeClient) { _ = c.socket.Close() },
		"stop":    func(c *pipeClient) { c.server.Shutdown() },
	} {
		withRig(t, func(r *rig) {
			c := r.dial(0)
			c.fill("q", count, size)
			c.write(bytes.Repeat(methods(1, &wire.BasicGet{Queue: "q", NoAck: true}), count))
			want := count - maxReplyBytes/size
			before := r.ready("q")
			if end(c); before != want || r.ready("q") != want {
				r.Fatalf("%s: %d were ready before and %d after, want %d", name, before, r.ready("q"), want)
			}
		})
	}
}

func TestSlowReaderOfALargeAnswerIsAliveUntilItStops(t *testing.T) {
	withRig(t, func(r *rig) {
		c := r.dial(1)
		c.fill("q", 1, maxReplyBytes+1<<20)
		c.write(methods(1, &wire.BasicGet{Queue: "q"}))
		for second := range 10 {
			if _, err := io.CopyN(io.Discard, c.socket, 1<<20); err != nil {
				r.Fatalf("cut off after %d s: %v", second, err)
			}
			time.Sleep(time.Second)
		}
		time.Sleep(3 * time.Second)
		if r.ready("q") != 1 {
			r.Fatal("a client that stopped reading still holds its message")
		}
	})
}

func TestStopEndsClientsInAnyState(t *testing.T) {
	withRig(t, func(r *rig) {
		r.connect()
		r.connect().write([]byte(wire.ProtocolHeader))
		r.dial(0).write(methods(1, &wire.TxSelect{}), publishFrames(1, "q", nil))
		r.dial(0).write(publishFrames(1, "q", make([]byte, 9000))[:5000])
		r.disk.SetCapacity(rigDiskFreeLimit - 1)
		time.Sleep(time.Second)
		r.dial(0).write(publishFrames(1, "q", nil))
		synctest.Wait()
		began := time.Now()
		if r.server.Shutdown(); time.Since(began) > 2*closeTimeout || r.ready("q") != 0 {
			r.Fatalf("the stop took %v, and left %d messages", time.Since(began), r.ready("q"))
		}
	})
}
