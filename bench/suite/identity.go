package suite

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"time"
)

// identity is the files of a self-signed certificate for loopback.
type identity struct{ certificate, key string }

func newIdentity(dir string) (*identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "warren-bench"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(0, 0, 7),
	}
	certificate, signErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	secret, keyErr := x509.MarshalPKCS8PrivateKey(key)
	dir, dirErr := filepath.Abs(dir)
	if err := errors.Join(signErr, keyErr, dirErr); err != nil {
		return nil, err
	}
	id := &identity{filepath.Join(dir, "certificate.pem"), filepath.Join(dir, "key.pem")}
	return id, errors.Join(
		os.WriteFile(id.certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600),
		os.WriteFile(id.key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}), 0o600),
	)
}

// config returns the lines that make Warren or RabbitMQ listen for TLS.
func (id *identity) config(address string) string {
	return fmt.Sprintf("listeners.ssl.1 = %s\nssl_options.cacertfile = %s\nssl_options.certfile = %[2]s\nssl_options.keyfile = %s\nssl_options.verify = verify_none\n",
		address, id.certificate, id.key)
}

func (id *identity) url(address string) string {
	return "amqps://" + address + "?cacertfile=" + url.QueryEscape(id.certificate)
}
