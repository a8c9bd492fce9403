package link

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
)

var errUnfit = wire.Errorf(wire.PreconditionFailed, "it is too large")

// runFor runs a pump for a time on the test's clock.
func runFor(t *testing.T, pump Pump, length time.Duration) error {
	ctx, stop := context.WithTimeout(t.Context(), length)
	defer stop()
	return pump.Run(ctx)
}

// moveExactly runs a flow as a shovel with a count does.
func moveExactly(t *testing.T, pump Pump, count int64) {
	flow, err := pump.Start(t.Context())
	for err == nil && pump.Meter.Moved() < count {
		err = flow.Run(t.Context(), Allowance{Messages: count - pump.Meter.Moved(), Bytes: math.MaxInt64}, time.Second)
	}
	if err = errors.Join(err, flow.Close()); err != nil {
		t.Fatal(err)
	}
}

func TestEachMessageGetsThroughOnceAndNoneGoesBack(t *testing.T) {
	outcomes := []error{errNacked, errUnroutable, errUnfit, errInterrupted, nil, nil, nil, nil, nil, nil}
	for seed := range uint64(300) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			count := 1 + random.IntN(200)
			w, pump := newWorld(t, 300, func(int) error { return outcomes[random.IntN(len(outcomes))] })
			pump.Prefetch, pump.Target.OneQueue = 1+random.IntN(60), seed%2 == 0
			moveExactly(t, pump, int64(count))
			distinct := len(slices.Compact(slices.Sorted(slices.Values(w.stored))))
			if len(w.stored) != count || distinct != count || w.returns != 0 || w.channel.gaps != 1 || pump.Meter.Pending() != 0 {
				t.Fatalf("seed %d: of %d, %d are stored, %d of them distinct; %d went back, and there were %d gaps",
					seed, count, len(w.stored), distinct, w.returns, w.channel.gaps)
			}
		})
	}
}

func TestACountIsExactThoughMessagesComeInBursts(t *testing.T) {
	for seed := range uint64(100) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			w, pump := newWorld(t, 0, accept)
			pump.Prefetch = 1 + random.IntN(100)
			go func() {
				for range 5 {
					time.Sleep(time.Second)
					w.add(random.IntN(20))
				}
				w.add(200)
			}()
			moveExactly(t, pump, 100)
			if _, stored, returns := w.counts(); stored != 100 || returns != 0 {
				t.Fatalf("seed %d: %d stored, and %d went back", seed, stored, returns)
			}
		})
	}
}

func fullUntil(roomAt time.Time, room int) func(int) error {
	return func(number int) error {
		if number > room && time.Now().Before(roomAt) {
			return errNacked
		}
		return nil
	}
}

func TestAFullDestinationKeepsTheOrderAndIsSeldomAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, pump := newWorld(t, 100, fullUntil(time.Now().Add(time.Minute), 4))
		moveExactly(t, pump, 100)
		if !slices.IsSorted(w.stored) || w.offers > 100+10+40 {
			t.Fatalf("%d offers stored %v", w.offers, w.stored)
		}
	})
}

func TestOthersPassARefusedMessage(t *testing.T) {
	for name, c := range map[string]struct {
		refusal error
		refused func(number int) bool
		stored  int
	}{
		"that goes nowhere":                   {errUnroutable, func(n int) bool { return n == 3 }, 99},
		"whose key leads to a full queue":     {errNacked, func(n int) bool { return n%10 == 3 && n < 50 }, 90},
		"and more unfit ones than a prefetch": {errUnfit, func(n int) bool { return n <= 35 }, 65},
	} {
		synctest.Test(t, func(t *testing.T) {
			w, pump := newWorld(t, 100, func(number int) error { return map[bool]error{true: c.refusal}[c.refused(number)] })
			pump.Prefetch, pump.Target.OneQueue = 11, false
			done := make(chan error)
			go func() { done <- runFor(t, pump, time.Minute) }()
			time.Sleep(time.Minute - time.Second)
			_, stored, returns := w.counts()
			trouble := pump.Meter.Trouble()
			if err := <-done; err != nil || stored < c.stored || returns != 0 || trouble != c.refusal.Error() || w.offers > 150 {
				t.Errorf("%s: %v, with %d stored, %d returns and %d offers; it said %q", name, err, stored, returns, w.offers, trouble)
			}
		})
	}
}

