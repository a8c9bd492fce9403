package link

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/segment"
)

// scripted is both ends of a pump: a queue of numbers, and a destination whose answers a test picks.
type scripted struct {
	Conn
	t        *testing.T
	lifetime lifetime
	refuse   func(number uint64) error

	mu              sync.Mutex
	inbox           *inbox
	prefetch        int
	total, sent     uint64
	unacked, stored []uint64
	stopped         bool
}

func (s *scripted) Done() <-chan struct{} { return s.lifetime.Done() }
func (s *scripted) Err() error            { return s.lifetime.Err() }
func (*scripted) URI() URI                { return URI{Local: true} }
func (*scripted) Close()                  {}
func (*scripted) close()                  {}

func (s *scripted) publisher(*Pump, *inbox) sink { return s }

func (s *scripted) subscribe(p *Pump, to *inbox) (source, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inbox, s.prefetch = to, p.Prefetch
	s.deliver()
	return s, nil
}

func (s *scripted) deliver() {
	for !s.stopped && len(s.unacked) < s.prefetch && s.sent < s.total {
		s.sent++
		s.unacked = append(s.unacked, s.sent)
		s.inbox.add(func(p *post) { p.delivered = append(p.delivered, &parcel{tag: s.sent}) })
	}
}

func (s *scripted) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
}

// ack behaves as AMQP's does: one in order takes all before it too.
func (s *scripted) ack(parcels []*parcel, inOrder bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range parcels {
		if !slices.Contains(s.unacked, p.tag) {
			s.t.Errorf("%d is acked twice", p.tag)
		}
		s.unacked = slices.DeleteFunc(s.unacked, func(n uint64) bool {
			taken := n == p.tag || inOrder && n < p.tag
			if taken && !slices.Contains(s.stored, n) {
				s.t.Errorf("%d is acked before it is stored", n)
			}
			return taken
		})
	}
	s.deliver()
}

func (s *scripted) publish(parcels []*parcel) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range parcels {
		if p.refusal = s.refuse(p.tag); p.refusal == nil {
			s.stored = append(s.stored, p.tag)
		}
	}
	s.inbox.answer(parcels...)
}

func script(t *testing.T, total uint64, refuse func(uint64) error) (*scripted, Pump) {
	s := &scripted{t: t, lifetime: newLifetime(), total: total, refuse: refuse}
	return s, Pump{From: s, To: s, Prefetch: 10, Meter: new(Meter)}
}

func TestRefusedMessagesAreNeverAckedAndAllGetThrough(t *testing.T) {
	for seed := range uint64(50) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			s, pump := script(t, 300, func(uint64) error { return []error{errNacked, errUnroutable, nil, nil, nil, nil}[random.IntN(6)] })
			pump.Limit = 200
			if err := pump.Run(t.Context()); err != nil || len(s.stored) != 200 || pump.Meter.Moved() != 200 || pump.Meter.Pending() != 0 {
				t.Fatalf("seed %d: %v, with %d stored and %d moved", seed, err, len(s.stored), pump.Meter.Moved())
			}
		})
	}
}

func TestAFullDestinationKeepsTheOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		roomAt := time.Now().Add(time.Minute)
		s, pump := script(t, 100, func(number uint64) error {
			if number > 4 && time.Now().Before(roomAt) {
				return errNacked
			}
			return nil
		})
		if pump.Limit = 100; pump.Run(t.Context()) != nil || !slices.IsSorted(s.stored) {
			t.Fatalf("stored %v", s.stored)
		}
	})
}

func TestOthersPassAMessageThatGoesNowhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, pump := script(t, 100, func(number uint64) error { return map[uint64]error{3: errUnroutable}[number] })
		ctx, stop := context.WithCancel(t.Context())
		done := make(chan error)
		go func() { done <- pump.Run(ctx) }()
		synctest.Wait()
		trouble := pump.Meter.Trouble()
		if stop(); <-done != nil || len(s.stored) != 99 || !slices.Equal(s.unacked, []uint64{3}) || trouble != errUnroutable.Error() {
			t.Fatalf("%d stored, %v unacked, and it said %q", len(s.stored), s.unacked, trouble)
		}
	})
}

func TestALostEndIsAnError(t *testing.T) {
	s, pump := script(t, 0, nil)
	s.lifetime.end(errClosed)
	if err := pump.Run(t.Context()); !errors.Is(err, errClosed) {
		t.Fatal(err)
	}
}

func TestEveryFieldTypeSurvivesTheClientLibrary(t *testing.T) {
	headers := amqp.Table{
		"t": true, "b": int8(-1), "B": uint8(200), "s": int16(-2), "u": uint16(60000), "I": int32(-3), "i": uint32(4e9), "l": int64(-4),
		"f": float32(1.5), "d": 2.5, "D": amqp.Decimal{Scale: 2, Value: -5}, "T": time.Unix(7, 0), "S": "text", "x": []byte{0, 255},
		"A": []any{int16(1), nil}, "F": amqp.Table{"inner": "v"}, "V": nil,
	}
	m := messageFromClient(&amqp.Delivery{Headers: headers, Priority: 3, MessageId: "id"})
	back, err := messageToClient(&m)
	if got, want := fmt.Sprintf("%#v", back), fmt.Sprintf("%#v", amqp.Publishing{Headers: headers, Priority: 3, MessageId: "id"}); err != nil || got != want {
		t.Fatalf("got %s (%v), want %s", got, err, want)
	}
	empty := wire.Properties{Flags: wire.FlagHeaders, Headers: wire.AppendTable(nil, wire.Table{{Name: "F", Value: wire.Nested(nil)}})}
	if back, err = messageToClient(&segment.Message{Properties: empty.Append(nil)}); err != nil || back.Headers.Validate() != nil {
		t.Fatalf("an empty table gives %v, %v", back.Headers, err)
	}
}

func TestRedactHidesEveryPassword(t *testing.T) {
	for text, want := range map[string]string{
		"amqp://me@corp.example:secret@host":      "amqp://me@corp.example:[redacted]@host",
		"amqps://host?password=secret&verify=1":   "amqps://host?password=[redacted]&verify=1",
		`["amqp://a:secret@x", "amqp://y:5672/"]`: `["amqp://a:[redacted]@x", "amqp://y:5672/"]`,
	} {
		if got := Redact(text); got != want {
			t.Errorf("%s is redacted to %s, want %s", text, got, want)
		}
	}
}

func FuzzURIKeepsItsPassword(f *testing.F) {
	for _, seed := range []string{"", "@", ":", "/", "?", "#", "%", "%zz", " ", "[", "\n"} {
		f.Add(seed, "host:5672/v")
	}
	f.Add("", "")
	f.Fuzz(func(t *testing.T, inPassword, rest string) {
		const secret = "s3cr3t"
		if strings.Contains(rest, secret) {
			return
		}
		text := "amqp://user:" + secret + inPassword + secret + "@" + rest
		uri, err := ParseURI(text)
		if shown := fmt.Sprint(uri, err); strings.Contains(shown, secret) {
			t.Fatalf("%q shows as %s", text, shown)
		} else if err == nil && strings.Contains(Redact(text), secret) {
			t.Fatalf("%q is redacted to %s", text, Redact(text))
		}
	})
}
