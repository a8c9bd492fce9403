package link

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

const maxURIBytes = 4096

// URI is one end of a link. It prints without its credentials.
type URI struct {
	// Local says that it names no host, and so this broker. Its VHost may then be empty.
	Local       bool
	VHost, User string

	text, password string
	remote         amqp.URI
}

// ParseURI reads an AMQP URI. Its errors quote none of it.
func ParseURI(text string) (URI, error) {
	parsed, err := url.Parse(text)
	switch {
	case len(text) > maxURIBytes:
		return URI{}, fmt.Errorf("a URI has at most %d bytes", maxURIBytes)
	case err != nil || parsed.Opaque != "" || strings.ContainsAny(text, " #") || strings.Contains(parsed.EscapedPath(), "@"):
		return URI{}, errors.New("it is not a URI: percent-encode any of @ : / ? # % or a space in a user, a password or a vhost")
	case parsed.Scheme != "amqp" && parsed.Scheme != "amqps":
		return URI{}, errors.New("a URI starts with amqp:// or amqps://")
	case parsed.Host == "":
		password, _ := parsed.User.Password()
		return URI{Local: true, VHost: strings.TrimPrefix(parsed.Path, "/"), User: parsed.User.Username(), password: password}, nil
	}
	remote, err := amqp.ParseURI(text)
	if err != nil || remote.Port < 1 || remote.Port > math.MaxUint16 {
		return URI{}, errors.New("the URI's port, heartbeat, connection_timeout or channel_max is not a valid number")
	}
	return URI{VHost: remote.Vhost, User: remote.Username, text: text, remote: remote}, nil
}

func (u URI) address() string { return net.JoinHostPort(u.remote.Host, strconv.Itoa(u.remote.Port)) }

func (u URI) String() string {
	start := "amqp://"
	if !u.Local {
		start = u.remote.Scheme + "://" + u.address()
	}
	if u.VHost == "" || !u.Local && u.VHost == "/" {
		return start
	}
	return start + "/" + url.PathEscape(u.VHost)
}

// namesFile reports whether dialling it reads a file of this machine.
func (u URI) namesFile() bool { return u.remote.CACertFile+u.remote.CertFile+u.remote.KeyFile != "" }

var (
	// A password may have any character if its URI is malformed, so this takes all up to the last @.
	credentials = regexp.MustCompile(`(?i)(amqps?://[^\s:"]*):[^\s"]*@`)
	// RabbitMQ's URIs carry a key file's password in the query.
	keyPassword = regexp.MustCompile(`(?i)([?&]password=)[^\s&"]*`)
)

// Redact hides the password of every AMQP URI in a text.
func Redact(text string) string {
	return keyPassword.ReplaceAllString(credentials.ReplaceAllString(text, "$1:[redacted]@"), "$1[redacted]")
}

// Limits bound where links may lead.
type Limits struct {
	// AllowedHosts has names or addresses, each perhaps with a port, and networks. If it is empty, all are allowed.
	AllowedHosts []string
}

func (l Limits) allows(u URI) bool {
	return u.Local || len(l.AllowedHosts) == 0 || slices.ContainsFunc(l.AllowedHosts, func(allowed string) bool {
		network, _ := netip.ParsePrefix(allowed)
		address, _ := netip.ParseAddr(u.remote.Host)
		return strings.EqualFold(allowed, u.remote.Host) || strings.EqualFold(allowed, u.address()) || network.Contains(address)
	})
}

func (l Limits) parseURIs(key string, texts []string, administrator bool) ([]URI, error) {
	if len(texts) == 0 {
		return nil, fmt.Errorf("%s: it needs a URI", key)
	}
	uris := make([]URI, len(texts))
	for i, text := range texts {
		var err error
		switch uris[i], err = ParseURI(text); {
		case err != nil:
			return nil, fmt.Errorf("%s: %w", key, err)
		case !l.allows(uris[i]):
			return nil, fmt.Errorf("%s: %s is not among the hosts that links may use", key, uris[i].address())
		case uris[i].namesFile() && !administrator:
			return nil, fmt.Errorf("%s: only an administrator may name a certificate or key file", key)
		}
	}
	return uris, nil
}
