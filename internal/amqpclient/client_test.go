package amqpclient

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
)

var noProperties = []byte{0, 0}

// publishing is a publisher whose tokens are its tags.
type publishing struct {
	*peer
	*Publisher[int]
	outcomes map[int]Outcome
}

func startPublishing(t *testing.T, config Config) *publishing {
	broker, c := connect(t, config)
	p := &publishing{peer: broker, outcomes: map[int]Outcome{}}
	broker.answer(&wire.ChannelOpenOk{}, &wire.ConfirmSelectOk{})
	var err error
	p.Publisher, err = OpenPublisher(t.Context(), c, true, func(confirms []Confirm[int]) {
		for _, confirm := range confirms {
			if _, repeated := p.outcomes[confirm.Token]; repeated {
				t.Errorf("message %d has a second outcome", confirm.Token)
			}
			p.outcomes[confirm.Token] = confirm.Outcome
		}
	})
	must(t, err)
	synctest.Wait()
	return p
}

func (p *publishing) publish(messages ...Message) {
	p.discard()
	for i, m := range messages {
		must(p.t, p.Publish(p.t.Context(), i+1, m))
	}
	p.Flush()
}

func TestEachMessageHasTheFirstOutcomeThatCoversIt(t *testing.T) {
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			const count = 30
			random, p := rand.New(rand.NewPCG(seed, 0)), startPublishing(t, Config{})
			p.publish(make([]Message, count)...)
			want := map[int]Outcome{}
			for len(want) < count {
				tag, multiple, outcome := 1+random.IntN(count), random.IntN(5) == 0, Outcome(random.IntN(2))
				for covered := 1; covered <= tag; covered++ {
					if _, has := want[covered]; !has && (multiple || covered == tag) {
						want[covered] = outcome
					}
				}
				if outcome == Acked {
					p.send(1, &wire.BasicAck{DeliveryTag: uint64(tag), Multiple: multiple})
				} else {
					p.send(1, &wire.BasicNack{DeliveryTag: uint64(tag), Multiple: multiple})
				}
			}
			synctest.Wait()
			if fmt.Sprint(p.outcomes) != fmt.Sprint(want) {
				t.Fatalf("seed %d: got %v, want %v", seed, p.outcomes, want)
			}
		})
	}
}

func TestAReturnMarksTheMessagesMostLikeIt(t *testing.T) {
	typed := func(name, body string) Message {
		return Message{Properties: (&message.Properties{Flags: message.FlagType, Type: []byte(name)}).Append(nil), Body: []byte(body)}
	}
	for want, returned := range map[string]Message{"[2]": typed("b", "x"), "[1 2]": typed("changed", "x"), "[3 4]": typed("a", "y"), "[]": typed("a", "z")} {
		synctest.Test(t, func(t *testing.T) {
			p := startPublishing(t, Config{})
			p.publish(typed("a", "x"), typed("b", "x"), typed("a", "y"), typed("a", "y"))
			p.write(withContent(&wire.BasicReturn{}, returned))
			p.send(1, &wire.BasicAck{Multiple: true})
			synctest.Wait()
			got := slices.DeleteFunc([]int{1, 2, 3, 4}, func(tag int) bool { return p.outcomes[tag] != Returned })
			if fmt.Sprint(got) != want || len(p.outcomes) != 4 || len(p.confirms.returns.groups) != 0 {
				t.Errorf("%v count as returned, want %s", got, want)
			}
		})
	}
}

func TestARefusalComesAfterTheConfirmsBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := startPublishing(t, Config{})
		p.publish(make([]Message, 3)...)
		p.send(1, &wire.BasicAck{DeliveryTag: 2}, &wire.ChannelClose{ReplyCode: wire.NotFound, ReplyText: "no exchange"})
		refusal, _ := errors.AsType[*wire.Error](p.AwaitConfirms(t.Context()))
		if refusal == nil || refusal.Code != wire.NotFound || len(p.outcomes) != 1 || !slices.Equal(p.Unconfirmed(), []int{1, 3}) || p.conn.Err() != nil {
			t.Fatalf("%v, with the outcomes %v", refusal, p.outcomes)
		}
	})
}

func TestABlockedConnectionLastsUntilItFallsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := startPublishing(t, Config{Heartbeat: 1})
		published := 0
		go func() {
			for p.Publish(t.Context(), published, Message{Body: make([]byte, 100<<10)}) == nil {
				published++
			}
		}()
		p.send(0, &wire.ConnectionBlocked{Reason: "low on disk"})
		for range 3600 {
			time.Sleep(time.Second)
			p.write(wire.AppendHeartbeat(nil))
		}
		synctest.Wait()
		if p.conn.Err() != nil || p.conn.Blocked() != "low on disk" || published > 10 {
			t.Fatalf("%v, blocked for %q, with %d buffered", p.conn.Err(), p.conn.Blocked(), published)
		}
		silentSince := time.Now()
		<-p.Done()
		if waited := time.Since(silentSince); waited != 1500*time.Millisecond {
			t.Errorf("it waited %s for %v", waited, p.Err())
		}
	})
}

func TestAnIdleClientSendsHeartbeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := connect(t, Config{Heartbeat: 4})
		began := time.Now()
		must(t, p.in.fill())
		if frame, _, _ := p.in.next(); frame.Type != wire.FrameHeartbeat || time.Since(began) != 2*time.Second {
			t.Errorf("got %+v after %s", frame, time.Since(began))
		}
	})
}

