package platform

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// work has a named client make, use and delete a queue.
func work(t *testing.T, url string) {
	conn, err := amqp.DialConfig(url, amqp.Config{Properties: amqp.Table{"connection_name": "app"}})
	must(t, err)
	ch, err := conn.Channel()
	must(t, err)
	must(t, ch.ExchangeDeclare("x", "topic", false, false, false, false, nil))
	_, err = ch.QueueDeclare("q", true, false, false, false, nil)
	must(t, err)
	must(t, ch.QueueBind("q", "k", "x", false, nil))
	deliveries, err := ch.Consume("q", "tag", true, false, false, false, nil)
	must(t, err)
	must(t, ch.Publish("x", "k", false, false, amqp.Publishing{MessageId: "m", Headers: amqp.Table{"a": "b"}, Body: []byte("hi")}))
	client.Receive(t, deliveries)
	must(t, ch.Cancel("tag", false))
	_, err = ch.QueuePurge("q", false)
	must(t, err)
	must(t, ch.QueueUnbind("q", "k", "x", nil))
	must(t, ch.QueueBind("q", "left", "amq.direct", false, nil))
	_, err = ch.QueueDelete("q", false, false, false)
	must(t, err)
	must(t, ch.ExchangeDelete("x", false, false))
	must(t, conn.Close())
}

func administer(api client.API) {
	api.Put("/api/vhosts/v", client.Object{})
	api.Put("/api/users/u", client.Object{"password": "p", "tags": "monitoring"})
	api.Put("/api/users/u", client.Object{"password": "q", "tags": "monitoring"})
	api.Put("/api/permissions/v/u", client.Object{"configure": "a", "write": "b", "read": "c"})
	api.Put("/api/policies/v/p", client.Object{"pattern": "a", "definition": client.Object{"max-length": 1}})
	api.Put("/api/permissions/v/guest", client.Object{"configure": ".*", "write": ".*", "read": ".*"})
	api.Put("/api/parameters/shovel/v/s", client.Object{"value": client.Object{"src-uri": "amqp:///v", "src-queue": "a", "dest-uri": "amqp:///v", "dest-queue": "b"}})
	client.Eventually(api.T, "the shovel runs", func() bool {
		return slices.ContainsFunc(api.List("/api/shovels"), func(s client.Object) bool { return s["state"] == "running" })
	})
	for _, path := range []string{"parameters/shovel/v/s", "policies/v/p", "permissions/v/u", "users/u", "vhosts/v"} {
		api.Delete("/api/" + path)
	}
}

const byGuest = " user_who_performed_action=guest"

// notices are each a routing key and some of its headers.
var notices = []string{
	"user.authentication.success name=guest auth_mechanism=PLAIN ssl=false",
	"user.authentication.failure name=guest connection_type=network",
	"connection.created user=guest vhost=/ user_provided_name=app protocol={0,9,1}",
	"channel.created number=1 user=guest vhost=/",
	"exchange.created name=x type=topic durable=false vhost=/" + byGuest,
	"queue.created name=q type=rabbit_classic_queue durable=true exclusive=false" + byGuest,
	"binding.created source_name=x destination_kind=queue destination_name=q routing_key=k" + byGuest,
	"consumer.created consumer_tag=tag queue=q ack_required=false prefetch_count=0" + byGuest,
	"publish.x exchange_name=x routing_keys=[k] routed_queues=[q] channel=1 user=guest vhost=/",
	"deliver.q exchange_name=x redelivered=0 channel=1 user=guest",
	"consumer.deleted consumer_tag=tag queue=q",
	"binding.deleted source_name=x routing_key=k" + byGuest,
	"queue.deleted name=q vhost=/" + byGuest,
	"binding.deleted source_name=amq.direct routing_key=left",
	"shovel.worker.status name=s vhost=v status=running",
	"shovel.worker.removed name=s vhost=v",
	"queue.deleted name=b vhost=v",
	"exchange.deleted name=x" + byGuest,
	"channel.closed" + byGuest,
	"connection.closed user_provided_name=app",
	"vhost.created name=v" + byGuest,
	"user.created name=u" + byGuest,
	"user.tags.set name=u tags=[monitoring]",
	"user.password.changed name=u" + byGuest,
	"permission.created user=u vhost=v configure=a write=b read=c" + byGuest,
	"policy.set name=p vhost=v pattern=a definition=map[max-length:1]" + byGuest,
	"policy.cleared name=p" + byGuest,
	"permission.deleted user=u vhost=v" + byGuest,
	"user.deleted name=u" + byGuest,
	"vhost.deleted name=v" + byGuest,
}

