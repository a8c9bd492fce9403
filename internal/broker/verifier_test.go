package broker

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/vfs/simfs"
)

const testHoldTime = 7 * time.Second

// doubter is a node on its own whose certainty a test sets. What the test declares meanwhile is what it had missed.
type doubter struct {
	standalone
	certainty, asked atomic.Int32
	paused           atomic.Bool

	t       *testing.T
	broker  *Broker
	session *Session
}

func (d *doubter) Certainty() Certainty {
	d.asked.Add(1)
	return Certainty(d.certainty.Load())
}

func (*doubter) HoldTime() time.Duration { return testHoldTime }
func (d *doubter) Paused() bool          { return d.paused.Load() }
func (d *doubter) become(c Certainty)    { d.certainty.Store(int32(c)) }

// whileUnsure runs a test on a node with the queues q and other, of which q is bound to amq.direct by its name.
func whileUnsure(t *testing.T, test func(*testing.T, *doubter)) {
	synctest.Test(t, func(t *testing.T) {
		d := &doubter{t: t}
		seed := []meta.Entity{&meta.VHost{Name: "/"}, &meta.User{Name: "u"}, fullPermission("/")}
		b, err := Open(Options{FS: simfs.New(1), Dir: "/data", Cluster: d, FirstBoot: seed})
		check(t, err)
		defer func() { check(t, b.Close()) }()
		d.broker, d.localQueue = b, b.LocalQueue
		d.session, err = b.Connect(b.Users.Principal("u"), "/", idleClient{})
		check(t, err)
		d.define(durableQueue("q"), durableQueue("other"), bindingTo("q", "amq.direct", "q"))
		d.become(Unsure)
		test(t, d)
	})
}

func (d *doubter) define(entities ...meta.Entity) {
	d.t.Helper()
	check(d.t, d.broker.Definitions.Define(entities...))
}

func bindingTo(queue, exchange, key string) *meta.Binding {
	return &meta.Binding{VHost: "/", Source: exchange, Destination: queue, RoutingKey: key}
}

func addressed(exchange, key string, headers ...message.Field) *message.Message {
	properties := new(message.Properties{Flags: message.FlagHeaders, Headers: message.AppendTable(nil, headers)}).Append(nil)
	return &message.Message{Exchange: []byte(exchange), RoutingKey: []byte(key), Properties: properties}
}

func keysIn(header string, key string) message.Field {
	return message.Field{Name: header, Value: message.Array(message.String(key))}
}

// publish flushes messages, and returns a function that waits to tell which of them were nacked, by position.
func (d *doubter) publish(messages ...*message.Message) (nacked func() []int) {
	d.t.Helper()
	p, failures := d.session.NewPublisher(), make(failureList, len(messages))
	p.Confirm(failures)
	for _, m := range messages {
		_, err := p.Publish(m)
		check(d.t, err)
	}
	p.Flush()
	return func() (positions []int) {
		p.Await()
		for i, err := range failures {
			if err != nil {
				positions = append(positions, i)
			}
		}
		return positions
	}
}

func wantNacks(t *testing.T, got []int, want ...int) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("nacked %v, want %v", got, want)
	}
}

func TestOnlyWhatGoesByNameIsConfirmedInDoubt(t *testing.T) {
	whileUnsure(t, func(t *testing.T, d *doubter) {
		began := time.Now()
		wantNacks(t, d.publish(addressed("", "q"), addressed("", "q", keysIn("CC", "other")))())
		if asked := d.asked.Load(); time.Since(began) >= verifyInterval || asked != 1 {
			t.Errorf("one batch took %v, and asked the cluster %d times", time.Since(began), asked)
		}
		nacked := d.publish(addressed("amq.direct", "q"), addressed("", "q"), addressed("", "unknown"), addressed("", "q", keysIn("CC", "unknown")))
		wantDepth(t, d.session, "q", 5)
		wantNacks(t, nacked(), 0, 2, 3)
		if took := time.Since(began); took < testHoldTime || took > testHoldTime+time.Second {
			t.Errorf("the nacks took %v", took)
		}
	})
}

func TestAHeldConfirmIsAckedOnlyIfItsRouteIsTheSame(t *testing.T) {
	red := message.Field{Name: "colour", Value: message.String("red")}
	byColour := &meta.Binding{VHost: "/", Source: "amq.headers", Destination: "other", Arguments: message.Table{red}}
	alternate := &meta.Parameter{
		VHost: "/", Component: meta.PolicyComponent, Name: "ae", JSON: `{"pattern":"amq.direct","definition":{"alternate-exchange":"amq.fanout"}}`,
	}
	onward := &meta.Binding{VHost: "/", Source: "amq.direct", Destination: "amq.fanout", ToExchange: true, RoutingKey: "q"}
	everything := bindingTo("other", "amq.fanout", "")
	for name, c := range map[string]struct {
		missed []meta.Entity
		nacked []int
	}{
		"nothing":               {},
		"an unrelated binding":  {[]meta.Entity{everything}, nil},
		"a second queue":        {[]meta.Entity{bindingTo("other", "amq.direct", "q")}, []int{0, 1, 3}},
		"a first queue":         {[]meta.Entity{bindingTo("other", "amq.direct", "none")}, []int{2}},
		"a blind copy's queue":  {[]meta.Entity{bindingTo("other", "amq.direct", "blind")}, []int{3}},
		"a binding by headers":  {[]meta.Entity{byColour}, []int{5}},
		"a queue by name":       {[]meta.Entity{durableQueue("new")}, []int{6}},
		"an alternate exchange": {[]meta.Entity{everything, alternate}, []int{2}},
		"another exchange":      {[]meta.Entity{everything, onward}, []int{0, 1, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			whileUnsure(t, func(t *testing.T, d *doubter) {
				nacked := d.publish(
					addressed("amq.direct", "q"), addressed("amq.direct", "q"), addressed("amq.direct", "none"),
					addressed("amq.direct", "q", keysIn("BCC", "blind")),
					addressed("amq.headers", ""), addressed("amq.headers", "", red), addressed("", "new"))
				d.define(c.missed...)
				d.become(Current)
				wantNacks(t, nacked(), c.nacked...)
			})
		})
	}
}

