package policy

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/queue/fsm"
)

func parameter(name, applyTo string, priority int, definition string) *meta.Parameter {
	doc := fmt.Sprintf(`{"pattern":"^(?!amq\\.)","apply-to":%q,"priority":%d,"definition":{%s}}`, applyTo, priority, definition)
	return &meta.Parameter{VHost: "/", Component: meta.PolicyComponent, Name: name, JSON: doc}
}

func operatorParameter(definition string) *meta.Parameter {
	p := parameter("operator", "queues", 0, definition)
	p.Component = meta.OperatorPolicyComponent
	return p
}

func stateWith(entities ...meta.Entity) *meta.State {
	state := new(meta.State)
	for _, entity := range append([]meta.Entity{&meta.VHost{Name: "/"}}, entities...) {
		state.Apply([]meta.Change{{Op: meta.Put, Entity: entity}})
	}
	return state
}

func settingsOf(q meta.Queue, policies ...meta.Entity) *Settings {
	q.VHost, q.Name = "/", cmp.Or(q.Name, "q")
	return ForStoredQueue(stateWith(append(policies, &meta.FeatureLevel{Level: UpgradedLevel})...), &q)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantErrors(t *testing.T, byText map[string]error) {
	t.Helper()
	for want, err := range byText {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func integer(name string, n int64) message.Table { return message.Table{}.With(name, message.Int64(n)) }

func TestCheckNamesTheFault(t *testing.T) {
	wantErrors(t, map[string]error{
		"no policy provided":                    Check(parameter("p", "all", 0, "")),
		"apply-to 'some' unrecognised":          Check(parameter("p", "some", 0, `"expires":1`)),
		"0 is not a valid expires":              Check(parameter("p", "all", 0, `"expires":0`)),
		`[{<<"colour">>,1}] are not recognised`: Check(parameter("p", "all", 0, `"colour":1`)),
		`[{<<"queue-mode">>,"lazy"}] are not`:   Check(operatorParameter(`"queue-mode":"lazy"`)),
		"ha-mode must be specified":             Check(parameter("p", "all", 0, `"ha-params":1`)),
		"only one of federation-upstream":       Check(parameter("p", "all", 0, `"federation-upstream":"a","federation-upstream-set":"b"`)),
	})
}

func TestTheFirstPolicyThatSuitsAQueueApplies(t *testing.T) {
	policies := []meta.Entity{
		parameter("for exchanges", "exchanges", 9, `"max-length":1`),
		parameter("with a quorum key", "all", 5, `"delivery-limit":2`),
		parameter("b", "queues", 1, `"max-length":3`),
		parameter("a", "queues", 1, `"max-length":4`),
	}
	equal(t, "quorum", settingsOf(meta.Queue{Type: Quorum}, policies...).Policies.Name, "with a quorum key")
	equal(t, "classic", settingsOf(meta.Queue{Type: Classic}, policies...).Policies.Name, "a")
	equal(t, "outside the pattern", settingsOf(meta.Queue{Type: Classic, Name: "amq.gen-1"}, policies...).Policies.Name, "")
}

func TestTheStrictestLimitAndTheLargestGroupWin(t *testing.T) {
	s := settingsOf(meta.Queue{Type: Quorum, Arguments: integer("x-max-length", 5).With("x-message-ttl", message.Int64(50))},
		parameter("p", "queues", 0, `"max-length":7,"message-ttl":40,"delivery-limit":-1,"target-group-size":7`),
		operatorParameter(`"max-length":6,"message-ttl":45,"delivery-limit":3,"target-group-size":5`))
	equal(t, "the length", s.Queue.MaxLength.Value, 5)
	equal(t, "the time to live", s.MessageTTL.Value, 40)
	equal(t, "the delivery limit", s.Queue.DeliveryLimit.Value, 3)
	equal(t, "the copies", s.Replication.Count, 7)
}

func TestOnlyAQuorumQueueHasADefaultDeliveryLimit(t *testing.T) {
	equal(t, "quorum", settingsOf(meta.Queue{Type: Quorum}).Queue.DeliveryLimit, fsm.Limit{Value: quorumDeliveryLimit, Set: true})
	equal(t, "lifted", settingsOf(meta.Queue{Type: Quorum, Arguments: integer("x-delivery-limit", -1)}).Queue.DeliveryLimit, fsm.Limit{})
	equal(t, "classic", settingsOf(meta.Queue{Type: Classic}).Queue.DeliveryLimit, fsm.Limit{})
}

func TestAPolicyOverridesTheOverflowOfAQuorumQueueOnly(t *testing.T) {
	arguments := message.Table{}.With("x-overflow", message.String("drop-head"))
	imposing := parameter("p", "queues", 0, `"overflow":"reject-publish"`)
	equal(t, "quorum", settingsOf(meta.Queue{Type: Quorum, Arguments: arguments}, imposing).Queue.Overflow, fsm.RejectPublish)
	equal(t, "classic", settingsOf(meta.Queue{Type: Classic, Arguments: arguments}, imposing).Queue.Overflow, fsm.DropHead)
}

func TestTheUpgradeKeepsWhatAQueueHad(t *testing.T) {
	q := &meta.Queue{VHost: "/", Name: "q", Type: Classic, Durable: true}
	state := stateWith(q, parameter("p", "queues", 0, `"delivery-limit":2,"dead-letter-exchange":"dead","message-ttl":9`))
	state.Apply(UpgradeChanges(state))
	s := ForStoredQueue(state, q)
	equal(t, "the level", state.FeatureLevel(), UpgradedLevel)
	equal(t, "the policy", s.Policies.Name, "p (classic queues)")
	equal(t, "the exchange", s.DeadLetter.Exchange, "dead")
	equal(t, "the old messages' time to live", s.Queue.InheritedTTL, fsm.Limit{Value: 9, Set: true})
}

type owner string

func (o owner) String() string { return string(o) }

func TestArgumentsAreCheckedAndCompared(t *testing.T) {
	compare := func(received, current message.Table) error {
		return Comparison{owner("q")}.QueueArguments(&meta.Queue{Type: Classic, Arguments: received}, &meta.Queue{Type: Classic, Arguments: current})
	}
	wantErrors(t, map[string]error{
		"invalid arg 'x-expires' for q: {value_zero,0}": CheckQueueArguments(owner("q"), integer("x-expires", 0)),
		"routing_key_but_no_dlx_defined":                CheckQueueArguments(owner("q"), message.Table{}.With("x-dead-letter-routing-key", message.String("k"))),
		"received '1' but current is '2'":               compare(integer("x-expires", 1), integer("x-expires", 2)),
		"'x-delivery-limit' for q: received none":       compare(nil, integer("x-delivery-limit", 2)),
	})
	equal(t, "another width", compare(message.Table{}.With("x-expires", message.Int32(1)), integer("x-expires", 1)), nil)
	equal(t, "an unknown argument", compare(integer("x-colour", 1), nil), nil)
}

func TestAVHostLimitThatIsNotGivenIsNone(t *testing.T) {
	limits, err := ParseVHostLimits(&meta.Parameter{JSON: `{"max-queues":0}`})
	equal(t, "the error", err, nil)
	equal(t, "queues", limits.MaxQueues.IsReached(0), true)
	equal(t, "connections", limits.MaxConnections.IsReached(1<<30), false)
}
