package broker

import (
	"time"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/stats"
)

// Client is a connection as the broker sees it. Its methods neither block nor call the broker.
type Client interface {
	// Disconnect asks it to close its session, and may be called more than once.
	Disconnect(reason *Error)
	// AlarmChanged says that Broker.Alarm has.
	AlarmChanged()
}

// NamedClient is a Client that operators know by a name.
type NamedClient interface {
	Client
	Name() string
	Protocol() stats.Protocol
}

// ClientName is that of the session's client, if it has one.
func (s *Session) ClientName() string {
	if named, hasName := s.client.(NamedClient); hasName {
		return named.Name()
	}
	return ""
}

// noClient stands behind a session that has no connection.
type noClient struct{}

func (noClient) Disconnect(*Error) {}
func (noClient) AlarmChanged()     {}

const vhostRefused = "access to vhost '%s' refused for user '%s'"

func errNoVHost(name string) error { return Errorf(NotAdmitted, "vhost %s not found", name) }

func (b *Broker) newSession(p *auth.Principal, v *vhost, client Client) *Session {
	return &Session{access: access{principal: p, vhost: v}, broker: b, id: GenerateName(""), client: client}
}

// Connect opens a session, within the limits of the principal and the virtual host.
// The client is disconnected if the principal expires.
func (b *Broker) Connect(p *auth.Principal, vhostName string, client Client) (*Session, error) {
	if b.cluster.Paused() {
		return nil, errPaused
	}
	v := b.tables.vhost(vhostName)
	if v == nil {
		return nil, errNoVHost(vhostName)
	}
	if !p.MayEnter(vhostName) {
		return nil, Errorf(NotAdmitted, vhostRefused, vhostName, p.Name)
	}
	vhostLimit := v.limits.Load().MaxConnections
	userLimit, userIsLimited := p.Limit(auth.MaxConnections)
	var elsewhere Usage
	if vhostLimit >= 0 || userIsLimited {
		elsewhere = b.cluster.Usage(vhostName, p.Name)
	}
	s := b.newSession(p, v, client)
	err := b.sessions.add(s, func(here Usage) error {
		switch {
		case p.IsStored() && !p.MayEnter(vhostName): // The user may have been deleted since.
			return Errorf(NotAdmitted, vhostRefused, vhostName, p.Name)
		case vhostLimit.IsReached(here.VHostConnections + elsewhere.VHostConnections):
			return Errorf(NotAdmitted, vhostRefused+": connection limit (%d) is reached", vhostName, p.Name, vhostLimit)
		case userIsLimited && here.UserConnections+elsewhere.UserConnections >= userLimit:
			return Errorf(NotAdmitted, "connection refused for user '%s': user connection limit (%d) is reached", p.Name, userLimit)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if expires := p.Expires(); !expires.IsZero() {
		s.expiry = time.AfterFunc(time.Until(expires), s.expire)
	}
	return s, nil
}

// ConnectOperator opens a session for the broker's own work, such as a link that the
// operator has defined. It may do anything in the virtual host, and no limit keeps it out.
func (b *Broker) ConnectOperator(vhostName string, client Client) (*Session, error) {
	if err := b.Serving(); err != nil {
		return nil, err
	}
	v := b.tables.vhost(vhostName)
	if v == nil {
		return nil, errNoVHost(vhostName)
	}
	s := b.newSession(auth.Operator(vhostName), v, client)
	if err := b.sessions.add(s, func(Usage) error { return nil }); err != nil {
		return nil, err
	}
	return s, nil
}

// Operate returns a session for one management request. It counts against no
// connection limit, so that an operator can work in a virtual host that admits
// no clients. It must not declare exclusive queues or subscribe, and is not closed.
func (b *Broker) Operate(p *auth.Principal, vhostName string) (*Session, error) {
	if err := b.Serving(); err != nil {
		return nil, err
	}
	v := b.tables.vhost(vhostName)
	if v == nil {
		return nil, Errorf(NotFound, "vhost_not_found")
	}
	if !p.MayEnter(vhostName) {
		return nil, Errorf(AccessDenied, vhostRefused, vhostName, p.Name)
	}
	return b.newSession(p, v, noClient{}), nil
}
