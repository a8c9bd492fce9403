package definitions

import (
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

func TestExportImportExport(t *testing.T) {
	b := imported(t, library)
	const stray = "caf\xe9\x00\U0010FFE9"
	arguments := message.Table{
		{Name: "narrow", Value: message.Int32(5)}, {Name: stray, Value: message.Bytes([]byte(stray))}, {Name: "nan", Value: message.Float64(math.NaN())},
		{Name: "late", Value: message.Timestamp(math.MaxUint64)}, {Name: "list", Value: message.Array(message.Void(), message.Nested(nil), message.Int64(math.MinInt64))},
	}
	must(t, b.Definitions.Define(&meta.Queue{VHost: "/", Name: stray, Arguments: arguments},
		&meta.Binding{VHost: "/", Source: "amq.direct", Destination: stray, RoutingKey: stray, Arguments: arguments}))
	first := exported(t, b, "")

	second := imported(t, first)
	equal(t, "another broker's export", exported(t, second, ""), first)
	equal(t, "the name that is not UTF-8 exists", second.Definitions.Lookup(meta.QueueKey("/", stray)) != nil, true)
	must(t, Import(b, []byte(first), "", quiet))
	equal(t, "the same broker's export", exported(t, b, ""), first)
}

type idleClient struct{}

func (idleClient) Disconnect(*broker.Error) {}
func (idleClient) AlarmChanged()            {}

func TestExportLeavesOutWhatBelongsToTheBrokerOrAConnection(t *testing.T) {
	b := imported(t, library)
	must(t, b.Definitions.Define(&meta.Permission{VHost: "loans", User: "desk", Configure: ".*", Write: ".*", Read: ".*"}))
	before := exported(t, b, "")
	equal(t, "a standard exchange is exported", strings.Contains(before, `"name":"amq.`), false)
	session, err := b.Connect(b.Users.Principal("desk"), "loans", idleClient{})
	must(t, err)
	defer session.Close()
	for _, declare := range []broker.QueueDeclaration{{Name: "private", Exclusive: true}, {Durable: true}} {
		declared, err := session.DeclareQueue(declare)
		must(t, err)
		must(t, session.Bind(meta.Binding{VHost: "loans", Source: "books", Destination: declared.Name}))
	}
	equal(t, "export", exported(t, b, ""), before)
}

func TestOneVHostMovesToAnother(t *testing.T) {
	b := imported(t, library)
	must(t, Import(b, []byte(exported(t, b, "loans")), "/", quiet))
	from, to := Export(b, "loans", "test"), Export(b, "/", "test")
	equal(t, "counts", []int{len(to.Queues), len(to.Exchanges), len(to.Bindings), len(to.Policies), len(to.Parameters), len(to.Users)}, []int{2, 1, 2, 1, 4, 0})
	from.OriginalVHost, from.Metadata = to.OriginalVHost, to.Metadata
	equal(t, "the copy", to, from)
}

func TestImportIntoOneVHostTouchesNothingElse(t *testing.T) {
	b := newBroker(t)
	must(t, Import(b, []byte(library), "/", quiet))
	all := Export(b, "", "test")
	equal(t, "vhosts, users and queues", []int{len(all.VHosts), len(all.Users), len(all.Queues)}, []int{1, 0, 2})
}

func TestAnyTextSurvivesJSON(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "\x00", "é", "\xc3", "\xa9", "\xff", "\uFFFD", "\U0010FF7F", "\U0010FF80", "\U0010FFFF", "\xf4\x8f", "\xed\xa0\x80"}
	for range 2000 {
		var text, back Text
		for range random.IntN(6) {
			text += Text(pieces[random.IntN(len(pieces))])
		}
		encoded, err := json.Marshal(text)
		must(t, errors.Join(err, json.Unmarshal(encoded, &back)))
		equal(t, "text", back, text)
	}
}
