package link

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/routing"
)

const upstreamURI = `"uri":"amqp://u:hunter2@127.0.0.1"`

func TestAnUpstreamTakesEveryKeyOfRabbitMQs(t *testing.T) {
	u, err := Limits{}.parseUpstream(&meta.Parameter{JSON: `{"uri":["amqp://127.0.0.1/a","amqp:///b"],"exchange":"x","queue":"q",
		"prefetch-count":0,"reconnect-delay":2,"ack-mode":"no-ack","trust-user-id":true,"max-hops":3,"expires":4,"message-ttl":0,
		"queue-type":"quorum","resource-cleanup-mode":"never","consumer-tag":"t","ha-policy":"all","bind-nowait":false,"channel-use-mode":"single"}`}, false)
	buffer := message.Table{{Name: "x-expires", Value: message.Int64(4)}, {Name: "x-message-ttl", Value: message.Int64(0)}, {Name: "x-queue-type", Value: message.String("quorum")}}
	if err != nil || len(u.uris) != 2 || u.exchange != "x" || u.queue != "q" || u.prefetch != 65535 || u.reconnectSeconds != 2 ||
		!u.trustUserID || u.maxHops != 3 || !u.keepsResources || !u.buffer.Equal(buffer) {
		t.Errorf("got %+v, %v", u, err)
	}
}

func TestABadUpstreamOrSetNamesItsKeyAndNoPassword(t *testing.T) {
	for component, cases := range map[string]map[string]string{
		upstreamComponent: {
			`[]`: "uri", `null`: "uri", `{}`: "uri", `{"uri":[]}`: "uri", `{"uri":null}`: "uri", `{"uri":[1]}`: "uri",
			`{"uri":"http://u:hunter2@127.0.0.1"}`:                    "uri",
			`{"uri":"amqps://u:hunter2@127.0.0.1?cacertfile=ca.pem"}`: "administrator",
			`{"uri":"amqp://u:hunter2@127.0.0.2"}`:                    "not among the hosts",
			`{` + upstreamURI + `,"max-hops":0}`:                      "max-hops",
			`{` + upstreamURI + `,"max-hops":1.5}`:                    "max-hops",
			`{` + upstreamURI + `,"prefetch-count":65536}`:            "prefetch-count",
			`{` + upstreamURI + `,"expires":null}`:                    "expires",
			`{` + upstreamURI + `,"message-ttl":-1}`:                  "message-ttl",
			`{` + upstreamURI + `,"trust-user-id":"yes"}`:             "trust-user-id",
			`{` + upstreamURI + `,"queue-type":"stream"}`:             "queue-type",
			`{` + upstreamURI + `,"ack-mode":"amqp://u:hunter2@h"}`:   "ack-mode",
			`{` + upstreamURI + `,"amqp://u:hunter2@h":1}`:            "not a key",
		},
		upstreamSetComponent: {
			`{}`: "list", `null`: "list", `[null]`: "upstream", `[{"upstream":1}]`: "upstream",
			`[{"upstream":"a"},{"upstream":"b","max-hops":"1"}]`: "member 2: max-hops",
			`[{"upstream":"a",` + upstreamURI + `}]`:             "uri",
		},
	} {
		for text, want := range cases {
			err := Limits{AllowedHosts: []string{"127.0.0.1"}}.checkFederation(&meta.Parameter{Component: component, JSON: text}, false)
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%s: got %v, want a refusal with %q", text, err, want)
			}
		}
	}
}

func TestALinkHasTheRightsOfItsLeastAuthor(t *testing.T) {
	y := newYard(t)
	y.must(y.broker.Definitions.Define(&meta.User{Name: "admin", Tags: []string{"administrator"}}))
	for _, c := range []struct {
		upstream, set, member, policy string
		want                          owner
	}{
		{"admin", "", `{"upstream":"up"}`, "", owner{"admin", true}},
		{"admin", "admin", `{"upstream":"up"}`, "u", owner{"admin", false}},
		{"admin", "u", `{"upstream":"up"}`, "", owner{"admin", false}},
		{"admin", "u", `{"upstream":"up","queue":"q"}`, "", owner{"u", false}},
		{"u", "admin", `{"upstream":"up","queue":"q"}`, "", owner{"u", false}},
		{"deleted", "", `{"upstream":"up"}`, "", owner{"deleted", false}},
	} {
		upstreams := &policy.Upstreams{Set: "s"}
		chosen := Limits{}.chooseUpstreams([]meta.Entity{
			&meta.Parameter{VHost: "/", Component: upstreamComponent, Name: "up", User: c.upstream, JSON: `{` + upstreamURI + `}`},
			&meta.Parameter{VHost: "/", Component: upstreamSetComponent, Name: "s", User: c.set, JSON: "[" + c.member + "]"},
		}, "/", upstreams)
		federated := policy.Federated{Queue: &meta.Queue{VHost: "/", Name: "q"}, Upstreams: upstreams, PolicyUser: c.policy}
		if got := chosen[0].spec(y.broker, federated, routing.Site{VHost: "/"}).owner; got != c.want {
			t.Errorf("%+v: the owner is %+v", c, got)
		}
	}
}

