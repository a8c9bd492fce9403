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

// listing is what stays the same about an open connection.
type listing struct {
	stats.Connection
	session *broker.Session
}

// list shows observers a connection that has opened.
func (c *connection) list(started *wire.ConnectionStartOk, user, vhost string) {
	peer, _, _ := strings.Cut(c.peer, " via ")
	local := c.raw.LocalAddr().String()
	l := &listing{session: c.session, Connection: stats.Connection{
		Name: peer + " -> " + local, VHost: vhost, User: user, Mechanism: started.Mechanism, ConnectedAt: time.Now(),
		ClientProperties: stats.Table{Table: started.ClientProperties},
		Heartbeat:        int(c.pulse.heartbeat / time.Second), FrameMax: c.frameMax, ChannelMax: c.channelMax,
	}}
	l.Host, l.Port = splitAddress(local)
	l.PeerHost, l.PeerPort = splitAddress(peer)
	if secured, ok := c.socket.(*tls.Conn); ok {
		l.TLS = describeTLS(secured.ConnectionState())
	}
	c.server.churn.connectionsOpened.Add(1)
	c.listing.Store(l)
}

func (c *connection) unlist() {
	c.listing.Store(nil)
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

// Name implements broker.NamedClient.
func (c *connection) Name() string {
	if l := c.listing.Load(); l != nil {
		return l.Name
	}
	return ""
}

// visibly makes a change to what observers read.
func (c *connection) visibly(change func()) {
	c.out.Lock()
	defer c.out.Unlock()
	change()
}

func (c *connection) countBytes(received, sent int) {
	c.receivedBytes.Add(uint64(received))
	c.sentBytes.Add(uint64(sent))
	if l := c.listing.Load(); l != nil {
		l.session.CountBytes(received, sent)
	}
}

func (ch *channel) count(q *broker.Queue, event stats.Event, count int) {
	ch.publisher.Meter.Count(q, event, count)
}

// countDeliveries takes the event for deliveries that need an ack, and the one for those that do not.
func (c *consumer) countDeliveries(acked, unacked stats.Event, count, redelivered int) {
	if c.noAck {
		acked = unacked
	}
	c.channel.count(c.queue, acked, count)
	c.channel.count(c.queue, stats.Redeliver, redelivered)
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
			c.Disconnect(wire.Errorf(wire.ConnectionForced, "%s", reason))
			found = true
		}
	}
	return found
}

// Report implements stats.Reporter.
func (s *Server) Report(query stats.Query, report *stats.Report) {
	if query.Parts.Has(stats.Nodes) {
		churn := &report.Node.Churn
		churn.ConnectionsClosed.Count, churn.ConnectionsOpened.Count = s.churn.connectionsClosed.Load(), s.churn.connectionsOpened.Load()
		churn.ChannelsClosed.Count, churn.ChannelsOpened.Count = s.churn.channelsClosed.Load(), s.churn.channelsOpened.Load()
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
		if l := c.listing.Load(); l != nil && query.Covers(l.VHost) {
			c.report(l.Connection, query, report)
		}
	}
}

func (c *connection) report(described stats.Connection, query stats.Query, report *stats.Report) {
	c.out.Lock()
	defer c.out.Unlock()
	described.Node, described.State = report.Node.Name, c.state()
	for _, ch := range c.channels {
		if ch.released {
			continue
		}
		if described.Channels++; query.Parts.Has(stats.Channels) {
			report.Channels = append(report.Channels, ch.describe(&described))
		}
		if query.Parts.Has(stats.Consumers) {
			ch.reportConsumers(&described, query, report)
		}
	}
	if query.Parts.Has(stats.VHosts) {
		v := report.VHost(described.VHost)
		v.Connections, v.Channels = v.Connections+1, v.Channels+described.Channels
	}
	if query.Parts.Has(stats.Connections) {
		described.ReceivedBytes.Count, described.SentBytes.Count = c.receivedBytes.Load(), c.sentBytes.Load()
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
	return of.Name + " (" + strconv.Itoa(int(ch.number)) + ")"
}

func (ch *channel) describe(of *stats.Connection) stats.Channel {
	described := stats.Channel{
		Name: ch.name(of), Connection: of.Name, Number: int(ch.number), Node: of.Node, VHost: of.VHost, User: of.User,
		PeerHost: of.PeerHost, PeerPort: of.PeerPort, State: stats.Running, Confirm: ch.confirming, Transactional: ch.tx != nil,
		Prefetch: ch.prefetch, GlobalPrefetch: int(ch.shared.limit.Load()), Consumers: len(ch.consumers),
		Unacked: len(ch.unacked.entries) - ch.unacked.head - ch.unacked.holes, Messages: ch.publisher.Meter.Read(),
	}
	if ch.confirming {
		// A publisher that flushes by itself is confirmed before it has counted.
		described.Unconfirmed = max(0, int(described.Messages[stats.Publish].Count-ch.publishedUnconfirmed-ch.confirmed))
	}
	if ch.tx != nil {
		described.Uncommitted, described.AcksUncommitted = len(ch.tx.publishes), len(ch.tx.settling)
	}
	return described
}

func (ch *channel) reportConsumers(of *stats.Connection, query stats.Query, report *stats.Report) {
	for _, c := range ch.consumers {
		if c.queue == nil || !query.CoversQueue(of.VHost, c.queue.Name()) {
			continue
		}
		described := stats.Consumer{
			Tag: c.tag, VHost: of.VHost, Queue: c.queue.Name(), Channel: ch.name(of), Connection: of.Name, Node: of.Node, User: of.User,
			ChannelNumber: int(ch.number), PeerHost: of.PeerHost, PeerPort: of.PeerPort, AckRequired: !c.noAck, Exclusive: c.exclusive,
			Prefetch: c.prefetch, Activity: stats.Up, Timeout: c.timeout, Arguments: stats.Table{Table: c.arguments},
		}
		if c.claim != nil {
			described.Activity, described.Claim = stats.Waiting, *c.claim
		}
		report.Consumers = append(report.Consumers, described)
	}
}
