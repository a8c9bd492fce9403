package server

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/stats"
)

const everything = stats.Nodes | stats.Connections | stats.Channels | stats.Consumers | stats.Queues | stats.Exchanges | stats.VHosts

func (n *node) look() *stats.Snapshot {
	return n.stats.Snapshot(n.t.Context(), stats.Query{Parts: everything})
}

func (n *node) lookAt(queue string) stats.Queue {
	return n.stats.Snapshot(n.t.Context(), stats.Query{Parts: stats.Queues, VHost: "/", Queue: queue}).Queues[0]
}

func (n *node) confirmingChannel() (*amqp.Connection, *amqp.Channel) {
	n.t.Helper()
	connection, err := open(n.dial("amqp", nil), &amqp.PlainAuth{Username: "guest", Password: "guest"})
	must(n.t, err)
	channel, err := connection.Channel()
	must(n.t, err)
	must(n.t, channel.Confirm(false))
	return connection, channel
}

func declareDurable(t *testing.T, channel *amqp.Channel, name string, arguments amqp.Table) {
	t.Helper()
	_, err := channel.QueueDeclare(name, true, false, false, false, arguments)
	must(t, err)
}

func publishConfirmed(t *testing.T, channel *amqp.Channel, exchange, key string, mandatory bool, count int) {
	t.Helper()
	for range count {
		confirm, err := channel.PublishWithDeferredConfirm(exchange, key, mandatory, false, amqp.Publishing{Body: []byte("four"), DeliveryMode: amqp.Persistent})
		if must(t, err); !confirm.Wait() {
			t.Fatal("a message was nacked")
		}
	}
}

func (n *node) fetch(path string) (int, string) {
	n.t.Helper()
	response, err := http.Get("http://guest:guest@" + n.address("http") + path)
	must(n.t, err)
	body, err := io.ReadAll(response.Body)
	must(n.t, errors.Join(err, response.Body.Close()))
	return response.StatusCode, string(body)
}

func (n *node) expectMetrics(path string, lines ...string) {
	n.t.Helper()
	status, body := n.fetch(path)
	for _, line := range lines {
		if status != http.StatusOK || !strings.Contains(body, "\n"+line) {
			n.t.Errorf("%s answers %d without %q", path, status, line)
		}
	}
}

func countsOf(m stats.Messages) (counts [stats.Events]uint64) {
	for event, c := range m {
		counts[event] = c.Count
	}
	return counts
}

// doEverything leaves the queue a with one message unacked, and b with none.
func doEverything(t *testing.T, channel *amqp.Channel) {
	for _, name := range []string{"a", "b"} {
		declareDurable(t, channel, name, nil)
		must(t, channel.QueueBind(name, "", "amq.fanout", false, nil))
	}
	publishConfirmed(t, channel, "amq.fanout", "", false, 3)
	publishConfirmed(t, channel, "", "nowhere", true, 1)
	publishConfirmed(t, channel, "", "nowhere", false, 2)
	got, _, err := channel.Get("a", false)
	must(t, errors.Join(err, got.Nack(false, true)))
	_, _, err = channel.Get("b", true)
	must(t, err)
	unacked, err := channel.Consume("b", "careless", true, false, false, false, nil)
	must(t, err)
	<-unacked
	<-unacked
	acked, err := channel.Consume("a", "careful", false, false, false, false, nil)
	must(t, err)
	<-acked
	must(t, (<-acked).Ack(true))
	<-acked
	_, _, err = channel.Get("b", true)
	must(t, err)
}

