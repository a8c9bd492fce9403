package conformance

import (
	"fmt"
	"regexp"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/raw"
)

func TestVhostQueueLimit(t *testing.T) {
	v := beginTenant(t)
	v.api.Put(v.path("vhost-limits", "max-queues"), object{"value": 1})
	expectFields(t, v.api.List(v.path("vhost-limits"))[0], object{"vhost": v.vhost, "value": object{"max-queues": 1.0}})
	v.Declare("first", nil)
	v.Declare("first", nil)
	v.refuses(406, "cannot declare queue 'second': queue limit in vhost '"+v.vhost+"' (1) is reached", &wire.QueueDeclare{Queue: "second"})
	v.api.Delete(v.path("vhost-limits", "max-queues"))
	v.Declare("second", nil)
}

// awaitAdmitted waits until a connection is accepted.
func awaitAdmitted(t *testing.T, address string) {
	t.Helper()
	client.Eventually(t, "a connection to be admitted", func() bool {
		conn, err := amqp.Dial(address)
		return err == nil && conn.Close() == nil
	})
}

func TestVhostConnectionLimit(t *testing.T) {
	v := beginTenant(t)
	v.api.Put(v.path("vhost-limits", "max-connections"), object{"value": 1})
	expectOpenRefused(t, v.url(), fmt.Sprintf("access to vhost '%s' refused for user '%s': connection limit (1) is reached", v.vhost, nextURI(t).Username))
	v.Must(v.Conn.Close())
	awaitAdmitted(t, v.url())
}

func TestUserConnectionLimit(t *testing.T) {
	v := beginTenant(t)
	user := v.user("")
	v.permit(user, "", "", "")
	first := client.Dial(t, v.urlAs(user))
	v.api.Put(client.Path("user-limits", user, "max-connections"), object{"value": 1})
	expectFields(t, v.api.List(client.Path("user-limits", user))[0], object{"user": user, "value": object{"max-connections": 1.0}})
	expectOpenRefused(t, v.urlAs(user), "connection refused for user '"+user+"': user connection limit (1) is reached")
	v.Must(first.Conn.Close())
	awaitAdmitted(t, v.urlAs(user))
}

func TestUserChannelLimit(t *testing.T) {
	v := beginTenant(t)
	user := v.user("")
	v.permit(user, "", "", "")
	c := raw.Dial(t, v.urlAs(user), raw.Options{})
	v.api.Put(client.Path("user-limits", user, "max-channels"), object{"value": 1})
	c.SendOn(2, &wire.ChannelOpen{})
	got := c.AwaitClose()
	got.Text = regexp.MustCompile(`'.*@.*'`).ReplaceAllString(got.Text, "'"+user+"'") // RabbitMQ names its node by mistake.
	client.Equal(t, "close", got, exception(530, 0, "number of channels opened for user '"+user+"' has reached the maximum allowed user limit of (1)"))
}
