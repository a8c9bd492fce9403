package management

import (
	"net/http"
	"slices"
	"strconv"
	"testing"

	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/vfs/simfs"
)

type idleClient struct{}

func (idleClient) Disconnect(*broker.Error) {}
func (idleClient) AlarmChanged()            {}

// openAPI has the queue "q".
func openAPI(t *testing.T) (api API, closeBroker func()) {
	b, err := broker.Open(broker.Options{FS: simfs.New(1), Dir: "/data", FirstBoot: []meta.Entity{&meta.VHost{Name: "/"}, &meta.Queue{VHost: "/", Name: "q", Durable: true}}})
	if err != nil {
		t.Fatal(err)
	}
	session, err := b.ConnectOperator("/", idleClient{})
	if err != nil {
		t.Fatal(err)
	}
	return For(session), func() {
		session.Close()
		_ = b.Close()
	}
}

// Whatever is asked, the answer is a whole message with a status.
func FuzzRequest(f *testing.F) {
	text := amqptype.String
	arguments := amqptype.Map(text("x-max-length"), amqptype.Uint(5), text("list"), amqptype.Symbols("a"))
	for _, seed := range []struct {
		method, path string
		body         amqptype.Value
	}{
		{"PUT", "/queues/a%20b", amqptype.Map(text("durable"), amqptype.Bool(true), text("arguments"), arguments)},
		{"GET", "/queues/q", nil}, {"DELETE", "/queues/q/messages", nil}, {"DELETE", "/queues/a%20b", nil},
		{"PUT", "/exchanges/x", amqptype.Map(text("type"), text("topic"))}, {"DELETE", "/exchanges/x", nil},
		{"POST", "/bindings", amqptype.Map(text("source"), text("amq.topic"), text("destination_queue"), text("q"), text("binding_key"), text("k"), text("arguments"), arguments)},
		{"GET", "/bindings?src=amq.topic&dstq=q&key=k", nil}, {"DELETE", "/bindings/src=amq.topic;dstq=q;key=k;args=", nil},
		{"PUT", "/auth/tokens", amqptype.Binary("token")},
	} {
		f.Add(seed.method, seed.path, []byte(amqptype.Numbered(sectionValue, seed.body)))
	}

	// Opening a broker takes far longer than a request, so many share one.
	const inputsPerBroker = 500
	var api API
	inputs, closeBroker := 0, func() {}
	f.Cleanup(func() { closeBroker() })
	f.Fuzz(func(t *testing.T, method, path string, body []byte) {
		if inputs%inputsPerBroker == 0 {
			closeBroker()
			api, closeBroker = openAPI(t)
		}
		inputs++
		var asked, answer message.Message
		if new(message.Splitter).Split(slices.Concat(amqptype.Composite(sectionProperties, text("id"), nil, text(path), text(method)), body), &asked) != nil {
			return
		}
		err := new(message.Splitter).Split(api.Answer(&asked), &answer)
		if err == nil {
			_, _, err = amqptype.Check(answer.Body)
		}
		status, _ := strconv.Atoi(message.FieldAt(answer.Sections().Properties, message.PropertySubject).Text())
		if err != nil || http.StatusText(status) == "" {
			t.Errorf("status %d: %v", status, err)
		}
	})
}
