package protocols

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"path/filepath"
	"testing"

	amqp "github.com/Azure/go-amqp"

	"github.com/warrenmq/warren/internal/streamclient"
	"github.com/warrenmq/warren/tests/internal/certificate"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestTLSAndLoginByCertificate(t *testing.T) {
	t.Parallel()
	stem, authority := filepath.Join(t.TempDir(), "tls"), certificate.Issue(t, "authority", nil)
	certificate.WritePEM(t, stem+"-ca", authority)
	certificate.WritePEM(t, stem, certificate.Issue(t, "server", &authority))
	n := node.Start(t, node.Options{Config: fmt.Sprintf(`listeners.ssl.1 = 127.0.0.1:0
		stream.listeners.ssl.1 = 127.0.0.1:0
		ssl_options.cacertfile = %[1]s-ca.pem
		ssl_options.certfile = %[1]s.pem
		ssl_options.keyfile = %[1]s.key
		ssl_options.verify = verify_peer
		auth_mechanisms.1 = PLAIN
		auth_mechanisms.2 = EXTERNAL
		ssl_cert_login_from = common_name`, stem)})
	as := func(user string) *tls.Config {
		config := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{certificate.Issue(t, user, &authority)}}
		config.RootCAs.AddCert(authority.Leaf)
		return config
	}
	for user, isKnown := range map[string]bool{"guest": true, "unknown": false} {
		conn, err := amqp.Dial(t.Context(), "amqps://"+n.Address("amqps"), &amqp.ConnOptions{TLSConfig: as(user), SASLType: amqp.SASLTypeExternal("")})
		if client.Equal(t, user+" may log in", err == nil, isKnown); err == nil {
			_ = conn.Close()
		}
	}
	for password, isRight := range map[string]bool{"guest": true, "wrong": false} {
		socket, err := tls.Dial("tcp", n.Address("stream/ssl"), as("guest"))
		if err != nil {
			t.Fatal(err)
		}
		_, err = streamclient.Open(socket, "guest", password, streamclient.Events{})
		client.Equal(t, password+" is the password", err == nil, isRight)
		_ = socket.Close()
	}
}

func TestPermissionsAndLimitsHold(t *testing.T) {
	t.Parallel()
	b := targetOf(t, node.Start(t, withStreams))
	stream := b.declare("stream", nil)
	b.api().Put(client.Path("permissions", "/", "guest"), client.Object{"configure": "^$", "write": "^$", "read": "^$"})
	_, err := b.session(nil).NewReceiver(b.ctx, "/queues/"+stream, nil)
	b.refused(err, amqp.ErrCondUnauthorizedAccess)
	_, err = b.session(nil).NewSender(b.ctx, "/queues/"+stream, nil)
	b.refused(err, amqp.ErrCondUnauthorizedAccess)
	raw := b.rawStream()
	b.refused(raw.Declare(stream, ""), "code 16")
	b.refused(raw.Subscribe(stream, 0, 1), "code 16")

	b.api().Put(client.Path("vhost-limits", "/", "max-connections"), client.Object{"value": 1})
	_, err = streamclient.Dial(b.stream, "guest", "guest", streamclient.Events{})
	b.refused(err, "code 12")
	conn, err := amqp.Dial(b.ctx, b.url(), nil)
	if err == nil {
		_, err = conn.NewSession(b.ctx, nil)
	}
	b.refused(err, "limit")
}

func TestAnAlarmStopsPublishersAndNotConsumers(t *testing.T) {
	t.Parallel()
	n := node.Start(t, withStreams)
	b := targetOf(t, n)
	queue, stream := b.declare("classic", nil), b.declare("stream", nil)
	b.old().Fill(queue, "before")
	b.produceRaw(stream, data("before"))
	n.Options.Config = "disk_free_limit.absolute = 1000000GB\n"
	n.Restart()

	b = targetOf(t, n)
	s, raw := b.session(nil), b.rawStream()
	sending, giveUp := context.WithCancel(b.ctx)
	defer giveUp()
	sender := ok(s.NewSender(b.ctx, "/queues/"+queue, nil))(b)
	go func() { _ = sender.Send(sending, texts("during")[0], nil) }()
	b.must(raw.Declare(stream, ""))
	raw.Publish(1, data("during"))
	raw.Flush()
	client.Await(b, "both to be blocked", func() (blocked int, done bool) {
		for _, c := range b.api().List("/api/connections") {
			if c["state"] == "blocked" {
				blocked++
			}
		}
		return blocked, blocked == 2
	})
	r := b.receiver(s, queue, nil)
	b.must(r.AcceptMessage(b.ctx, b.expect(r, "before")[0]))
	b.readRaw(stream, 1)
	client.Await(b, "the queue to be empty", func() (any, bool) {
		depth := b.api().Get(client.Path("queues", "/", queue))["messages"]
		return depth, depth == 0.0
	})
	client.Equal(b, "the stream's messages", b.api().Get(client.Path("queues", "/", stream))["messages"], any(1.0))
}
