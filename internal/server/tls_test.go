package server

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/config"
)

const (
	tlsSettings = `listeners.ssl.default = 127.0.0.1:0
ssl_options.certfile = $(DIR)/server.pem
ssl_options.cacertfile = $(DIR)/ca.pem
management.ssl.ip = 127.0.0.1
management.ssl.port = 0
management.ssl.certfile = $(DIR)/server.pem
management.ssl.cacertfile = $(DIR)/ca.pem
`
	mutualSettings = tlsSettings + `ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = true
management.ssl.verify = verify_peer
management.ssl.fail_if_no_peer_cert = true
auth_mechanisms.1 = EXTERNAL
default_user = CN=alice
`
)

var external = &amqp.ExternalAuth{}

func newTLSNode(t *testing.T) (n *node, authority *tls.Certificate) {
	n, authority = newNode(t), issue(t, "authority", nil)
	n.write("ca.pem", certificatePEM(authority))
	n.write("server.pem", pairPEM(t, issue(t, "first", authority)))
	return n, authority
}

// trusting presents own, if there is one, whichever authorities the server names.
func trusting(authority, own *tls.Certificate) *tls.Config {
	c := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost"}
	if c.RootCAs.AddCert(authority.Leaf); own != nil {
		c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return own, nil }
	}
	return c
}

func (n *node) dialTLS(c *tls.Config) net.Conn { return tls.Client(n.dial("amqps", nil), c) }

// get makes a request over HTTPS, and returns what its handshake agreed.
func (n *node) get(c *tls.Config, user, padding string) (*tls.ConnectionState, error) {
	request, err := http.NewRequest(http.MethodGet, "https://"+n.address("https")+"/api/whoami", nil)
	must(n.t, err)
	request.SetBasicAuth(user, "guest")
	request.Header.Set("Padding", padding)
	response, err := (&http.Transport{TLSClientConfig: c, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if err = response.Body.Close(); response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("status %s", response.Status)
	}
	return response.TLS, err
}

func (n *node) httpsName(authority *tls.Certificate) string {
	n.t.Helper()
	state, err := n.get(trusting(authority, nil), "guest", "")
	must(n.t, err)
	return state.PeerCertificates[0].Subject.CommonName
}

func TestHTTPHeaderLimit(t *testing.T) {
	n, authority := newTLSNode(t)
	_, err := n.start(tlsSettings).get(trusting(authority, nil), "guest", strings.Repeat("x", httpHeaderBytes+16<<10))
	wantError(t, err, "431")
}

func TestVersionsAndCiphers(t *testing.T) {
	n, authority := newTLSNode(t)
	n.start(tlsSettings + "management.ssl.versions.1 = tlsv1.3\nssl_options.ciphers.1 = ECDHE-ECDSA-AES256-GCM-SHA384\n")
	socket := tls.Client(n.dial("amqps", nil), trusting(authority, nil))
	must(t, login(socket, guest))
	if suite := socket.ConnectionState().CipherSuite; suite != tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384 {
		t.Errorf("agreed on %s", tls.CipherSuiteName(suite))
	}
	old := trusting(authority, nil)
	old.MaxVersion = tls.VersionTLS12
	_, err := n.get(old, "guest", "")
	wantError(t, err, "protocol version")
}

func TestMutualTLS(t *testing.T) {
	n, authority := newTLSNode(t)
	n.start(mutualSettings + "ssl_options.depth = 0\nmanagement.ssl.depth = 0\n")
	intermediate := issue(t, "intermediate", authority)
	deep := issue(t, "alice", intermediate)
	deep.Certificate = append(deep.Certificate, intermediate.Leaf.Raw)
	for name, own := range map[string]*tls.Certificate{
		"good": issue(t, "alice", authority), "absent": nil, "foreign": issue(t, "alice", issue(t, "authority", nil)), "too deep": deep,
	} {
		_, overHTTP := n.get(trusting(authority, own), "CN=alice", "")
		overAMQP := login(n.dialTLS(trusting(authority, own)), external)
		if want := name == "good"; (overHTTP == nil) != want || (overAMQP == nil) != want {
			t.Errorf("the certificate is %s: HTTP gave %v, and AMQP %v", name, overHTTP, overAMQP)
		}
	}
}

func TestIntermediatesComeFromTheAuthoritiesFile(t *testing.T) {
	n, authority := newTLSNode(t)
	intermediate := issue(t, "intermediate", authority)
	n.write("ca.pem", certificatePEM(authority, intermediate))
	n.write("server.pem", pairPEM(t, issue(t, "server", intermediate)))
	must(t, login(n.start(tlsSettings).dialTLS(trusting(authority, nil)), guest))
}

func TestProxyHeaderComesBeforeTLS(t *testing.T) {
	n, authority := newTLSNode(t)
	n.start(tlsSettings + alicesSeed + "proxy_protocol = true\ntrusted_proxies = 127.0.0.0/8\n")
	must(t, login(tls.Client(n.dial("amqps", proxyHeader(t, 2, "127.0.0.7:4242")), trusting(authority, nil)), alice))
}

func TestBrokenCertificateKeepsThePreviousOne(t *testing.T) {
	t.Parallel()
	n, authority := newTLSNode(t)
	n.start(tlsSettings)
	second := pairPEM(t, issue(t, "second", authority))
	n.write("server.pem", second[:len(second)-40])
	eventually(t, "both listeners to notice", func() bool { return n.logged("keeping the previous TLS certificates") == 2 })
	if name := n.httpsName(authority); name != "first" {
		t.Errorf("serving %q", name)
	}
	n.write("server.pem", second)
	eventually(t, "the new certificate", func() bool { return n.httpsName(authority) == "second" })
}

func TestAuthoritiesAreReloaded(t *testing.T) {
	t.Parallel()
	n, authority := newTLSNode(t)
	n.start(mutualSettings)
	next := issue(t, "next", nil)
	before, after := trusting(authority, issue(t, "alice", authority)), trusting(authority, issue(t, "alice", next))
	before.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	established, err := open(n.dialTLS(before), external)
	must(t, err)
	n.write("ca.pem", certificatePEM(next))
	eventually(t, "the new authority", func() bool { return login(n.dialTLS(after), external) == nil })
	if login(n.dialTLS(before), external) == nil {
		t.Error("the old authority is still trusted")
	}
	must(t, established.Close())
}

func TestBadTLSFilesAreNamed(t *testing.T) {
	n, authority := newTLSNode(t)
	good, two := n.write("good.pem", pairPEM(t, authority)), certificatePEM(authority, authority)
	for want, settings := range map[string]config.TLS{
		"absent.pem":     {CertFile: good, KeyFile: good + ".absent.pem"},
		"does not match": {CertFile: good, KeyFile: n.write("other.pem", pairPEM(t, issue(t, "other", nil)))},
		"is encrypted":   {CertFile: good, KeyFile: n.write("locked.pem", []byte("-----BEGIN ENCRYPTED PRIVATE KEY-----"))},
		"cut.pem":        {CertFile: good, KeyFile: good, CAFile: n.write("cut.pem", two[:len(two)-40])},
	} {
		_, err := loadCertificates(settings, slog.New(slog.DiscardHandler))
		wantError(t, err, want)
	}
}