func TestEveryEventIsCountedEverywhere(t *testing.T) {
	n := newNode(t).start("")
	connection, channel := n.confirmingChannel()
	doEverything(t, channel)
	s := n.look()
	all := [stats.Events]uint64{
		stats.Publish: 6, stats.Confirm: 6, stats.ReturnUnroutable: 1, stats.DropUnroutable: 2, stats.Deliver: 3, stats.DeliverNoAck: 2,
		stats.Get: 1, stats.GetNoAck: 1, stats.GetEmpty: 1, stats.Redeliver: 1, stats.Ack: 2,
	}
	for what, c := range map[string]struct {
		got  stats.Messages
		want [stats.Events]uint64
	}{
		"channel": {s.Channels[0].Messages, all}, "vhost": {s.VHosts[0].Messages, all}, "total": {s.Total.Messages, all},
		"queue a": {s.Queues[0].Messages, [stats.Events]uint64{stats.Publish: 3, stats.Deliver: 3, stats.Get: 1, stats.Redeliver: 1, stats.Ack: 2}},
		"queue b": {s.Queues[1].Messages, [stats.Events]uint64{stats.Publish: 3, stats.DeliverNoAck: 2, stats.GetNoAck: 1, stats.GetEmpty: 1}},
	} {
		if countsOf(c.got) != c.want {
			t.Errorf("the %s counts %v, want %v", what, countsOf(c.got), c.want)
		}
	}
	fanout := s.Exchanges[slices.IndexFunc(s.Exchanges, func(x stats.Exchange) bool { return x.Name == "amq.fanout" })]
	if fanout.PublishIn.Count != 3 || fanout.PublishOut.Count != 6 || s.Exchanges[0].PublishIn.Count != 3 {
		t.Errorf("the exchanges are %+v", s.Exchanges)
	}
	if want := (stats.Depth{Unacked: 1, UnackedBytes: 4, Consumers: 2}); s.Total.Depth != want || s.Channels[0].Unacked != 1 || s.Channels[0].Unconfirmed != 0 {
		t.Errorf("the depth is %+v, and the channel %+v", s.Total.Depth, s.Channels[0])
	}
	if c := s.Connections[0]; c.Name != connection.LocalAddr().String()+" -> "+n.address("amqp") || c.User != "guest" || c.SentBytes.Count == 0 {
		t.Errorf("the connection is %+v", c)
	}
	if len(s.Consumers) != 2 || s.Consumers[0].Tag != "careful" || !s.Consumers[0].AckRequired || s.Consumers[1].AckRequired {
		t.Errorf("the consumers are %+v", s.Consumers)
	}
}

func TestMetricsKeepCountsOfWhatHasGone(t *testing.T) {
	n := newNode(t).start("cluster_name = burrow\n")
	connection, channel := n.confirmingChannel()
	doEverything(t, channel)
	declareDurable(t, channel, "odd\"\\", nil)
	n.expectMetrics("/metrics/per-object", `rabbitmq_queue_messages_unacked{queue="a",vhost="/"} 1`, `rabbitmq_queue_messages{queue="odd\"\\",vhost="/"} 0`,
		`rabbitmq_exchange_messages_published_total{exchange="amq.fanout",vhost="/"} 3`)
	n.expectMetrics("/metrics", "rabbitmq_connections 1", "rabbitmq_queues 3", "rabbitmq_queues_created_total 3", "rabbitmq_queue_messages_unacked 1",
		`rabbitmq_identity_info{rabbitmq_cluster="burrow",rabbitmq_cluster_permanent_id="warren-`, "warren_pager_budget_bytes ")
	if _, body := n.fetch("/metrics"); strings.Contains(body, "\nwarren_sync_duration_seconds_count 0\n") || !strings.Contains(body, "warren_sync_duration_seconds_count") {
		t.Error("no sync was timed")
	}
	must(t, connection.Close())
	_, err := n.broker.Definitions.Undefine((&meta.VHost{Name: "/"}).Key())
	must(t, err)
	n.expectMetrics("/metrics", "rabbitmq_connections 0", "rabbitmq_channels_closed_total 1", "rabbitmq_queues_deleted_total 3",
		`rabbitmq_global_messages_received_total{protocol="amqp091"} 6`, "rabbitmq_channel_messages_acked_total 2")
	for path, want := range map[string]int{"/debug/pprof/goroutine": http.StatusOK, "/debug/pprof/cmdline": http.StatusNotFound} {
		if status, _ := n.fetch(path); status != want {
			t.Errorf("%s answers %d", path, status)
		}
	}
}

