package server

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/config"
)

const patience = 30 * time.Second

var guest = &amqp.PlainAuth{Username: "guest", Password: "guest"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// node is a server in a directory of its own, which its configuration knows as $(DIR).
type node struct {
	*Server
	t   *testing.T
	dir string
	// environment has more variables.
	environment []string

	mu  sync.Mutex
	log bytes.Buffer
}

func newNode(t *testing.T) *node { return &node{t: t, dir: t.TempDir()} }

func (n *node) Write(p []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.Write(p)
}

func (n *node) logged(text string) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Count(n.log.String(), text)
}

func (n *node) awaitLog(text string) {
	n.t.Helper()
	eventually(n.t, text, func() bool { return n.logged(text) > 0 })
}

// write replaces a file in one step.
func (n *node) write(name string, content []byte) string {
	n.t.Helper()
	path := filepath.Join(n.dir, name)
	must(n.t, os.WriteFile(path+".new", content, 0o600))
	eventually(n.t, "the rename", func() bool { return os.Rename(path+".new", path) == nil }) // Windows refuses while it is read.
	return path
}

func (n *node) tryStart(settings string) error {
	n.t.Helper()
	const base = "data_dir = $(DIR)/data\nlisteners.tcp = 127.0.0.1:0\nlisteners.http = 127.0.0.1:0\n"
	c, err := config.Load(config.Sources{Path: n.write("warren.conf", []byte(base+settings)), Environment: append(n.environment, "DIR="+n.dir)})
	if err != nil {
		return err
	}
	s, err := Start(n.t.Context(), c, "test", slog.New(slog.NewTextHandler(n, &slog.HandlerOptions{Level: c.LogLevel})))
	if err == nil {
		n.Server = s
		n.t.Cleanup(n.stop)
	}
	return err
}

func (n *node) stop() {
	if n.Server != nil {
		must(n.t, n.Stop())
		n.Server = nil
	}
}

func (n *node) start(settings string) *node {
	n.t.Helper()
	must(n.t, n.tryStart(settings))
	return n
}

func (n *node) address(protocol string) string {
	return n.listeners[slices.IndexFunc(n.listeners, func(l listener) bool { return l.protocol == protocol })].Addr().String()
}

// expect makes a request of the API as guest, and returns the body of an answer that must have the status.
func (n *node) expect(method, path, body string, status int) string {
	n.t.Helper()
	request, err := http.NewRequest(method, "http://guest:guest@"+n.address("http")+"/api/"+path, strings.NewReader(body))
	must(n.t, err)
	response, err := http.DefaultClient.Do(request)
	must(n.t, err)
	answer, err := io.ReadAll(response.Body)
	must(n.t, errors.Join(err, response.Body.Close()))
	if response.StatusCode != status {
		n.t.Errorf("%s %s: got %d %s, want %d", method, path, response.StatusCode, answer, status)
	}
	return string(answer)
}

// dial connects, and sends some first bytes.
func (n *node) dial(protocol string, first []byte) net.Conn {
	n.t.Helper()
	socket, err := net.Dial("tcp", n.address(protocol))
	must(n.t, err)
	n.t.Cleanup(func() { _ = socket.Close() })
	must(n.t, socket.SetDeadline(time.Now().Add(patience)))
	_, err = socket.Write(first)
	must(n.t, err)
	return socket
}

func open(socket net.Conn, as amqp.Authentication) (*amqp.Connection, error) {
	return amqp.Open(socket, amqp.Config{SASL: []amqp.Authentication{as}, Vhost: "/", Locale: "en_US"})
}

func login(socket net.Conn, as amqp.Authentication) error {
	connection, err := open(socket, as)
	if err != nil {
		return err
	}
	return connection.Close()
}

// issue makes a certificate that can sign others. With no issuer it signs itself.
func issue(t *testing.T, name string, issuer *tls.Certificate) *tls.Certificate {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: private}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, public, issuer.PrivateKey)
	must(t, err)
	leaf, err := x509.ParseCertificate(der)
	must(t, err)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private, Leaf: leaf}
}

func certificatePEM(certificates ...*tls.Certificate) (text []byte) {
	for _, c := range certificates {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Leaf.Raw})...)
	}
	return text
}

func pairPEM(t *testing.T, c *tls.Certificate) []byte {
	t.Helper()
	key, err := x509.MarshalPKCS8PrivateKey(c.PrivateKey)
	must(t, err)
	return append(certificatePEM(c), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
}
