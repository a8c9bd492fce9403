package tests

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"path/filepath"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/certificate"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// tlsNode is a broker with an amqps listener, and the authority it trusts.
type tlsNode struct {
	*node.Node
	authority  tls.Certificate
	serverStem string
}

func startTLS(t *testing.T, moreConfig string) tlsNode {
	t.Helper()
	t.Parallel()
	dir := t.TempDir()
	n := tlsNode{authority: certificate.Issue(t, "authority", nil), serverStem: filepath.Join(dir, "server")}
	certificate.WritePEM(t, filepath.Join(dir, "authority"), n.authority)
	certificate.WritePEM(t, n.serverStem, certificate.Issue(t, "first", &n.authority))
	n.Node = node.Start(t, node.Options{Config: fmt.Sprintf(
		"listeners.ssl.default = 127.0.0.1:0\nssl_options.cacertfile = %s\nssl_options.certfile = %s.pem\nssl_options.keyfile = %[2]s.key\n%s",
		filepath.Join(dir, "authority.pem"), n.serverStem, moreConfig)})
	return n
}

// serverName logs in, and returns the common name of the broker's certificate.
func (n tlsNode) serverName(login amqp.Authentication, certificates ...tls.Certificate) (string, error) {
	roots := x509.NewCertPool()
	roots.AddCert(n.authority.Leaf)
	conn, err := amqp.DialConfig("amqps://"+n.Address("amqps")+"/", amqp.Config{
		SASL: []amqp.Authentication{login}, TLSClientConfig: &tls.Config{RootCAs: roots, Certificates: certificates},
	})
	if err != nil {
		return "", err
	}
	name := conn.ConnectionState().PeerCertificates[0].Subject.CommonName
	return name, conn.Close()
}

var guest = &amqp.PlainAuth{Username: "guest", Password: "guest"}

func TestCertificateIsReloadedLive(t *testing.T) {
	n := startTLS(t, "")
	name, err := n.serverName(guest)
	must(t, err)
	client.Equal(t, "certificate", name, "first")
	certificate.WritePEM(t, n.serverStem, certificate.Issue(t, "second", &n.authority))
	client.Eventually(t, "the new certificate", func() bool {
		name, err := n.serverName(guest)
		must(t, err)
		return name == "second"
	})
}

func TestMutualTLSWithExternalLogin(t *testing.T) {
	n := startTLS(t, "ssl_options.verify = verify_peer\nssl_options.fail_if_no_peer_cert = true\n"+
		"auth_mechanisms.1 = PLAIN\nauth_mechanisms.2 = EXTERNAL\nssl_cert_login_from = common_name\n")
	external := &amqp.ExternalAuth{}
	_, err := n.serverName(external, certificate.Issue(t, "guest", &n.authority))
	must(t, err)

	_, err = n.serverName(external, certificate.Issue(t, "no such user", &n.authority))
	client.Equal(t, "code for an unknown user", client.Code(err), 403)
	impostor := certificate.Issue(t, "authority", nil)
	if _, err = n.serverName(external, certificate.Issue(t, "guest", &impostor)); err == nil {
		t.Error("a certificate from another authority was accepted")
	}
	if _, err = n.serverName(guest); err == nil {
		t.Error("a client with no certificate was accepted")
	}
	if _, err = amqp.DialConfig(n.URL(), amqp.Config{SASL: []amqp.Authentication{external}}); err == nil {
		t.Error("EXTERNAL was accepted without TLS")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