func TestUnfitMessagesAreHeldWithinABound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, pump := newWorld(t, 2*maxUnfitMessages, func(int) error { return errUnfit })
		pump.Prefetch = 1000
		if err := runFor(t, pump, time.Second); err != nil || w.returns != maxUnfitMessages {
			t.Fatalf("%v, with %d held", err, w.returns)
		}
	})
}

func TestNothingIsTakenDuringAnAlarm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, pump := newWorld(t, 100, accept)
		w.blocked = make(chan struct{})
		if err := runFor(t, pump, time.Hour); err != nil || w.returns != 0 || len(w.ready) != 100 {
			t.Fatalf("%v, with %d returns and %d ready", err, w.returns, len(w.ready))
		}
		close(w.blocked)
		moveExactly(t, pump, 100)
	})
}

func TestAFullDestinationCostsOneReturnHoweverOftenTheLinkStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, pump := newWorld(t, 100, fullUntil(time.Now().Add(time.Hour), 0))
		for range 30 {
			if err := runFor(t, pump, time.Minute); err != nil {
				t.Fatal(err)
			}
		}
		if err := runFor(t, pump, time.Hour); err != nil || w.returns != pump.Prefetch || len(w.stored) != 101 {
			t.Fatalf("%v, with %d returns and %d stored", err, w.returns, len(w.stored))
		}
	})
}

func TestACopyIsForgottenOnceItsQueueIsPurged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, pump := newWorld(t, 1, fullUntil(time.Now().Add(time.Hour), 0))
		first := runFor(t, pump, time.Minute)
		w.ready = nil
		if err := errors.Join(first, runFor(t, pump, 2*time.Hour)); err != nil || len(w.stored) != 0 {
			t.Fatalf("%v, with %v stored", err, w.stored)
		}
	})
}

func TestALostDestinationIsReplacedWithoutAReturn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var to Conn
		offers := 0
		w, pump := newWorld(t, 100, func(int) error {
			if offers++; offers%4 == 0 {
				to.Close()
			}
			return nil
		})
		to = pump.To
		pump.Redial = func(context.Context, error) (Conn, error) {
			to = w.dial()
			return to, nil
		}
		moveExactly(t, pump, 100)
		if w.returns != 0 || len(w.stored) != 100 || !slices.IsSorted(w.stored) {
			t.Fatalf("%d returns, and stored %v", w.returns, w.stored)
		}
	})
}

func TestBytesAreKeptWithinTheAllowance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, pump := newWorld(t, 100, accept)
		flow, _ := pump.Start(t.Context())
		// The first run only probes. The first nine messages have one byte each, and the rest two.
		allowed := Allowance{Messages: 100, Bytes: 14}
		err := errors.Join(flow.Run(t.Context(), allowed, time.Minute), flow.Run(t.Context(), allowed, time.Minute))
		hasRoom := flow.HasRoom()
		if err = errors.Join(err, flow.Close()); err != nil || len(w.stored) != 11 || hasRoom || pump.Meter.MovedBytes() != 13 {
			t.Fatalf("%v, with %v stored", err, w.stored)
		}
	})
}

func TestALostEndIsAnError(t *testing.T) {
	for _, end := range []func(Pump) Conn{func(p Pump) Conn { return p.From }, func(p Pump) Conn { return p.To }} {
		_, pump := newWorld(t, 0, accept)
		end(pump).Close()
		if err := pump.Run(t.Context()); !errors.Is(err, errClosed) {
			t.Fatal(err)
		}
	}
}
