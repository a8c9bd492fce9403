package logins

import (
	"net/url"
	"os"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestMain(m *testing.M) { os.Exit(node.Main(m)) }

// as returns a broker's address with another login.
func as(address, user, password string) string {
	u, _ := url.Parse(address) // The tests' brokers give good ones.
	u.User = url.UserPassword(user, password)
	return u.String()
}

func logsIn(address, user, password string) bool {
	conn, err := amqp.Dial(as(address, user, password))
	return err == nil && conn.Close() == nil
}

// allowed reports whether a new channel survives some work.
func allowed(c *client.Client, work func(*amqp.Channel) error) bool {
	channel, err := c.Conn.Channel()
	c.Must(err)
	return work(channel) == nil && channel.Qos(1, 0, false) == nil && channel.Close() == nil
}

func declaring(queue string) func(*amqp.Channel) error {
	return func(channel *amqp.Channel) error {
		_, err := channel.QueueDeclare(queue, true, false, false, false, nil)
		return err
	}
}

func publishing(exchange, key string) func(*amqp.Channel) error {
	return func(channel *amqp.Channel) error {
		return channel.Publish(exchange, key, false, false, amqp.Publishing{})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
