package tests

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
	"github.com/warrenmq/warren/tests/internal/raw"
)

func TestConfiguredProtocolLimits(t *testing.T) {
	n, _ := start(t, node.Options{Config: "channel_max = 10\nframe_max = 8192\nheartbeat = 30\nmax_message_size = 1000\n"})
	c := raw.Connect(t, n.URL())
	c.Login(raw.Options{})
	client.Equal(t, "tune", *c.Tune(raw.Options{}), wire.ConnectionTune{ChannelMax: 10, FrameMax: 8192, Heartbeat: 30})

	c = raw.Dial(t, n.URL(), raw.Options{})
	raw.Call[*wire.ConfirmSelectOk](c, &wire.ConfirmSelect{})
	c.Publish(&wire.BasicPublish{}, message.Properties{}, make([]byte, 1000))
	raw.Expect[*wire.BasicAck](c)
	c.Publish(&wire.BasicPublish{}, message.Properties{}, make([]byte, 1001))
	client.Equal(t, "close", c.AwaitClose(), raw.Close{
		Code: 406, Text: "PRECONDITION_FAILED - message size 1001 is larger than configured max size 1000", Cause: wire.IDBasicPublish,
	})
}

func TestConsumerTimeout(t *testing.T) {
	n, c := start(t, node.Options{Config: "consumer_timeout = 200\n"})
	c.Declare("q", nil)
	c.Fill("q", "a")
	slow := raw.Dial(t, n.URL(), raw.Options{})
	slow.Send(&wire.BasicConsume{Queue: "q"})
	const text = "PRECONDITION_FAILED - delivery acknowledgement on channel 1 timed out. Timeout value used: 200 ms."
	if got := slow.AwaitClose(); got.Connection || got.Code != 406 || !strings.HasPrefix(got.Text, text) {
		t.Errorf("got %+v, want channel error %q", got, text)
	}
	client.Equal(t, "redelivered", c.Holds("q", "a")[0].Redelivered, true)
}

func TestConsumerTimeoutOfAQueue(t *testing.T) {
	n, c := start(t, node.Options{})
	client.API{T: t, URL: n.HTTPURL()}.Put(client.Path("policies", "/", "p"),
		client.Object{"pattern": "by policy", "definition": client.Object{"consumer-timeout": 200}})
	for queue, args := range map[string]amqp.Table{"by argument": {"x-consumer-timeout": 200}, "by policy": nil} {
		c.Declare(queue, args)
		c.Fill(queue, "a")
		slow := raw.Dial(t, n.URL(), raw.Options{})
		slow.Send(&wire.BasicConsume{Queue: queue})
		client.Equal(t, "close code", slow.AwaitClose().Code, 406)
		c.Holds(queue, "a")
	}
}

func TestPasswordWithAHashSignIsKeptWhole(t *testing.T) {
	t.Parallel()
	n := node.Start(t, node.Options{Config: "\ufeffdefault_user = admin\r\ndefault_pass = pa#ss\r\n"})
	client.Dial(t, "amqp://admin:pa%23ss@"+n.Address("amqp")+"/").Declare("q", nil)
	_, err := amqp.Dial("amqp://admin:pa@" + n.Address("amqp") + "/")
	client.Equal(t, "code for the password cut at the sign", client.Code(err), 403)
}

func TestAccessAndPoliciesSurvive(t *testing.T) {
	n, _ := start(t, node.Options{})
	api := client.API{T: t, URL: n.HTTPURL()}
	api.Put(client.Path("vhosts", "v"), client.Object{})
	api.Put(client.Path("users", "u"), client.Object{"password": "secret", "tags": ""})
	api.Put(client.Path("permissions", "v", "u"), client.Object{"configure": "^q$", "write": ".*", "read": ".*"})
	api.Put(client.Path("policies", "v", "p"), client.Object{"pattern": "", "definition": client.Object{"max-length": 1}})
	before := api.Get(client.Path("definitions"))
	for _, how := range interruptions {
		how.restart(t, n)
		c := client.Dial(t, "amqp://u:secret@"+n.Address("amqp")+"/v")
		_, err := c.QueueDeclare("q", false, false, false, false, nil)
		c.Must(err)
		c.Fill("q", "a", "b")
		c.Holds("q", "b")
		_, err = c.QueueDelete("q", false, false, false)
		c.Must(err)
		client.Equal(t, "definitions after "+how.name, client.API{T: t, URL: n.HTTPURL()}.Get(client.Path("definitions")), before)
	}
}