func TestQueuesShowPoliciesOwnersAndActiveConsumers(t *testing.T) {
	n := newNode(t).start("")
	_, channel := n.confirmingChannel()
	_, err := channel.QueueDeclare("q", false, false, true, false, amqp.Table{"x-single-active-consumer": true})
	must(t, err)
	must(t, n.broker.Definitions.Define(
		&meta.Parameter{VHost: "/", Component: meta.PolicyComponent, Name: "p", JSON: `{"pattern":"q","definition":{"max-length":9,"message-ttl":5}}`},
		&meta.Parameter{VHost: "/", Component: meta.OperatorPolicyComponent, Name: "o", JSON: `{"pattern":"q","definition":{"max-length":3}}`},
	))
	for _, tag := range []string{"z", "a"} {
		_, err = channel.Consume("q", tag, false, false, false, false, nil)
		must(t, err)
	}
	s := n.look()
	q := s.Queues[0]
	if limit, _ := q.Policies.Definition.Get("max-length"); limit.String() != "3" || q.Policies.Name != "p" || q.Policies.OperatorName != "o" || q.Owner != s.Connections[0].Name {
		t.Errorf("the queue is %+v", q)
	}
	if s.Exchanges[0].Policy != "" || s.Exchanges[1].Policy != "p" {
		t.Errorf("the exchanges are %+v", s.Exchanges)
	}
	if s.Consumers[0].Activity != stats.Waiting || s.Consumers[1].Activity != stats.SingleActive {
		t.Errorf("the consumers are %+v", s.Consumers)
	}
}

func bootOpenMembers(t *testing.T, members []*member) {
	for _, m := range members {
		m.settings.Definitions.Path, m.settings.Listen.AMQP, m.settings.Listen.HTTP = "", []string{"127.0.0.1:0"}, []string{"127.0.0.1:0"}
		m.boot(t.Context())
	}
	for _, m := range members {
		must(t, <-m.booted)
	}
}

func isSynchronised(q stats.Queue) bool {
	return len(q.Replicas) == 3 && !slices.ContainsFunc(q.Replicas, func(r stats.Replica) bool { return !r.Synchronised })
}

func TestAnyNodeReportsTheCluster(t *testing.T) {
	members := newMembers(t, 3)
	bootOpenMembers(t, members)
	home, client, observer := members[0], members[1], members[2]
	_, declaring := home.confirmingChannel()
	declareDurable(t, declaring, "classic", nil)
	declareDurable(t, declaring, "quorum", amqp.Table{"x-queue-type": "quorum"})
	connection, channel := client.confirmingChannel()
	for _, name := range []string{"classic", "quorum"} {
		publishConfirmed(t, channel, "", name, false, 3)
		if q := observer.lookAt(name); q.Node != "n0" || q.Depth.Ready != 3 || q.Messages[stats.Publish].Count != 3 {
			t.Errorf("got %+v", q)
		}
	}
	eventually(t, "three synchronised replicas", func() bool { return isSynchronised(observer.lookAt("quorum")) })
	home.expectMetrics("/metrics/per-object", `warren_replica_down{queue="quorum",replica="n2",vhost="/"} 0`, "rabbitmq_queues 2")
	observer.expectMetrics("/metrics", "rabbitmq_queues 0", "rabbitmq_queue_messages 0")
	if s := observer.look(); s.Total.Ready != 6 || s.Total.Connections != 2 || s.Total.Queues != 2 || len(s.Nodes[0].Listeners) != 3 {
		t.Errorf("the total is %+v, and the nodes %+v", s.Total, s.Nodes)
	}

	closed, name := connection.NotifyClose(make(chan *amqp.Error, 1)), fmt.Sprint(connection.LocalAddr(), " -> ", connection.RemoteAddr())
	must(t, observer.stats.CloseConnection(t.Context(), name, "bye %d"+strings.Repeat("!", 300)))
	if reason := <-closed; reason.Code != amqp.ConnectionForced || !strings.HasPrefix(reason.Reason, "CONNECTION_FORCED - bye %d!") {
		t.Errorf("the client was told %v", reason)
	}
	wantError(t, observer.stats.CloseConnection(t.Context(), name, ""), "no such connection")

	must(t, home.Stop())
	if s := observer.look(); s.Nodes[0].Running || s.Queues[0].State != stats.Down || s.Queues[0].Node != "n0" || s.Queues[1].Depth.Ready != 3 || s.Queues[1].Replicas[0].Running {
		t.Errorf("without its first node the cluster has %+v", s.Queues)
	}
	must(t, errors.Join(client.Stop(), observer.Stop()))

	bootOpenMembers(t, members)
	eventually(t, "both queues, with no client to wake them", func() bool {
		s := observer.look()
		return s.Total.Ready == 6 && isSynchronised(s.Queues[1])
	})
	must(t, errors.Join(home.Stop(), client.Stop(), observer.Stop()))
}