func TestATransactionIsJudgedByWhenItWasRouted(t *testing.T) {
	whileUnsure(t, func(t *testing.T, d *doubter) {
		p, failures := d.session.NewPublisher(), make(failureList, 1)
		p.Confirm(failures)
		deferred, err := p.Defer(addressed("amq.direct", "q"))
		check(t, err)
		p.Flush()
		check(t, d.session.Unbind(*bindingTo("q", "amq.direct", "q")))
		d.become(Current)
		p.Send(deferred)
		p.Await()
		if !errors.Is(failures[0], errNotCurrent) {
			t.Errorf("got %v", failures[0])
		}
	})
}

func TestHeldConfirmsEndWhenTheNodePauses(t *testing.T) {
	whileUnsure(t, func(t *testing.T, d *doubter) {
		began, nacked := time.Now(), d.publish(addressed("amq.direct", "q"))
		d.paused.Store(true)
		wantNacks(t, nacked(), 0)
		if took := time.Since(began); took > time.Second {
			t.Errorf("the nack took %v", took)
		}
	})
}

func TestKeptRoutesAreBounded(t *testing.T) {
	const size = 32 << 10
	for _, changes := range []bool{false, true} {
		whileUnsure(t, func(t *testing.T, d *doubter) {
			var messages []*message.Message
			for i := range 2 * maxKeptRouteBytes / size {
				messages = append(messages, addressed("amq.direct", fmt.Sprint(i), keysIn("padding", strings.Repeat("x", size))))
			}
			nacked, kept := d.publish(messages...), &d.broker.verifier.keptBytes
			if kept.Load() > maxKeptRouteBytes {
				t.Errorf("it keeps %d bytes", kept.Load())
			}
			if changes {
				d.define(durableQueue("unrelated"))
			}
			d.become(Current)
			count := len(nacked())
			if changes != (count > 0) || count == len(messages) || kept.Load() != 0 {
				t.Errorf("with changes %t, %d are nacked and %d bytes stay", changes, count, kept.Load())
			}
		})
	}
}

func TestALinkTriesAgainOnlyForWhatItsRouteLacked(t *testing.T) {
	whileUnsure(t, func(t *testing.T, d *doubter) {
		var storedIn []uint64
		offer := func(meanwhile func()) (isSafe bool) {
			var chosen []uint64
			failures := make(failureList, 3)
			l := d.session.NewLinkPublisher(failures)
			check(t, l.PublishToEach(addressed("amq.direct", "q"), func(queues []uint64, _ bool) []uint64 {
				chosen = slices.DeleteFunc(queues, func(q uint64) bool { return slices.Contains(storedIn, q) })
				return chosen
			}))
			l.Flush()
			meanwhile()
			l.publisher.Await()
			for i, q := range chosen {
				if failures[i] == nil {
					storedIn = append(storedIn, q)
				}
			}
			return errors.Join(failures...) == nil
		}
		catchUp := func() {
			d.define(bindingTo("other", "amq.direct", "q"))
			d.become(Current)
		}
		if safe := []bool{offer(func() {}), offer(catchUp), offer(func() {})}; !slices.Equal(safe, []bool{false, false, true}) {
			t.Errorf("its offers were safe: %v", safe)
		}
		wantDepth(t, d.session, "q", 1)
		wantDepth(t, d.session, "other", 1)
	})
}

func TestALinkRoutesByNoRemovalThatACrashCouldUndo(t *testing.T) {
	whileUnsure(t, func(t *testing.T, d *doubter) {
		d.become(Current)
		d.broker.metadata.noteRemoval()
		wasUnsynced := d.broker.metadata.hasUnsyncedRemovals()
		l := d.session.NewLinkPublisher(make(failureList, 1))
		check(t, l.PublishToEach(addressed("amq.direct", "q"), func(queues []uint64, _ bool) []uint64 { return queues }))
		if !wasUnsynced || d.broker.metadata.hasUnsyncedRemovals() {
			t.Errorf("the removal was unsynced before: %t, and should not be after", wasUnsynced)
		}
		l.publisher.Await()
	})
}

func TestAMoveByBindingsWaitsForTheNodeToBeCurrent(t *testing.T) {
	whileUnsure(t, func(t *testing.T, d *doubter) {
		move := func(action Action) error {
			action.Verb = Move
			_, err := d.broker.Inspector.Inspect(meta.QueueKey("/", "other"), Inspection{User: "u", Action: action})
			return err
		}
		byBinding := Action{Exchange: "amq.direct", RoutingKey: "q", HasKey: true}
		check(t, fill(d.session, "other", 1))
		wantKind(t, move(byBinding), Unavailable)
		wantDepth(t, d.session, "q", 0)
		check(t, move(Action{Queue: "q"}))

		check(t, fill(d.session, "other", 1))
		time.AfterFunc(time.Second, func() { d.become(Current) })
		check(t, move(byBinding))
		wantDepth(t, d.session, "q", 2)
	})
}
