package admin

import (
	"cmp"
	"errors"
	"slices"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/stats"
)

const plainConnection = "name,vhost,user,node"

// wireNames are RabbitMQ's.
var wireNames = [stats.Protocols]string{stats.AMQP091: "AMQP 0-9-1", stats.AMQP10: "AMQP 1-0", stats.StreamProtocol: "stream"}

// Connection is a client's open connection.
type Connection struct {
	Name      string           `json:"name"`
	VHost     definitions.Text `json:"vhost"`
	User      definitions.Text `json:"user"`
	Node      string           `json:"node"`
	State     string           `json:"state"`
	Type      string           `json:"type"`
	Protocol  string           `json:"protocol"`
	Mechanism string           `json:"auth_mechanism"`
	Host      string           `json:"host"`
	Port      int              `json:"port"`
	PeerHost  string           `json:"peer_host"`
	PeerPort  int              `json:"peer_port"`
	// ConnectedAt is in Unix milliseconds, and Heartbeat in seconds.
	ConnectedAt      int64             `json:"connected_at"`
	Heartbeat        int               `json:"timeout"`
	FrameMax         int               `json:"frame_max"`
	ChannelMax       int               `json:"channel_max"`
	Channels         int               `json:"channels"`
	ClientProperties definitions.Table `json:"client_properties"`
	ProvidedName     definitions.Text  `json:"user_provided_name,omitempty"`
	ContainerID      definitions.Text  `json:"container_id,omitempty"`
	TLS              bool              `json:"ssl"`
	TLSProtocol      *definitions.Text `json:"ssl_protocol"`
	TLSCipher        *definitions.Text `json:"ssl_cipher"`
	PeerSubject      *definitions.Text `json:"peer_cert_subject"`
	PeerIssuer       *definitions.Text `json:"peer_cert_issuer"`
	PeerValidity     *definitions.Text `json:"peer_cert_validity"`
	PendingBytes     int               `json:"send_pend"`
	Traffic
}

func describeConnection(s *stats.Connection) Connection {
	provided, _ := s.ClientProperties.Get("connection_name")
	name, _ := provided.AsString()
	given, _ := s.ClientProperties.Get("container_id")
	container, _ := given.AsString()
	secure := cmp.Or(s.TLS, new(stats.TLS))
	return Connection{
		Name: s.Name, VHost: definitions.Text(s.VHost), User: definitions.Text(s.User), Node: s.Node, State: s.State,
		Type: "network", Protocol: wireNames[s.Terms.Protocol], Mechanism: s.Mechanism, Host: s.Host, Port: s.Port, PeerHost: s.PeerHost, PeerPort: s.PeerPort,
		ConnectedAt: s.ConnectedAt.UnixMilli(), Heartbeat: s.Terms.Heartbeat, FrameMax: s.Terms.FrameMax, ChannelMax: s.Terms.ChannelMax, Channels: s.Channels,
		ClientProperties: definitions.Table(s.ClientProperties.Table), ProvidedName: definitions.Text(name), ContainerID: definitions.Text(container),
		TLS: s.TLS != nil, TLSProtocol: orNull(secure.Protocol), TLSCipher: orNull(secure.Cipher),
		PeerSubject: orNull(secure.PeerSubject), PeerIssuer: orNull(secure.PeerIssuer), PeerValidity: orNull(secure.PeerValidity),
		PendingBytes: s.PendingBytes, Traffic: trafficOf(s.ReceivedBytes, s.SentBytes),
	}
}

// connectionsIn returns those that the path names.
func (p path) connectionsIn(snapshot *stats.Snapshot) []Connection {
	keep := func(s *stats.Connection) bool { return fits(p.name, s.Name) && fits(p.user, s.User) }
	return rowsOf(snapshot.Connections, keep, describeConnection)
}

func listConnections(c *call) error {
	if c.namesMissingVHost() {
		return errNotFound
	}
	return replyList(c, c.path.connectionsIn(c.view().snapshot(stats.Connections)), plainConnection)
}

// findConnection returns the path's, if it is the user's own or the user has a tag.
func findConnection(c *call, tag string) (*stats.Connection, error) {
	all := c.view().everyonesClients(stats.Connections).Connections
	at := slices.IndexFunc(all, func(s stats.Connection) bool { return s.Name == c.path.name })
	if at < 0 {
		return nil, errNotFound
	}
	return &all[at], c.rights.requireSelfOr(tag, all[at].User)
}

func getConnection(c *call) error {
	connection, err := findConnection(c, tagMonitoring)
	if err != nil {
		return err
	}
	return replyObject(c, describeConnection(connection), plainConnection)
}

func closingReason(c *call) string {
	return cmp.Or(c.request.Header.Get("X-Reason"), c.query.Get("reason"), "Closed via management plugin")
}

func closeConnection(c *call) error {
	connection, err := findConnection(c, tagAdministrator)
	if err == nil {
		err = c.options.Stats.CloseConnection(c.request.Context(), connection.Name, closingReason(c))
	}
	if errors.Is(err, stats.ErrNoSuchConnection) {
		return errNotFound
	}
	return c.response.answerPut(false, err)
}

func closeConnectionsOfUser(c *call) error {
	for _, connection := range c.path.connectionsIn(c.view().snapshot(stats.Connections)) {
		err := c.options.Stats.CloseConnection(c.request.Context(), connection.Name, closingReason(c))
		if err != nil && !errors.Is(err, stats.ErrNoSuchConnection) {
			return err
		}
	}
	return c.response.noContent()
}