func TestASetAmendsAndNumbersItsMembers(t *testing.T) {
	chosen := Limits{}.chooseUpstreams([]meta.Entity{
		&meta.Parameter{VHost: "v", Component: upstreamComponent, Name: "u", JSON: `{"uri":"amqp:///other","max-hops":2}`},
		&meta.Parameter{VHost: "v", Component: upstreamSetComponent, Name: "s", JSON: `[{"upstream":"u"},{"upstream":"u","queue":"q"}]`},
	}, "v", &policy.Upstreams{Set: "s"})
	if len(chosen) != 2 || chosen[0].queue != "" || chosen[1].queue != "q" || chosen[1].maxHops != 2 || chosen[1].name != "u (2)" {
		t.Errorf("got %+v", chosen)
	}
}

func TestABuffersName(t *testing.T) {
	name := func(upstreamExchange, upstreamVHost, own string) string {
		l := exchangeLink{upstream: upstream{exchange: upstreamExchange}, here: routing.Site{Cluster: "c", VHost: "v"}, downstream: &meta.Exchange{Name: own}}
		return l.nameBuffer(routing.Site{VHost: upstreamVHost})
	}
	for got, want := range map[string]string{
		name("x", "v", "x"): "federation: x -> c", name("x", "v", "y"): "federation: x -> c:y", name("x", "w", "x"): "federation: x -> c:v:x",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	long := "a" + strings.Repeat("é", 120)
	if a, b := name(long, "v", "a"), name(long, "v", "b"); a == b || len(a+gateSuffixes[0]) > 255 || !utf8.ValidString(a) {
		t.Errorf("long names became %q and %q", a, b)
	}
}

func TestHowFarABindingTravels(t *testing.T) {
	there := routing.Site{Cluster: "up", VHost: "/"}
	from := func(cluster, gate string, hops int64) *meta.Binding {
		return &meta.Binding{Arguments: (&upstreamBinding{hops: hops}).argumentsFrom(routing.Site{Cluster: cluster, VHost: "/"}, gate)}
	}
	malformed := &meta.Binding{Arguments: message.Table{{Name: routing.BoundFromArgument, Value: message.Array(message.Bool(true))}}}
	for name, c := range map[string]struct {
		bindings []*meta.Binding
		hops     int64
	}{
		"two queues' own":       {[]*meta.Binding{{Destination: "a"}, {Destination: "b"}}, 5},
		"through either gate":   {[]*meta.Binding{from("down", "A", 4), from("down", "B", 4)}, 3},
		"no further than ours":  {[]*meta.Binding{from("down", "A", 100)}, 5},
		"at its end":            {[]*meta.Binding{from("down", "A", 1)}, 0},
		"back where it's from":  {[]*meta.Binding{from("up", "A", 4)}, 0},
		"with a malformed past": {[]*meta.Binding{malformed}, 0},
	} {
		var hops int64
		for _, b := range (&exchangeLink{upstream: upstream{maxHops: 5}}).wantedUpstream(c.bindings, there) {
			hops += b.hops
		}
		if hops != c.hops {
			t.Errorf("%s: %d hops, want %d", name, hops, c.hops)
		}
	}
}

func TestAMessageThatReturnsIsCountedInItsStep(t *testing.T) {
	a, b := message.Table{{Name: "queue", Value: message.String("a")}}, message.Table{{Name: "queue", Value: message.String("b")}}
	trail := trailOf(noteVisit(noteVisit(noteVisit(nil, a, true), b, false), a, false), routing.ReceivedFromHeader)
	latest, _ := trail[0].AsTable()
	if count, _ := latest.Get("visit-count"); len(trail) != 2 || !count.Equal(message.Int64(2)) {
		t.Errorf("got %v", trail)
	}
}

func FuzzFederationParameters(f *testing.F) {
	f.Add(`{`+upstreamURI+`,"max-hops":2,"expires":1}`, `[{"upstream":"u","prefetch-count":0}]`)
	f.Add(`{"uri":["amqp://"],"queue-type":"quorum"}`, `[{"upstream":"u"},{"upstream":"u"},{"upstream":"u (2)"}]`)
	f.Fuzz(func(t *testing.T, upstreamJSON, setJSON string) {
		u := &meta.Parameter{Component: upstreamComponent, Name: "u", JSON: upstreamJSON}
		set := &meta.Parameter{Component: upstreamSetComponent, Name: "s", JSON: setJSON}
		var l Limits
		if l.checkFederation(u, true) != nil || l.checkFederation(set, true) != nil {
			return
		}
		names := map[string]bool{}
		for _, c := range l.chooseUpstreams([]meta.Entity{u, set}, "", &policy.Upstreams{Set: "s"}) {
			if c.fault != nil || len(c.uris) == 0 || c.prefetch < 1 || c.prefetch > 65535 || c.maxHops < 1 || names[c.name] {
				t.Errorf("accepted %+v", c)
			}
			names[c.name] = true
		}
	})
}
