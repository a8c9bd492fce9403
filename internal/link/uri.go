package link

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/amqpclient"
)

const (
	maxURIBytes = 4096
	// defaultUser is also the default password.
	defaultUser = "guest"
	// defaultHeartbeat, in seconds, has a silent cut noticed within about 8 s.
	defaultHeartbeat = 5
	dialTimeout      = 10 * time.Second
)

var defaultPorts = map[string]string{"amqp": "5672", "amqps": "5671"}

// URI is one end of a link. It prints as it was written, less its credentials and its query.
type URI struct {
	// Local says that it names no host, and so this broker. Its VHost may then be empty.
	Local       bool
	VHost, User string

	password, shown string
	// These are for a remote one. Only amqps has TLS options.
	host, port string
	mechanisms []string
	heartbeat  uint16
	frameMax   uint32
	timeout    time.Duration
	tls        *tlsOptions
	// amqp10 is set for a shovel's end that speaks AMQP 1.0.
	amqp10 *amqp10Options
}

// ParseURI reads an AMQP URI. Its errors quote none of it.
func ParseURI(text string) (URI, error) {
	parsed, err := url.Parse(text)
	switch {
	case len(text) > maxURIBytes:
		return URI{}, fmt.Errorf("a URI has at most %d bytes", maxURIBytes)
	case err != nil || parsed.Opaque != "" || strings.ContainsAny(text, " #") || strings.Contains(parsed.EscapedPath(), "@"):
		return URI{}, errors.New("it is not a URI: percent-encode any of @ : / ? # % or a space in a user, a password or a vhost")
	case defaultPorts[parsed.Scheme] == "":
		return URI{}, errors.New("a URI starts with amqp:// or amqps://")
	}
	u := URI{Local: parsed.Host == "", VHost: strings.TrimPrefix(parsed.Path, "/"), User: parsed.User.Username()}
	password, hasPassword := parsed.User.Password()
	u.password, u.shown = password, parsed.Scheme+"://"+parsed.Host+parsed.EscapedPath()
	if u.Local {
		return u, nil
	}
	if parsed.User == nil {
		u.User = defaultUser
	}
	if !hasPassword {
		u.password = defaultUser
	}
	u.VHost, u.host, u.port = cmp.Or(u.VHost, "/"), cmp.Or(parsed.Hostname(), "localhost"), cmp.Or(parsed.Port(), defaultPorts[parsed.Scheme])
	if port, err := strconv.ParseUint(u.port, 10, 16); err != nil || port == 0 {
		return URI{}, errors.New("the URI's port is not a number from 1 to 65535")
	}
	query := parsed.Query()
	if err = u.readQuery(query); err != nil {
		return URI{}, err
	}
	if parsed.Scheme == "amqps" {
		if u.tls, err = parseTLSOptions(query); err != nil {
			return URI{}, err
		}
	}
	return u, nil
}

func (u *URI) readQuery(query url.Values) error {
	var problems []error
	number := func(key string, usual uint64, bits int) uint64 {
		if !query.Has(key) {
			return usual
		}
		value, err := strconv.ParseUint(query.Get(key), 10, bits)
		if err != nil {
			problems = append(problems, fmt.Errorf("the URI's %s is not a whole number from 0 to %d", key, uint64(1)<<bits-1))
		}
		return value
	}
	u.heartbeat = uint16(number("heartbeat", defaultHeartbeat, 16))
	u.frameMax = uint32(number("frame_max", 0, 32))
	u.timeout = cmp.Or(time.Duration(number("connection_timeout", 0, 32))*time.Millisecond, dialTimeout)
	for _, name := range query["auth_mechanism"] {
		mechanism := strings.ToUpper(strings.TrimPrefix(name, "amqp_auth_mechanisms:"))
		if !slices.Contains([]string{amqpclient.Plain, amqpclient.AMQPlain, amqpclient.External}, mechanism) {
			problems = append(problems, errors.New("the URI's auth_mechanism is not plain, amqplain or external"))
		}
		u.mechanisms = append(u.mechanisms, mechanism)
	}
	return cmp.Or(problems...)
}

func (u URI) address() string { return net.JoinHostPort(u.host, u.port) }

func (u URI) String() string { return cmp.Or(u.shown, "amqp://") }

// WithPort is String with the port spelt out, and the vhost only if it is not the default.
func (u URI) WithPort() string {
	if u.Local {
		return u.String()
	}
	scheme, _, _ := strings.Cut(u.shown, ":")
	if u.VHost == "/" {
		return scheme + "://" + u.address()
	}
	return scheme + "://" + u.address() + "/" + url.PathEscape(u.VHost)
}

// clientConfig reads the files that the URI names, so each attempt has the certificates as they are then.
func (u URI) clientConfig() (config amqpclient.Config, err error) {
	config = amqpclient.Config{
		Address: u.address(), VHost: u.VHost, User: u.User, Password: u.password, Mechanisms: u.mechanisms,
		Heartbeat: u.heartbeat, FrameMax: u.frameMax, Timeout: u.timeout,
	}
	if u.tls != nil {
		config.TLS, err = u.tls.config(u.host)
	}
	return config, err
}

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
		address, _ := netip.ParseAddr(u.host)
		return strings.EqualFold(allowed, u.host) || strings.EqualFold(allowed, u.address()) || network.Contains(address)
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
		case uris[i].tls != nil && uris[i].tls.namesFile() && !administrator:
			return nil, fmt.Errorf("%s: only an administrator may name a certificate or key file", key)
		}
	}
	return uris, nil
}
