package server

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/admin"
)

// operator calls one member's API.
type operator struct {
	t      *testing.T
	client *admin.Client
}

// call takes a path whose segments are not escaped, but for "%2F", and returns the answer's body.
func (o operator) call(method, target, body string) (string, error) {
	path, query, _ := strings.Cut(target, "?")
	r := admin.Request{Method: method, Body: []byte(body)}
	r.Query, _ = url.ParseQuery(query)
	for segment := range strings.SplitSeq(path, "/") {
		r.Path = append(r.Path, strings.ReplaceAll(segment, "%2F", "/"))
	}
	answer, err := o.client.Send(o.t.Context(), r)
	return string(answer), err
}

func (o operator) change(method, target, body string) {
	o.t.Helper()
	_, err := o.call(method, target, body)
	must(o.t, err)
}

// awaitAnswers waits until every operator gets each target's answer.
func awaitAnswers(t *testing.T, operators []operator, answers map[string]string) {
	t.Helper()
	var got string
	defer func() {
		if t.Failed() {
			t.Log("the last answer was", got)
		}
	}()
	for target, want := range answers {
		for _, o := range operators {
			eventually(t, target+" to be "+want, func() bool {
				got, _ = o.call(http.MethodGet, target, "")
				return got == want
			})
		}
	}
}

func startOperatedCluster(t *testing.T) (members []*member, operators []operator) {
	members = newMembers(t, 3)
	for _, m := range members {
		m.settings.Definitions.Path = ""
		m.settings.Listen.AMQP, m.settings.Listen.HTTP = []string{"127.0.0.1:0"}, []string{"127.0.0.1:0"}
		m.boot(t.Context())
	}
	for _, m := range members {
		must(t, <-m.booted)
		t.Cleanup(func() {
			if m.Server != nil {
				must(t, m.Stop())
			}
		})
		client, err := admin.NewClient("http://"+m.address("http"), "", "")
		must(t, err)
		operators = append(operators, operator{t, client})
	}
	awaitAnswers(t, operators, map[string]string{
		"nodes?columns=running": `[{"running":true},{"running":true},{"running":true}]`, "health/checks/metadata-store/initialized": `{"status":"ok"}`,
	})
	return members, operators
}

func TestTheAPIIsTheSameFromAnyNode(t *testing.T) {
	members, operators := startOperatedCluster(t)
	operators[0].change(http.MethodPut, "policies/%2F/mirror", `{"pattern": "^mirrored$", "definition": {"ha-mode": "all", "ha-sync-mode": "automatic"}}`)
	operators[0].change(http.MethodPut, "queues/%2F/mirrored", `{"durable": true}`)
	operators[0].change(http.MethodPut, "queues/%2F/placed", `{"node": "n2"}`)
	operators[1].change(http.MethodPut, "queues/%2F/quorum", `{"durable": true, "arguments": {"x-queue-type": "quorum"}}`)
	for _, queue := range []string{"mirrored", "placed", "quorum"} {
		operators[2].change(http.MethodPost, "bindings/%2F/e/amq.fanout/q/"+queue, "")
	}

	socket := members[1].dial("amqp", nil)
	name := socket.LocalAddr().String() + " -> " + socket.RemoteAddr().String()
	connection, err := open(socket, guest)
	must(t, err)
	closed := connection.NotifyClose(make(chan *amqp.Error, 1))
	channel, err := connection.Channel()
	must(t, err)
	must(t, channel.Qos(1, 0, false))
	_, err = channel.Consume("placed", "worker", false, true, false, false, nil)
	must(t, err)
	for range 3 {
		must(t, channel.Publish("amq.fanout", "", false, false, amqp.Publishing{Body: []byte("body")}))
	}
	quoted, _ := json.Marshal(name)
	awaitAnswers(t, operators, map[string]string{
		"queues?columns=name,node,messages_ready,messages_unacknowledged,consumers": `[` +
			`{"consumers":0,"messages_ready":3,"messages_unacknowledged":0,"name":"mirrored","node":"n0"},` +
			`{"consumers":1,"messages_ready":2,"messages_unacknowledged":1,"name":"placed","node":"n2"},` +
			`{"consumers":0,"messages_ready":3,"messages_unacknowledged":0,"name":"quorum","node":"n1"}]`,
		"queues/%2F/mirrored?columns=policy,slave_nodes,synchronised_slave_nodes":                `{"policy":"mirror","slave_nodes":["n1","n2"],"synchronised_slave_nodes":["n1","n2"]}`,
		"queues/%2F/quorum?columns=leader,members,online":                                        `{"leader":"n1","members":["n0","n1","n2"],"online":["n0","n1","n2"]}`,
		"queues/%2F/placed?columns=exclusive_consumer_tag,consumer_details.channel_details.node": `{"consumer_details":[{"channel_details":{"node":"n1"}}],"exclusive_consumer_tag":"worker"}`,
		"exchanges/%2F/amq.fanout?columns=message_stats.publish_in,message_stats.publish_out":    `{"message_stats":{"publish_in":3,"publish_out":9}}`,
		"overview?columns=object_totals,queue_totals.messages,message_stats.publish": `{"message_stats":{"publish":3},` +
			`"object_totals":{"connections":1,"channels":1,"exchanges":7,"queues":3,"consumers":1},"queue_totals":{"messages":9}}`,
		"connections?columns=name,node,channels":                  `[{"channels":1,"name":` + string(quoted) + `,"node":"n1"}]`,
		"channels?columns=prefetch_count,messages_unacknowledged": `[{"messages_unacknowledged":1,"prefetch_count":1}]`,
		"health/checks/node-is-quorum-critical":                   `{"status":"ok"}`,
	})
	clusterName, err := operators[0].call(http.MethodGet, "cluster-name", "")
	must(t, err)
	awaitAnswers(t, operators, map[string]string{"cluster-name": clusterName, "aliveness-test/%2F": `{"status":"ok"}`})

	_, err = operators[0].call(http.MethodDelete, "queues/%2F/placed?if-unused=true", "")
	wantError(t, err, "in use")
	operators[0].change(http.MethodDelete, "connections/"+name+"?reason=enough", "")
	wantError(t, <-closed, "enough")
	operators[2].change(http.MethodDelete, "queues/%2F/quorum/contents", "")
	awaitAnswers(t, operators, map[string]string{"connections": "[]", "queues?columns=messages": `[{"messages":3},{"messages":3},{"messages":0}]`})

	must(t, members[2].Stop())
	members[2].Server, operators = nil, operators[:2]
	awaitAnswers(t, operators, map[string]string{
		"nodes?columns=running":                    `[{"running":true},{"running":true},{"running":false}]`,
		"queues/%2F/quorum?columns=members,online": `{"members":["n0","n1","n2"],"online":["n0","n1"]}`,
		"queues/%2F/mirrored?columns=slave_nodes":  `{"slave_nodes":["n1"]}`,
	})
	_, err = operators[0].call(http.MethodPut, "queues/%2F/late", `{"node": "n2"}`)
	wantError(t, err, "Node n2 could not be contacted")
	answer, err := operators[0].call(http.MethodGet, "health/checks/node-is-quorum-critical", "")
	if failure, _ := errors.AsType[*admin.Error](err); failure == nil || failure.Status != http.StatusServiceUnavailable || !strings.Contains(answer, `"name":"quorum"`) {
		t.Errorf("with a node down, the check gave %s, %v", answer, err)
	}
}
