package amqp

import (
	"crypto/tls"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/certname"
	"github.com/warrenmq/warren/internal/stats"
)

// Observers never wait for a connection's goroutine. What they read is fixed,
// atomic, or changed only under the output's lock, which no one holds across I/O.

// churn counts a server's connections and channels.
type churn struct{ connectionsOpened, connectionsClosed, channelsOpened, channelsClosed atomic.Uint64 }

func (c *connection) describe(started *wire.ConnectionStartOk, user, vhost string) *stats.Connection {
	peer, local := c.transport.client(), c.transport.raw.LocalAddr().String()
	d := &stats.Connection{
		Name: peer + " -> " + local, VHost: vhost, User: user, Mechanism: started.Mechanism, ConnectedAt: time.Now(),
		ClientProperties: stats.Table{Table: started.ClientProperties},
		Terms:            stats.Terms{Heartbeat: int(c.terms.heartbeat / time.Second), FrameMax: c.terms.frameMax, ChannelMax: c.terms.channelMax},
	}
	d.Host, d.Port = splitAddress(local)
	d.PeerHost, d.PeerPort = splitAddress(peer)
	if secured, ok := c.transport.socket.(*tls.Conn); ok {
		d.TLS = describeTLS(secured.ConnectionState())
	}
	return d
}

// list shows an open connection to operators.
func (c *connection) list(d *stats.Connection) {
	audit := c.log().With("user", d.User, "vhost", d.VHost, "connection_name", clientName(d))
	audit.Info("logged in")
	c.session.AuditAs(audit)
	c.server.churn.connectionsOpened.Add(1)
	c.transport.session.Store(c.session)
	c.description.Store(d)
	c.announce("connection.created")
}

func (c *connection) unlist() {
	for number := range c.channels {
		c.announceChannel("channel.closed", number)
	}
	c.announce("connection.closed")
	c.description.Store(nil)
	c.transport.session.Store(nil)
	c.server.churn.connectionsClosed.Add(1)
	c.server.churn.channelsClosed.Add(uint64(len(c.channels)))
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

func (s *Server) allConnections() []*connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.AppendSeq(make([]*connection, 0, len(s.connections)), maps.Keys(s.connections))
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

func (c *connection) report(described stats.Connection, query stats.Query, report *stats.Report) {
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	described.Node, described.State = report.Node.Name, c.state()
	for _, ch := range c.channels {
		if ch.out.released {
			continue
		}
		described.Channels++
		if query.Parts.Has(stats.Channels) {
			report.Channels = append(report.Channels, ch.describe(&described, query))
		}
		if query.Parts.Has(stats.Consumers) {
			ch.reportConsumers(&described, query, report)
		}
	}
	if query.Parts.Has(stats.VHosts) {
		v := report.VHost(described.VHost)
		v.Connections++
		v.Channels += described.Channels
	}
	if query.Parts.Has(stats.Connections) {
		described.ReceivedBytes.Count = c.transport.receivedBytes.Load()
		described.SentBytes.Count = c.transport.sentBytes.Load()
		described.Packets = stats.Packets{Received: c.transport.reads.Load(), Sent: c.transport.writes.Load()}
		described.PendingBytes = c.out.waitingBytes
		report.Connections = append(report.Connections, described)
	}
}

func (c *connection) state() string {
	switch {
	case c.blocked.Load():
		return stats.Blocked
	case c.server.broker.Alarm() != "":
		return stats.Blocking
	}
	return stats.Running
}

func (ch *channel) name(of *stats.Connection) string {
	return channelName(of.Name, ch.number)
}

func (ch *channel) describe(of *stats.Connection, query stats.Query) stats.Channel {
	described := stats.Channel{
		Name: ch.name(of), Connection: of.Name, Number: int(ch.number), Node: of.Node, VHost: of.VHost, User: of.User,
		PeerHost: of.PeerHost, PeerPort: of.PeerPort, State: stats.Running, Confirm: ch.publisher.confirming, Transactional: ch.tx != nil,
		Prefetch: ch.consumers.prefetch, GlobalPrefetch: ch.consumers.credit.Limit(), Consumers: len(ch.consumers.byTag),
		Unacked: ch.unacked.count(), Messages: ch.out.meter.Read(),
	}
	described.Unconfirmed = ch.publisher.unconfirmed(described.Messages[stats.Publish].Count)
	if query.Parts.Has(stats.Flows) {
		described.Flows = ch.out.meter.Flows()
	}
	if ch.tx != nil {
		described.Uncommitted, described.AcksUncommitted = len(ch.tx.publishes), len(ch.tx.settlements)
	}
	return described
}

func (ch *channel) reportConsumers(of *stats.Connection, query stats.Query, report *stats.Report) {
	for _, c := range ch.consumers.byTag {
		if c.queue == nil || !query.CoversQueue(of.VHost, c.queue.Name()) {
			continue
		}
		described := stats.Consumer{
			Tag: c.tag, VHost: of.VHost, Queue: c.queue.Name(), Channel: ch.name(of), Connection: of.Name, Node: of.Node, User: of.User,
			ChannelNumber: int(ch.number), PeerHost: of.PeerHost, PeerPort: of.PeerPort, AckRequired: !c.noAck, Exclusive: c.exclusive,
			Prefetch: c.prefetch, Unacked: c.unacked, Activity: stats.Up, Timeout: c.timeout, Arguments: stats.Table{Table: c.arguments},
		}
		if c.rank != nil {
			described.Activity, described.Claim = stats.Waiting, *c.rank
		}
		report.Consumers = append(report.Consumers, described)
	}
}
