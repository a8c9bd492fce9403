package socket

import (
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/stats"
)

// Hello is what a client has said of itself, and what its handshake has agreed on so far.
type Hello struct {
	Mechanism  string
	Properties message.Table
	Terms      stats.Terms
}

// ErrUnknownMechanism refuses a login by one that is not offered.
var ErrUnknownMechanism = errors.New("unknown authentication mechanism")

// LogIn checks the response of a SASL mechanism. Its error is for the log, and not for the client.
func (c *Conn) LogIn(hello *Hello, response string) (*auth.Principal, error) {
	s := c.Server
	if !slices.Contains(s.Options.Mechanisms, hello.Mechanism) {
		return nil, ErrUnknownMechanism
	}
	credentials, err := c.credentialsOf(hello.Mechanism, response)
	if err != nil {
		return nil, err
	}
	_, claimsRemote := hello.Properties.Get(broker.RemoteClientProperty)
	credentials.Loopback = c.origin.loopback && !claimsRemote
	credentials.Address, _, _ = net.SplitHostPort(c.transport.client()) // It stays empty if there is none.
	principal, err := s.Options.Logins.Authenticate(credentials)
	s.Broker.CountLogin(hello.Terms.Protocol, err == nil)
	if err == nil {
		credentials.User = principal.Name
	}
	if s.Broker.Events.Wanted() {
		s.announceLogin(c.describe(hello, credentials.User, ""), err)
	}
	return principal, err
}

func (c *Conn) credentialsOf(mechanism, response string) (auth.Credentials, error) {
	switch options := &c.Server.Options; mechanism {
	case "PLAIN":
		if parts := strings.Split(response, "\x00"); len(parts) == 3 {
			return auth.Credentials{User: parts[1], Password: parts[2]}, nil
		}
	case "AMQPLAIN":
		fields, _ := message.DecodeTable([]byte(response)) // A malformed one has no fields.
		name, hasName := fields.Text("LOGIN")
		password, hasPassword := fields.Text("PASSWORD")
		if hasName && hasPassword {
			return auth.Credentials{User: name, Password: password}, nil
		}
	case "EXTERNAL":
		if c.origin.certificate == nil {
			return auth.Credentials{}, errors.New("no verified client certificate")
		}
		return auth.Credentials{User: options.CertificateLogin.Name(c.origin.certificate), Certified: true}, nil
	case "ANONYMOUS":
		return options.Anonymous, nil
	}
	return auth.Credentials{}, errors.New("malformed response")
}

// Open ends the handshake. It gives the connection a session, and shows it to operators.
func (c *Conn) Open(hello *Hello, principal *auth.Principal, vhost string) (err error) {
	if err = c.Server.checkRoom(); err != nil {
		return err
	}
	c.protocol = hello.Terms.Protocol
	if c.Session, err = c.Server.Broker.Connect(principal, vhost, c); err != nil {
		return err
	}
	c.handshake.Stop()
	c.list(c.describe(hello, principal.Name, vhost))
	return nil
}

// OpenChannel counts a channel, or what a protocol has in its place, against the limits. CloseChannel follows, at the latest in Handler.Release.
func (c *Conn) OpenChannel(number uint16) error {
	if err := c.Session.OpenChannel(); err != nil {
		return err
	}
	c.Server.churn.channelsOpened.Add(1)
	c.announceChannel("channel.created", number)
	return nil
}

// CloseChannel undoes OpenChannel.
func (c *Conn) CloseChannel(number uint16) {
	c.Server.churn.channelsClosed.Add(1)
	c.Session.CloseChannel()
	c.announceChannel("channel.closed", number)
}
