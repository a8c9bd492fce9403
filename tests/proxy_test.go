package tests

import (
	"net"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
	"github.com/warrenmq/warren/tests/internal/raw"
)

// loginThroughProxy sends a PROXY header before it logs in.
func loginThroughProxy(t *testing.T, n *node.Node, credentials string) error {
	t.Helper()
	proxy := raw.Connect(t, n.URL())
	proxy.Write([]byte("PROXY TCP4 127.0.0.1 127.0.0.1 40000 5672\r\n"))
	conn, err := amqp.DialConfig("amqp://"+credentials+"@"+n.Address("amqp")+"/", amqp.Config{
		Dial: func(_, _ string) (net.Conn, error) { return proxy.Socket, nil },
	})
	if err != nil {
		return err
	}
	return conn.Close()
}

func TestProxyProtocol(t *testing.T) {
	n, _ := start(t, node.Options{})
	api := client.API{T: t, URL: n.HTTPURL()}
	api.Put(client.Path("users", "u"), client.Object{"password": "secret", "tags": ""})
	api.Put(client.Path("permissions", "/", "u"), client.Object{"configure": "", "write": "", "read": ""})

	n.Options.Config = "proxy_protocol = true\ntrusted_proxies.1 = 127.0.0.1/32\n"
	n.Restart()
	must(t, loginThroughProxy(t, n, "u:secret"))
	client.Equal(t, "code for guest through a proxy", client.Code(loginThroughProxy(t, n, "guest:guest")), 403)

	n.Options.Config = "proxy_protocol = true\ntrusted_proxies.1 = 127.0.0.2/32\n"
	n.Restart()
	if loginThroughProxy(t, n, "u:secret") == nil {
		t.Error("a PROXY header from an address that is not listed was accepted")
	}
}