func fits(d *amqp.Delivery, notice string) bool {
	words := strings.Fields(notice)
	return d.RoutingKey == words[0] && !slices.ContainsFunc(words[1:], func(pair string) bool {
		name, value, _ := strings.Cut(pair, "=")
		return fmt.Sprint(d.Headers[name]) != value
	})
}

// checkNotices watches through one address what is done through another.
func checkNotices(t *testing.T, watchURL, amqpURL, httpURL string) (seen []amqp.Delivery) {
	watcher, api := client.Dial(t, watchURL), client.API{T: t, URL: httpURL}
	watcher.Declare("watch", nil)
	watcher.Bind("watch", "amq.rabbitmq.event", "#")
	watcher.Bind("watch", "amq.rabbitmq.trace", "#")
	deliveries := watcher.Subscribe("watch", "", nil)
	api.Put(client.Path("vhosts", "/"), client.Object{"tracing": true})
	work(t, amqpURL)
	api.Put(client.Path("vhosts", "/"), client.Object{"tracing": false})
	if _, err := amqp.Dial(strings.Replace(amqpURL, ":guest@", ":wrong@", 1)); err == nil {
		t.Error("a wrong password was taken")
	}
	administer(api)
	missing := slices.Clone(notices)
	defer func() { client.Equal(t, "what has not come", strings.Join(missing, "\n"), "") }()
	for len(missing) > 0 {
		d := client.Receive(t, deliveries)
		seen, missing = append(seen, d), slices.DeleteFunc(missing, func(notice string) bool { return fits(&d, notice) })
		if d.RoutingKey == "publish.x" {
			client.Equal(t, "the trace", fmt.Sprintf("%s %v", d.Body, d.Headers["properties"]), "hi map[headers:map[a:b] message_id:m]")
		}
	}
	return seen
}

func TestEventsAndTracesReachAnotherNodeOnce(t *testing.T) {
	t.Parallel()
	members := node.NewMembers(t, "a", "b")
	for _, m := range members {
		m.Options.Env = append(m.Options.Env, "RABBITMQ_ENABLED_PLUGINS=rabbitmq_event_exchange")
	}
	node.Form(members...)
	client.Eventually(t, "the exchange exists", func() bool {
		return statusOf(members[0].HTTPURL()+client.Path("exchanges", "/", "amq.rabbitmq.event")) == 200
	})
	seen := checkNotices(t, members[0].URL(), members[1].URL(), members[1].HTTPURL())
	deletions := slices.DeleteFunc(seen, func(d amqp.Delivery) bool { return !fits(&d, "queue.deleted name=q") })
	client.Equal(t, "the queue's deletions", len(deletions), 1)
}

func TestTheLogSaysWhoDidIt(t *testing.T) {
	t.Parallel()
	n := node.Start(t, node.Options{})
	work(t, n.URL())
	client.API{T: t, URL: n.HTTPURL()}.Put("/api/users/u", client.Object{"password": "p", "tags": ""})
	n.Stop()
	var lines []string
	for line := range strings.Lines(n.Log()) {
		var entry struct {
			Msg, User, Client string
			Name              string `json:"connection_name"`
		}
		if json.Unmarshal([]byte(line), &entry) == nil && entry.User == "guest" && strings.HasPrefix(entry.Client, "127.0.0.1:") {
			lines = append(lines, entry.Msg+"/"+entry.Name)
		}
	}
	client.Equal(t, "the lines", lines, []string{
		"logged in/app", "purged a queue/app", "deleted a binding/app", "deleted a queue/app", "deleted an exchange/app", "changed through the API/",
	})
}
