package mesh

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"math/big"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/textfile"
)

const (
	// minCookieBytes is the length of the cookies that Erlang generates.
	minCookieBytes     = 20
	maxCookieFileBytes = 4 << 10
)

// ErrWrongCookie reports that two nodes share no cookie.
var ErrWrongCookie = errors.New("wrong cookie: the two nodes' cookie files differ")

// Cookie is the cluster's shared secret, as the keys that TLS proves it with.
type Cookie struct {
	own      tls.Certificate
	accepted []ed25519.PublicKey
}

// LoadCookie reads a cookie file, and generates one if there is none. A node
// proves the first cookie in it, and accepts a second too while it is rotated.
func LoadCookie(path string) (*Cookie, error) {
	cookie, err := readCookie(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = generateCookie(path); err == nil {
			cookie, err = readCookie(path)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cookie file %s: %w", path, err)
	}
	return cookie, nil
}

// generateCookie links a finished file into place, as several nodes may start at once with one path.
func generateCookie(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".cookie-")
	if err != nil {
		return err
	}
	var secret [32]byte
	_, _ = rand.Read(secret[:]) // It never fails.
	_, err = file.WriteString(hex.EncodeToString(secret[:]) + "\n")
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		if err = os.Link(file.Name(), path); errors.Is(err, fs.ErrExist) {
			err = nil
		}
	}
	return errors.Join(err, os.Remove(file.Name()))
}

func readCookie(path string) (*Cookie, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case runtime.GOOS != "windows" && info.Mode().Perm()&0o007 != 0:
		return nil, errors.New("other users can read or change it: chmod 600 it")
	case info.Size() > maxCookieFileBytes:
		return nil, fmt.Errorf("it is larger than %d bytes", maxCookieFileBytes)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return ParseCookie(string(text))
}

// ParseCookie takes one or two cookies, each on a line.
func ParseCookie(text string) (*Cookie, error) {
	text = string(textfile.Decode([]byte(text)))
	if strings.ContainsRune(text, 0) {
		return nil, textfile.ErrEncoding
	}
	cookie := new(Cookie)
	for line := range strings.Lines(strings.ReplaceAll(text, "\r", "\n")) {
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		if len(line) < minCookieBytes {
			return nil, fmt.Errorf("a cookie has at least %d characters, and this one has %d", minCookieBytes, len(line))
		}
		if err := cookie.add(line); err != nil {
			return nil, err
		}
	}
	if count := len(cookie.accepted); count < 1 || count > 2 {
		return nil, fmt.Errorf("it has %d cookies, and should have one, or two during a rotation", count)
	}
	return cookie, nil
}

func (c *Cookie) add(secret string) error {
	seed, err := hkdf.Key(sha256.New, []byte(secret), nil, "warren cluster key 1", ed25519.SeedSize)
	if err != nil {
		return err
	}
	key := ed25519.NewKeyFromSeed(seed)
	c.accepted = append(c.accepted, key.Public().(ed25519.PublicKey))
	if len(c.accepted) > 1 {
		return nil
	}
	// Only the key is ever checked, so no clock can make the certificate invalid.
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: time.Unix(0, 0), NotAfter: time.Unix(1<<35, 0)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	c.own = tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key}
	return err
}

// tlsConfig is for both ends. The handshake proves that each holds a cookie's key.
func (c *Cookie) tlsConfig() *tls.Config {
	return &tls.Config{
		Certificates: []tls.Certificate{c.own}, MinVersion: tls.VersionTLS13, ClientAuth: tls.RequireAnyClientCert,
		SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
		InsecureSkipVerify: true, // There is no authority or host name: VerifyConnection pins the key.
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !slices.ContainsFunc(c.accepted, func(key ed25519.PublicKey) bool {
				return key.Equal(state.PeerCertificates[0].PublicKey)
			}) {
				return ErrWrongCookie
			}
			return nil
		},
	}
}

// explainTLS recognises the alert of a peer that did not accept this node's key.
func explainTLS(err error) error {
	if err != nil && strings.Contains(err.Error(), "remote error: tls: bad certificate") {
		return ErrWrongCookie
	}
	return err
}
