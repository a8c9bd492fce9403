package server

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"io"
	"net/url"
	"os"
	"testing"
	"time"
)

const verifying = tlsSettings + "ssl_options.verify = verify_peer\nmanagement.ssl.verify = verify_peer\n"

func TestVerifyPeerAloneRequiresACertificate(t *testing.T) {
	const optional = "ssl_options.fail_if_no_peer_cert = false\nmanagement.ssl.fail_if_no_peer_cert = false\n"
	for settings, admitted := range map[string]bool{"": false, optional: true} {
		n, authority := newTLSNode(t)
		_, overHTTP := n.start(verifying+settings).get(trusting(authority, nil), "guest", "")
		overAMQP := login(n.dialTLS(trusting(authority, nil)), guest)
		if (overHTTP == nil) != admitted || (overAMQP == nil) != admitted {
			t.Errorf("with %q, HTTP gave %v and AMQP %v", settings, overHTTP, overAMQP)
		}
	}
}

func TestDepthCountsIntermediatesInTheAuthoritiesFile(t *testing.T) {
	for depth, admitted := range map[string]bool{"0": false, "1": true} {
		n, authority := newTLSNode(t)
		intermediate := issue(t, "intermediate", authority)
		n.write("ca.pem", certificatePEM(authority, intermediate))
		n.start(verifying + "ssl_options.depth = " + depth)
		if err := login(n.dialTLS(trusting(authority, issue(t, "alice", intermediate))), guest); (err == nil) != admitted {
			t.Errorf("at depth %s: got %v", depth, err)
		}
	}
}

func TestTLSHandshakeHasItsOwnDeadline(t *testing.T) {
	n, _ := newTLSNode(t)
	n.start(tlsSettings + "ssl_handshake_timeout = 50\nhandshake_timeout = 1h\n")
	if _, err := io.ReadAll(n.dial("amqps", nil)); os.IsTimeout(err) {
		t.Error("a silent client stayed connected")
	}
}

func attribute(value string, id ...int) pkix.RelativeDistinguishedNameSET {
	return pkix.RelativeDistinguishedNameSET{{Type: id, Value: value}}
}

func issueTo(t *testing.T, subject pkix.RDNSequence, issuer *tls.Certificate) *tls.Certificate {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	encoded, err := asn1.Marshal(subject)
	must(t, err)
	template := &x509.Certificate{
		RawSubject: encoded, NotAfter: time.Now().Add(time.Hour), DNSNames: []string{"a.example", "b.example"},
		EmailAddresses: []string{"app@example.com"}, URIs: []*url.URL{{Scheme: "spiffe", Host: "example.com", Path: "/app"}},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, public, issuer.PrivateKey)
	must(t, err)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}
}

func TestExternalTakesTheNameThatRabbitMQMakes(t *testing.T) {
	const alternative = "ssl_cert_login_from = subject_alternative_name\n"
	withDomain := pkix.RDNSequence{
		attribute("com", 0, 9, 2342, 19200300, 100, 1, 25), attribute("example", 0, 9, 2342, 19200300, 100, 1, 25),
		attribute("app", 2, 5, 4, 3), attribute("app@example.com", 1, 2, 840, 113549, 1, 9, 1),
	}
	unusual := pkix.RDNSequence{attribute("Köln", 2, 5, 4, 7), attribute("Main 1", 2, 5, 4, 9), attribute("one", 2, 5, 4, 3), attribute("two", 2, 5, 4, 3)}
	for _, c := range []struct {
		subject        pkix.RDNSequence
		settings, user string
	}{
		{withDomain, "", "EMAILADDRESS=app@example.com,CN=app,DC=example,DC=com"},
		{unusual, "", `CN=two,CN=one,2.5.4.9=Main 1,L=K\C3\B6ln`},
		{unusual, "ssl_cert_login_from = common_name", "one,two"},
		{unusual, alternative + "ssl_cert_login_san_index = 1", "b.example"},
		{unusual, alternative + "ssl_cert_login_san_type = email", "app@example.com"},
		{unusual, alternative + "ssl_cert_login_san_type = uri", "spiffe://example.com/app"},
	} {
		n, authority := newTLSNode(t)
		err := n.tryStart(mutualSettings + "default_user = " + c.user + "\n" + c.settings)
		if err == nil {
			err = login(n.dialTLS(trusting(authority, issueTo(t, c.subject, authority))), external)
		}
		if err != nil {
			t.Errorf("%s: %v", c.user, err)
		}
	}
}
