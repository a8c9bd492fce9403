package socket

import (
	"crypto/tls"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/certname"
	"github.com/warrenmq/warren/internal/stats"
)

// Observers never wait for a connection's goroutine. What they read is fixed,
// atomic, or changed only under the output's lock, which no one holds across I/O.

// churn counts a server's connections and channels.
type churn struct{ connectionsOpened, connectionsClosed, channelsOpened, channelsClosed atomic.Uint64 }

func (c *Conn) describe(hello *Hello, user, vhost string) *stats.Connection {
	peer, local := c.transport.client(), c.transport.raw.LocalAddr().String()
	d := &stats.Connection{
		Name: peer + " -> " + local, VHost: vhost, User: user, Mechanism: hello.Mechanism, ConnectedAt: time.Now(),
		ClientProperties: stats.Table{Table: hello.Properties},
		Terms:            hello.Terms,
	}
	d.Host, d.Port = splitAddress(local)
	d.PeerHost, d.PeerPort = splitAddress(peer)
	if secured, ok := c.transport.socket.(*tls.Conn); ok {
		d.TLS = describeTLS(secured.ConnectionState())
	}
	return d
}

// list shows an open connection to operators.
func (c *Conn) list(d *stats.Connection) {
	audit := c.Log().With("user", d.User, "vhost", d.VHost, "connection_name", clientName(d))
	audit.Info("logged in")
	c.Session.AuditAs(audit)
	c.Server.churn.connectionsOpened.Add(1)
	c.transport.session.Store(c.Session)
	c.description.Store(d)
	c.announce("connection.created")
}

func (c *Conn) unlist() {
	c.announce("connection.closed")
	c.description.Store(nil)
	c.transport.session.Store(nil)
	c.Server.churn.connectionsClosed.Add(1)
}

func splitAddress(address string) (host string, port int) {
	host, digits, _ := net.SplitHostPort(address) // What is not TCP has neither.
	port, _ = strconv.Atoi(digits)
	return host, port
}

func describeTLS(state tls.ConnectionState) *stats.TLS {
	described := &stats.TLS{Protocol: strings.Replace(tls.VersionName(state.Version), "TLS ", "tlsv", 1), Cipher: tls.CipherSuiteName(state.CipherSuite)}
	if len(state.PeerCertificates) > 0 {
		peer := state.PeerCertificates[0]
		described.PeerSubject, described.PeerIssuer = certname.Distinguished(peer.RawSubject), certname.Distinguished(peer.RawIssuer)
		described.PeerValidity = peer.NotBefore.UTC().Format(time.RFC3339) + " - " + peer.NotAfter.UTC().Format(time.RFC3339)
	}
	return described
}

func (s *Server) allConnections() []*Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.AppendSeq(make([]*Conn, 0, len(s.connections)), maps.Keys(s.connections))
}

// CloseConnection implements stats.Closer. It does not wait for the client to go.
func (s *Server) CloseConnection(name, reason string) (found bool) {
	for _, c := range s.allConnections() {
		if name != "" && c.Name() == name {
			c.Disconnect(&broker.Error{Kind: broker.Disconnected, Reason: reason})
			found = true
		}
	}
	return found
}

// Report implements stats.Reporter.
func (s *Server) Report(query stats.Query, report *stats.Report) {
	if query.Parts.Has(stats.Nodes) {
		churn := &report.Node.Churn
		// What has closed is read first, so that it is never more than what has opened.
		churn.ConnectionsClosed.Count = s.churn.connectionsClosed.Load()
		churn.ConnectionsOpened.Count = s.churn.connectionsOpened.Load()
		churn.ChannelsClosed.Count = s.churn.channelsClosed.Load()
		churn.ChannelsOpened.Count = s.churn.channelsOpened.Load()
		report.Node.Sockets = int(churn.ConnectionsOpened.Count - churn.ConnectionsClosed.Count)
	}
	if !query.Parts.Has(stats.Connections | stats.Channels | stats.Consumers | stats.VHosts) {
		return
	}
	connections := s.allConnections()
	if query.Parts.Has(stats.Connections) {
		report.Connections = slices.Grow(report.Connections, len(connections))
	}
	if query.Parts.Has(stats.Channels) {
		report.Channels = slices.Grow(report.Channels, len(connections))
	}
	for _, c := range connections {
		if d := c.description.Load(); d != nil && query.Covers(d.VHost) {
			c.report(*d, query, report)
		}
	}
}

func (c *Conn) report(described stats.Connection, query stats.Query, report *stats.Report) {
	c.Out.mu.Lock()
	defer c.Out.mu.Unlock()
	described.Node, described.State = report.Node.Name, c.state()
	c.handler.Report(&described, query, report)
	if query.Parts.Has(stats.VHosts) {
		v := report.VHost(described.VHost)
		v.Connections++
		v.Channels += described.Channels
	}
	if query.Parts.Has(stats.Connections) {
		described.ReceivedBytes.Count = c.transport.receivedBytes.Load()
		described.SentBytes.Count = c.transport.sentBytes.Load()
		described.Packets = stats.Packets{Received: c.transport.reads.Load(), Sent: c.transport.writes.Load()}
		described.PendingBytes = c.Out.waitingBytes
		report.Connections = append(report.Connections, described)
	}
}

func (c *Conn) state() string {
	switch {
	case c.blocked.Load():
		return stats.Blocked
	case c.Server.Broker.Alarm() != "":
		return stats.Blocking
	}
	return stats.Running
}

// DescribeChannel returns what a channel has from its connection and its meter.
func DescribeChannel(of *stats.Connection, number uint16, meter *broker.Meter, query stats.Query) stats.Channel {
	described := stats.Channel{
		Name: channelName(of.Name, number), Connection: of.Name, Number: int(number), Node: of.Node, VHost: of.VHost, User: of.User,
		PeerHost: of.PeerHost, PeerPort: of.PeerPort, State: stats.Running, Messages: meter.Read(),
	}
	if query.Parts.Has(stats.Flows) {
		described.Flows = meter.Flows()
	}
	return described
}

// DescribeConsumer returns what a consumer has from its connection and its channel.
func DescribeConsumer(of *stats.Connection, channel uint16, tag, queue string) stats.Consumer {
	return stats.Consumer{
		Tag: tag, VHost: of.VHost, Queue: queue, Channel: channelName(of.Name, channel), Connection: of.Name, Node: of.Node, User: of.User,
		ChannelNumber: int(channel), PeerHost: of.PeerHost, PeerPort: of.PeerPort, Activity: stats.Up,
	}
}
