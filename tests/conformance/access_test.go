package conformance

import (
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"hash"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/raw"
)

func TestVhostsAreSeparate(t *testing.T) {
	one := beginTenant(t)
	other := newTenant(t, object{"default_queue_type": quorum})
	one.Declare("q", nil)
	other.Declare("q", nil)
	other.Declare("q", amqp.Table{"x-queue-type": quorum})
	one.Fill("q", "a")
	other.Holds("q")
	one.Holds("q", "a")
}

func TestVhostNeedsAPermission(t *testing.T) {
	v := beginTenant(t)
	user := v.user("administrator")
	expectOpenRefused(t, v.urlAs(user), fmt.Sprintf("access to vhost '%s' refused for user '%s'", v.vhost, user))
}

func TestResourcePermissions(t *testing.T) {
	v := beginTenant(t)
	user := v.user("")
	v.permit(user, "^c", "^c?w", "^c?w?r")
	for _, name := range []string{"cwr", "none", "w", "r"} {
		v.Declare(name, nil)
		v.Must(v.ExchangeDeclare(name, "fanout", true, false, false, false, nil))
	}
	q, x := v.theQueue, v.theExchange
	for _, test := range []struct {
		access, resource string
		method           wire.Method
	}{
		{"configure", q("new"), &wire.QueueDeclare{Queue: "new"}},
		{"configure", q("w"), &wire.QueueDelete{Queue: "w"}},
		{"configure", x("new"), &wire.ExchangeDeclare{Exchange: "new", Type: "direct"}},
		{"configure", x("r"), &wire.ExchangeDelete{Exchange: "r"}},
		{"write", x("r"), &wire.BasicPublish{Exchange: "r"}},
		{"write", x("amq.default"), &wire.BasicPublish{RoutingKey: "w"}},
		{"write", q("r"), &wire.QueueBind{Queue: "r", Exchange: "r"}},
		{"write", q("r"), &wire.QueueUnbind{Queue: "r", Exchange: "r"}},
		{"write", x("r"), &wire.ExchangeBind{Destination: "r", Source: "cwr"}},
		{"read", x("w"), &wire.QueueBind{Queue: "w", Exchange: "w"}},
		{"read", x("w"), &wire.ExchangeBind{Destination: "cwr", Source: "w"}},
		{"read", q("w"), &wire.BasicGet{Queue: "w"}},
		{"read", q("w"), &wire.BasicConsume{Queue: "w"}},
		{"read", q("w"), &wire.QueuePurge{Queue: "w"}},
		{"write", x("r"), &wire.QueueDeclare{Queue: "cwr2", Arguments: field("x-dead-letter-exchange", message.String("r"))}},
		{"read", q("c"), &wire.QueueDeclare{Queue: "c", Arguments: field("x-dead-letter-exchange", message.String("w"))}},
		{"write", x("r"), &wire.ExchangeDeclare{Exchange: "cwr2", Type: "direct", Arguments: field("alternate-exchange", message.String("r"))}},
	} {
		refusesAt(t, v.urlAs(user), 403, fmt.Sprintf("%s access to %s refused for user '%s'", test.access, test.resource, user), test.method)
	}

	allowed := client.Dial(t, v.urlAs(user))
	allowed.Inspect("none")
	allowed.Must(allowed.ExchangeDeclarePassive("none", "fanout", true, false, false, false, nil))
	allowed.Declare("cwr.new", nil)
	allowed.Bind("cwr.new", "cwr", "")
	allowed.Send("cwr", "", client.Text("a"))
	allowed.Holds("cwr.new", "a")
}

func TestEmptyPatternPermitsNothing(t *testing.T) {
	v := beginTenant(t)
	user := v.user("")
	v.permit(user, "", "", "")
	refusesAt(t, v.urlAs(user), 403, "configure access to "+v.theQueue("q")+" refused for user '"+user+"'", &wire.QueueDeclare{Queue: "q"})
}