func startConsuming(t *testing.T, into *[]Delivery) (*peer, *Consumer) {
	p, c := connect(t, Config{})
	p.answer(&wire.ChannelOpenOk{})
	consumer, err := c.OpenConsumer(t.Context(), func(deliveries []Delivery) { *into = append(*into, deliveries...) }, func() {})
	must(t, err)
	synctest.Wait()
	return p, consumer
}

func TestADeliveryIsNotLookedInto(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got []Delivery
		p, _ := startConsuming(t, &got)
		sent := Message{Properties: bytes.Repeat([]byte("not properties, and larger than frame_max"), 10_000), Body: bytes.Repeat([]byte("body"), 100_000)}
		for part := range slices.Chunk(withContent(&wire.BasicDeliver{DeliveryTag: 7, RoutingKey: "key"}, sent), 999) {
			p.write(part)
		}
		synctest.Wait()
		if len(got) != 1 || got[0].Tag != 7 || string(got[0].RoutingKey) != "key" || !bytes.Equal(got[0].Properties, sent.Properties) || !bytes.Equal(got[0].Body, sent.Body) {
			t.Fatalf("%d deliveries differ from what was sent", len(got))
		}
	})
}

func TestBadInputEndsTheConnection(t *testing.T) {
	deliver := slices.Clip(wire.AppendMethod(nil, 1, &wire.BasicDeliver{}))
	for want, frames := range map[string][]byte{
		"larger than frame_max": wire.AppendFrameStart(nil, wire.FrameBody, 1, maxFrameBytes),
		"the limit is":          wire.AppendContentHeader(deliver, 1, maxBodyBytes+1, nil),
		"longer than":           wire.AppendBody(wire.AppendContentHeader(deliver, 1, 1, nil), 1, []byte("ab"), 0),
		"out of order":          wire.AppendBody(deliver, 1, []byte("a"), 0),
		"a method is due":       wire.AppendBody(nil, 1, []byte("a"), 0),
		"unexpected basic.ack":  wire.AppendAck(wire.AppendAck(nil, 1, 1, false), 1, 2, false),
	} {
		synctest.Test(t, func(t *testing.T) {
			p, consumer := startConsuming(t, new([]Delivery))
			p.write(frames)
			<-consumer.Done()
			if _, isRefusal := errors.AsType[*wire.Error](consumer.Err()); isRefusal || !strings.Contains(consumer.Err().Error(), want) {
				t.Errorf("got %v, want %q", consumer.Err(), want)
			}
		})
	}
}

func TestLogins(t *testing.T) {
	for want, mechanisms := range map[string][]string{"PLAIN \x00u\x00p": nil, "EXTERNAL ": {"OTHER", External, Plain}} {
		synctest.Test(t, func(t *testing.T) {
			p, _ := connect(t, Config{User: "u", Password: "p", Mechanisms: mechanisms})
			if got := p.login.Mechanism + " " + p.login.Response; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestAnotherProtocolIsNotQuoted(t *testing.T) {
	p, near := newPeer(t)
	go func() {
		_, _ = p.socket.Read(make([]byte, len(wire.ProtocolHeader)))
		p.write([]byte("SSH-2.0-private\r\n"))
	}()
	if _, err := open(t.Context(), near, Config{}); !errors.Is(err, errNotAMQP) {
		t.Fatal(err)
	}
}

// FuzzBroker gives any bytes to a handshake, a consumer and a publisher, each of which must end without a panic.
func FuzzBroker(f *testing.F) {
	message := Message{Properties: noProperties, Body: []byte("m")}
	f.Add(withContent(&wire.BasicDeliver{}, message))
	f.Add(wire.AppendAck(withContent(&wire.BasicReturn{}, message), 1, 2, true))
	for channel, methods := range [][]wire.Method{
		{&wire.ConnectionStart{Mechanisms: Plain}, &wire.ConnectionTune{}, &wire.ConnectionOpenOk{}},
		{&wire.BasicNack{DeliveryTag: 1}, &wire.BasicCancel{}, &wire.ChannelClose{}},
	} {
		var frames []byte
		for _, method := range methods {
			frames = wire.AppendMethod(frames, uint16(channel), method)
		}
		f.Add(frames)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		finish := func(p *peer, c *Conn) {
			p.write(data)
			_ = p.socket.Close()
			<-c.Done()
			synctest.Wait()
			if strings.Contains(c.Err().Error(), "an internal error: runtime") {
				t.Fatal(c.Err())
			}
		}
		synctest.Test(t, func(t *testing.T) {
			p, near := newPeer(t)
			go func() {
				for p.in.fill() == nil {
					continue
				}
			}()
			go func() {
				p.write(data)
				_ = p.socket.Close()
			}()
			if c, err := open(t.Context(), near, Config{}); err == nil {
				finish(p, c)
			}

			p, consumer := startConsuming(t, new([]Delivery))
			p.discard()
			finish(p, consumer.conn)

			publisher := startPublishing(t, Config{})
			publisher.publish(message, message, Message{})
			finish(publisher.peer, publisher.conn)
			if settled := len(publisher.outcomes) + len(publisher.Unconfirmed()); settled != 3 {
				t.Fatalf("%d of 3 messages are accounted for", settled)
			}
		})
	})
}
