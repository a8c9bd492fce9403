package migrate

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/link"
	"github.com/warrenmq/warren/internal/message"
)

const (
	// namePrefix starts the name of all that a drain declares.
	namePrefix     = "warren.migrate."
	connectionName = "warren migrate"
	// requestTimeout keeps a broker that has gone silent from stalling a drain unseen.
	requestTimeout = time.Minute
)

// Endpoint is one of the two brokers of a drain.
type Endpoint struct {
	API *admin.Client
	// AMQP is a URL without a vhost. If empty, it is the API's host with the port that the
	// broker reports. The login is the API's, unless the URL has one.
	AMQP string
}

// site is an Endpoint in use, with a connection for each vhost.
type site struct {
	api  *admin.Client
	amqp url.URL
	// isWarren says that its API's figures are never old.
	isWarren bool

	mu    sync.Mutex
	conns map[string]link.Conn
}

func (e Endpoint) open(ctx context.Context) (_ *site, err error) {
	if e.AMQP == "" {
		if e.AMQP, err = reportedListener(ctx, e.API); err != nil {
			return nil, fmt.Errorf("%s: %w", e.API.Address(), err)
		}
	}
	parsed, err := url.Parse(e.AMQP)
	if err != nil || parsed.Scheme != "amqp" && parsed.Scheme != "amqps" || parsed.Hostname() == "" || len(parsed.Path) > 1 || parsed.Fragment != "" {
		// The URL is not quoted, as it may hold a password.
		return nil, errors.New("an AMQP URL must look like amqp://HOST:PORT or amqps://USER:PASSWORD@HOST:PORT, with no vhost, and with special characters percent-encoded")
	}
	if parsed.User == nil {
		parsed.User = url.UserPassword(e.API.Login())
	}
	product, err := productOf(ctx, e.API)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", e.API.Address(), err)
	}
	return &site{api: e.API, amqp: *parsed, isWarren: product == warrenProduct, conns: map[string]link.Conn{}}, nil
}

// reportedListener never sends in the clear a password that the API gets over TLS.
func reportedListener(ctx context.Context, api *admin.Client) (string, error) {
	var overview struct {
		Listeners []struct {
			Protocol string
			Port     int
		}
	}
	if err := read(ctx, api, &overview, "overview", nil); err != nil {
		return "", err
	}
	address, err := url.Parse(api.Address())
	if err != nil {
		return "", err
	}
	scheme, protocol := "amqp", "amqp"
	if address.Scheme == "https" {
		scheme, protocol = "amqps", "amqp/ssl"
	}
	for _, listener := range overview.Listeners {
		if listener.Protocol == protocol {
			return scheme + "://" + net.JoinHostPort(address.Hostname(), strconv.Itoa(listener.Port)), nil
		}
	}
	return "", fmt.Errorf("it shows this user no %s listener: give its AMQP URL", scheme)
}

func (s *site) address() string { return s.amqp.Scheme + "://" + s.amqp.Host }

// conn returns the vhost's connection, and dials if there is none that works.
func (s *site) conn(ctx context.Context, vhost string) (link.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if conn := s.conns[vhost]; conn != nil {
		select {
		case <-conn.Done():
			conn.Close()
			delete(s.conns, vhost)
		default:
			return conn, nil
		}
	}
	address := s.amqp
	address.Path, address.RawPath = "/"+vhost, "/"+url.PathEscape(vhost)
	uri, err := link.ParseURI(address.String())
	if err != nil {
		return nil, err
	}
	conn, err := link.DialRemote(ctx, uri, connectionName)
	if err != nil {
		return nil, err
	}
	s.conns[vhost] = conn
	return conn, nil
}

func (s *site) disconnect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.conns {
		conn.Close()
	}
	clear(s.conns)
}

// checkIdentity proves that the AMQP address leads to the API's broker and not to the other:
// behind mapped ports, a broker reports a port that may be another's. Names prove nothing,
// as two clusters may share one.
func (s *site) checkIdentity(ctx context.Context, vhost string, other *site) error {
	conn, err := s.conn(ctx, vhost)
	if err != nil {
		return err
	}
	marker := namePrefix + rand.Text()
	if _, err = conn.DeclareQueue(broker.QueueDeclaration{Name: marker, Exclusive: true, Arguments: message.Table{}.With("x-queue-type", message.String("classic"))}); err != nil {
		return fmt.Errorf("declaring a temporary queue at %s: %w", s.address(), err)
	}
	defer func() { _ = conn.DeleteQueue(broker.QueueDeletion{Name: marker}) }() // Else it goes with the connection.
	// Another node of a cluster may hear of the queue a moment later.
	const tries, pause = 5, 100 * time.Millisecond
	for try := 1; ; try++ {
		if err = s.findQueue(ctx, vhost, marker); !admin.IsNotFound(err) {
			break
		} else if try == tries {
			return fmt.Errorf("%s is not the broker whose API is %s: give that broker's AMQP URL", s.address(), s.api.Address())
		}
		time.Sleep(pause)
	}
	if err == nil && other.findQueue(ctx, vhost, marker) == nil {
		return fmt.Errorf("%s and %s are the same broker", s.api.Address(), other.api.Address())
	}
	return err
}

func (s *site) findQueue(ctx context.Context, vhost, name string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := s.api.Send(ctx, admin.Request{Method: http.MethodGet, Path: []string{"queues", vhost, name}, Query: url.Values{"disable_stats": {"true"}}})
	return err
}