func TestTopicPermissions(t *testing.T) {
	v := beginTenant(t)
	user, queue := v.user(""), v.queue(nil)
	v.permit(user, ".*", ".*", ".*")
	v.api.Expect(201, "PUT", v.path("topic-permissions", user), object{"exchange": "amq.topic", "write": "^{username}\\.", "read": "^{vhost}|^t"})
	refused := func(access string) string {
		return fmt.Sprintf("%s access to topic 'other' in %s refused for user '%s'", access, v.theExchange("amq.topic"), user)
	}
	refusesAt(t, v.urlAs(user), 403, refused("write"), &wire.BasicPublish{Exchange: "amq.topic", RoutingKey: "other"})
	refusesAt(t, v.urlAs(user), 403, refused("read"), &wire.QueueBind{Queue: queue, Exchange: "amq.topic", RoutingKey: "other"})
	refusesAt(t, v.urlAs(user), 403, refused("read"), &wire.QueueBind{Queue: "missing", Exchange: "amq.topic", RoutingKey: "other"})
	refusesAt(t, v.urlAs(user), 403, refused("read"), &wire.QueueUnbind{Queue: "missing", Exchange: "amq.topic", RoutingKey: "other"})

	allowed := client.Dial(t, v.urlAs(user))
	allowed.Bind(queue, "amq.topic", user+".#")
	allowed.Send("amq.topic", user+".a", client.Text("a"))
	allowed.Send(v.exchange("topic", nil), "other", client.Text("another exchange is free"))
	v.Holds(queue, "a")
}

func TestRevokedPermissionReachesALiveConnection(t *testing.T) {
	v := beginTenant(t)
	user := v.user("")
	v.permit(user, ".*", ".*", ".*")
	live := client.Dial(t, v.urlAs(user))
	live.Declare("q", nil)
	v.permit(user, "", "", "")
	_, _, err := live.Sibling().Get("q", true)
	client.Equal(t, "code", client.Code(err), 403)
}

func TestDeletingAUserOrVhostClosesItsConnections(t *testing.T) {
	v := beginTenant(t)
	user := v.user("")
	v.permit(user, ".*", ".*", ".*")
	v.Declare("q", nil)
	for _, test := range []struct{ address, path string }{{v.urlAs(user), client.Path("users", user)}, {v.url(), v.path("vhosts")}} {
		c := raw.Dial(t, test.address, raw.Options{})
		v.api.Delete(test.path)
		if got := c.AwaitClose(); !got.Connection || got.Code != wire.ConnectionForced {
			t.Errorf("after deleting %s got %+v, want connection error 320", test.path, got)
		}
	}
	v.api.Put(v.path("vhosts"), object{})
	v.permit(nextURI(t).Username, ".*", ".*", ".*")
	client.Equal(t, "the old queue is in the new vhost", v.another().Exists("q"), false)
}

func TestImpersonatorMaySetAnyUserID(t *testing.T) {
	v := beginTenant(t)
	user, queue := v.user("impersonator"), v.queue(nil)
	v.permit(user, "", ".*", "")
	client.Dial(t, v.urlAs(user)).Send("", queue, amqp.Publishing{UserId: "other"})
	client.Equal(t, "user id", v.Take(queue).UserId, "other")
}

func saltedHash(h hash.Hash) string {
	const salt = "\x01\x02\xfe\xff"
	h.Write([]byte(salt + password))
	return base64.StdEncoding.EncodeToString(h.Sum([]byte(salt)))
}

func TestPasswordHashes(t *testing.T) {
	v := beginTenant(t)
	for algorithm, h := range map[string]hash.Hash{"sha256": sha256.New(), "sha512": sha512.New(), "md5": md5.New()} {
		user := v.userName()
		v.api.Put(client.Path("users", user),
			object{"password_hash": saltedHash(h), "hashing_algorithm": "rabbit_password_hashing_" + algorithm, "tags": ""})
		v.permit(user, "", "", "")
		roundTrip(raw.Dial(t, v.urlAs(user), raw.Options{}))
	}
}

func TestRefusedPasswords(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		user    object
		attempt string
	}{
		"wrong password": {object{"password": "changed", "tags": ""}, password},
		"no password":    {object{"password_hash": "", "tags": ""}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			v := beginTenant(t)
			user := v.user("")
			v.permit(user, "", "", "")
			v.api.Put(client.Path("users", user), test.user)
			expectLoginRefused(t, v.url(), raw.Options{Response: "\x00" + user + "\x00" + test.attempt})
		})
	}
}
