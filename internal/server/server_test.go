package server

import (
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/pires/go-proxyproto"
	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	alicesDefinitions = `{"vhosts": [{"name": "/"}], "users": [{"name": "alice", "password": "secret", "tags": ""}],
		"permissions": [{"user": "alice", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}]}`
	alicesSeed = "default_user = alice\ndefault_pass = secret\n"
)

var alice = &amqp.PlainAuth{Username: "alice", Password: "secret"}

func TestListenersAreAnnouncedAtAnyLogLevel(t *testing.T) {
	n := newNode(t).start("log.console.level = none")
	for _, line := range []string{"protocol=amqp address=" + n.address("amqp"), "protocol=http address=" + n.address("http"), "msg=ready"} {
		if n.logged(line) != 1 {
			t.Errorf("%q was logged %d times", line, n.logged(line))
		}
	}
}

func TestBusyPortLeavesTheDirectoryAlone(t *testing.T) {
	busy, n := newNode(t).start("").address("http"), newNode(t)
	wantError(t, n.tryStart("listeners.http = "+busy), "cannot listen for http on "+busy)
	if _, err := os.Stat(filepath.Join(n.dir, "data")); !os.IsNotExist(err) {
		t.Errorf("got %v, want no data directory", err)
	}
}

func TestLockedDirectory(t *testing.T) {
	wantError(t, newNode(t).start("").tryStart(""), "locked by another process")
}

func TestDefinitionsReplaceTheDefaultUser(t *testing.T) {
	n := newNode(t)
	n.write("d.json", []byte(`{"queues": [{"name": "q", "vhost": "absent", "durable": true}]}`))
	wantError(t, n.tryStart("load_definitions = $(DIR)/d.json"), "absent")
	n.write("d.json", []byte(alicesDefinitions))
	n.start("load_definitions = $(DIR)/d.json")
	must(t, login(n.dial("amqp", nil), alice))
	wantError(t, login(n.dial("amqp", nil), guest), "403")
}

func proxyHeader(t *testing.T, version byte, client string) []byte {
	t.Helper()
	from := net.TCPAddrFromAddrPort(netip.MustParseAddrPort(client))
	header, err := proxyproto.HeaderProxyFromAddrs(version, from, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 5672}).Format()
	must(t, err)
	return header
}

func TestProxyProtocol(t *testing.T) {
	const trusting = "proxy_protocol = true\ntrusted_proxies.1 = 127.0.0.1\n"
	for _, version := range []byte{1, 2} {
		header := proxyHeader(t, version, "127.0.0.7:4242")

		n := newNode(t).start(trusting + alicesSeed)
		must(t, login(n.dial("amqp", header), alice))
		if login(n.dial("amqp", nil), alice) == nil {
			t.Error("a proxy got in without a header")
		}

		n = newNode(t).start(trusting)
		wantError(t, login(n.dial("amqp", header), guest), "403")
		n.awaitLog("127.0.0.7:4242")

		n = newNode(t).start("proxy_protocol = true\ntrusted_proxies.1 = 127.0.0.2\n" + alicesSeed)
		must(t, login(n.dial("amqp", nil), alice))
		if login(n.dial("amqp", header), alice) == nil {
			t.Errorf("a version %d header was taken from an unlisted address", version)
		}
	}
}

func TestHandshakeDeadline(t *testing.T) {
	n, _ := newTLSNode(t)
	n.start(tlsSettings + "handshake_timeout = 50\n")
	for _, socket := range []net.Conn{n.dial("amqp", nil), n.dial("amqp", []byte("AMQP\x00\x00\x09\x01")), n.dial("amqps", nil)} {
		if _, err := io.ReadAll(socket); os.IsTimeout(err) {
			t.Error("a silent client stayed connected")
		}
	}
}

func TestConnectionLimit(t *testing.T) {
	n := newNode(t).start("connection_max = 1")
	first, err := open(n.dial("amqp", nil), guest)
	must(t, err)
	if login(n.dial("amqp", nil), guest) == nil {
		t.Error("a second connection was accepted")
	}
	n.awaitLog("connection limit (1) is reached")
	must(t, first.Close())
	eventually(t, "room", func() bool { return login(n.dial("amqp", nil), guest) == nil })
}
