package routing

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

type namedQueue string

func (namedQueue) IsLocal() bool  { return true }
func (q namedQueue) Name() string { return string(q) }

// testTable adds a queue for each binding that needs one.
type testTable struct{ *Table }

func newTestTable(exchanges map[string]string) testTable {
	t := testTable{NewTable()}
	for name, kind := range exchanges {
		t.AddExchange(&meta.Exchange{Name: name, Type: kind})
	}
	return t
}

func (t testTable) bind(b meta.Binding) {
	if !b.ToExchange && t.queues[b.Destination] == nil {
		t.AddQueue(namedQueue(b.Destination))
	}
	t.Bind(&b)
}

func parsed(headers message.Table, keys ...string) *message.Parsed {
	m := new(message.Parsed)
	m.Properties.Headers = message.AppendTable(nil, headers)
	for _, key := range keys {
		m.Keys = append(m.Keys, []byte(key))
	}
	return m
}

func (t testTable) routeOf(exchange string, m *message.Parsed) *Route {
	r := new(Route)
	t.Route(r, t.Exchange(exchange), m)
	return r
}

func wantQueues(t *testing.T, r *Route, want string) {
	t.Helper()
	if got := fmt.Sprint(r.Queues); got != "["+want+"]" {
		t.Errorf("routed to %s, want [%s]", got, want)
	}
}

func TestACycleOfExchangesReachesEachQueueOnce(t *testing.T) {
	table := newTestTable(map[string]string{"a": Fanout, "b": Fanout})
	table.bind(meta.Binding{Source: "a", Destination: "b", ToExchange: true})
	table.bind(meta.Binding{Source: "b", Destination: "a", ToExchange: true})
	table.bind(meta.Binding{Source: "a", Destination: "q"})
	table.bind(meta.Binding{Source: "b", Destination: "q"})
	table.bind(meta.Binding{Source: "b", Destination: "r"})
	wantQueues(t, table.routeOf("a", parsed(nil, "")), "q r")
	table.Unbind(&meta.Binding{Source: "a", Destination: "b", ToExchange: true})
	wantQueues(t, table.routeOf("a", parsed(nil, "")), "q")
}

func TestTheAlternateTakesOnlyWhatMatchesNoBinding(t *testing.T) {
	table := newTestTable(map[string]string{"x": Direct, "rest": Fanout})
	table.Exchange("x").Alternate = "rest"
	table.bind(meta.Binding{Source: "x", Destination: "q", RoutingKey: "k"})
	table.bind(meta.Binding{Source: "rest", Destination: "other"})
	wantQueues(t, table.routeOf("x", parsed(nil, "k")), "q")
	wantQueues(t, table.routeOf("x", parsed(nil, "unknown")), "other")
	table.Exchange("x").Alternate = "missing"
	wantQueues(t, table.routeOf("x", parsed(nil, "unknown")), "")
}

func TestTheDefaultExchangeRoutesByName(t *testing.T) {
	table := newTestTable(nil)
	table.AddQueue(namedQueue("q"))
	address := ReplyQueue + ".a"
	r := table.routeOf("", parsed(nil, "q", address, "missing", "q", address))
	wantQueues(t, r, "q")
	if !slices.Equal(r.Replies, []string{address}) || r.ByKeyAlone {
		t.Errorf("got %+v", r)
	}
}

func TestADelayedMessageIsRoutedWhenItIsDue(t *testing.T) {
	table := newTestTable(nil)
	x := table.AddExchange(&meta.Exchange{Name: "x", Type: Delayed, Arguments: message.Table{}.With("x-delayed-type", message.String(Fanout))})
	table.DelayIn(x, namedQueue("held"), message.KeySource{})
	table.bind(meta.Binding{Source: "x", Destination: "q"})
	wantQueues(t, table.routeOf("x", parsed(nil, "")), "q")
	for _, delay := range []message.Value{message.Int32(5), message.Float64(5.5), message.String("5")} {
		m := parsed(message.Table{}.With(DelayHeader, delay), "")
		r := table.routeOf("x", m)
		wantQueues(t, r, "held")
		if r.Delay != 5 || r.ByKeyAlone {
			t.Errorf("%s gave %+v", delay, r)
		}
		table.RouteDue(r, x, m)
		wantQueues(t, r, "q")
	}
}

func TestHeadersMatchAllOrAny(t *testing.T) {
	table := newTestTable(map[string]string{"x": Headers})
	pairs := message.Table{}.With("n", message.Int32(1)).With("named", message.Void()).With("x-ignored", message.Int32(1))
	table.bind(meta.Binding{Source: "x", Destination: "all", Arguments: pairs})
	table.bind(meta.Binding{Source: "x", Destination: "any", Arguments: pairs.With("x-match", message.String("any"))})
	one := message.Table{}.With("n", message.Float64(1))
	wantQueues(t, table.routeOf("x", parsed(nil, "")), "")
	wantQueues(t, table.routeOf("x", parsed(one, "")), "any")
	wantQueues(t, table.routeOf("x", parsed(one.With("named", message.Bool(false)), "")), "all any")
}

func TestManyCCKeysMatchEachBindingOnce(t *testing.T) {
	const queues = 20
	for kind, key := range map[string]func(int) string{Direct: func(int) string { return "#" }, Topic: strconv.Itoa} {
		table := newTestTable(map[string]string{"x": kind})
		for i := range queues {
			table.bind(meta.Binding{Source: "x", Destination: strconv.Itoa(i), RoutingKey: "#"})
		}
		keys := make([]string, 1000)
		for i := range keys {
			keys[i] = key(i)
		}
		var r Route
		for range 2 {
			table.Route(&r, table.Exchange("x"), parsed(nil, keys...))
			if len(r.matched) != queues || len(r.Queues) != queues {
				t.Errorf("%s: %d matches for %d queues, want %d", kind, len(r.matched), len(r.Queues), queues)
			}
		}
	}
}

func TestAReusedRouteAllocatesNothing(t *testing.T) {
	for _, kind := range []string{Direct, Fanout, Topic, consistentHash} {
		table := newTestTable(map[string]string{"x": kind})
		table.bind(meta.Binding{Source: "x", Destination: "q", RoutingKey: "1"})
		table.bind(meta.Binding{Source: "x", Destination: "r", RoutingKey: "1"})
		x, m := table.Exchange("x"), parsed(nil, "1")
		r := table.routeOf("x", m)
		if n := testing.AllocsPerRun(100, func() { table.Route(r, x, m) }); n != 0 || len(r.Queues) == 0 {
			t.Errorf("%s: %v allocations to reach %v", kind, n, r.Queues)
		}
	}
}

func TestChecksRefuseWhatATypeCannotRouteBy(t *testing.T) {
	hash := &meta.Exchange{Type: consistentHash}
	for want, err := range map[string]error{
		"unknown exchange type 'x-other'": CheckExchange(&meta.Exchange{Type: "x-other"}),
		"x-delayed-type":                  CheckExchange(&meta.Exchange{Type: Delayed}),
		"x-max-hops":                      CheckExchange(&meta.Exchange{Type: Federation}),
		"must be an integer":              CheckBinding(hash, &meta.Binding{RoutingKey: "a"}),
		"greater than 0":                  CheckBinding(hash, &meta.Binding{RoutingKey: "0"}),
		"Invalid x-match field value": CheckBinding(&meta.Exchange{Type: Headers},
			&meta.Binding{Arguments: message.Table{}.With("x-match", message.String("most"))}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
