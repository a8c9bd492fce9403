package link

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

// findOrDeclare takes a queue as it is, whatever its arguments, and declares it only if it is missing.
func findOrDeclare(c Conn, name string, arguments message.Table, predeclared bool) (broker.QueueInfo, error) {
	queue, err := c.DeclareQueue(broker.QueueDeclaration{Name: name, Passive: true})
	if predeclared || !refusedWith(err, wire.NotFound) {
		return queue, err
	}
	return c.DeclareQueue(broker.QueueDeclaration{Name: name, Durable: true, Arguments: arguments})
}

func (s *shovel) declareDestination(to Conn) (err error) {
	if end := s.destination; end.queue != "" {
		_, err = findOrDeclare(to, end.queue, end.queueArguments, end.predeclared)
	}
	return err
}

// declareSource returns the queue to consume from, which for an exchange is the shovel's own buffer.
func (s *shovel) declareSource(from Conn) (queue broker.QueueInfo, isExclusive bool, err error) {
	end := s.source
	if end.exchange == nil {
		queue, err = findOrDeclare(from, end.queue, end.queueArguments, end.predeclared)
		return queue, false, err
	}
	queue, err = findOrDeclare(from, s.bufferName, end.queueArguments, false)
	isExclusive = refusedWith(err, wire.AccessRefused)
	if isExclusive {
		// Permissions that were written for RabbitMQ's shovel may allow only this.
		queue, err = from.DeclareQueue(broker.QueueDeclaration{Exclusive: true})
	}
	if err != nil {
		return queue, false, err
	}
	return queue, isExclusive, from.Bind(s.bindingOf(queue.Name))
}

func (s *shovel) bindingOf(queue string) meta.Binding {
	return meta.Binding{Source: *s.source.exchange, Destination: queue, RoutingKey: textOrEmpty(s.source.key)}
}

// nameBuffer gives the same name on every node of a cluster. At a remote source it has the cluster's id in it, as another
// cluster may have the same shovel. On this broker it has none, so that a restore elsewhere finds the restored buffer.
func (s *shovel) nameBuffer(b *broker.Broker, unnamedVHost string) string {
	var cluster string
	if id, isSet := b.Definitions.Lookup((&meta.Parameter{Name: definitions.ClusterID}).Key()).(*meta.Parameter); isSet {
		cluster = id.JSON
	}
	withID := s.bufferNameIn(cluster)
	isRemote := slices.ContainsFunc(s.source.uris, func(uri URI) bool { return !uri.Local })
	// A buffer that was stored in format 1 has the id wherever it is.
	if isRemote || b.Definitions.Lookup(meta.QueueKey(cmp.Or(s.source.uris[0].VHost, unnamedVHost), withID)) != nil {
		return withID
	}
	return s.bufferNameIn("")
}

func (s *shovel) bufferNameIn(cluster string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", []string{cluster, string(s.id.Kind), s.id.VHost, s.id.Name, *s.source.exchange, textOrEmpty(s.source.key)}))
	return fmt.Sprintf("shovel: %s %x", strings.ToValidUTF8(s.id.Name[:min(len(s.id.Name), 200)], ""), sum[:8])
}

func (s *shovel) detachBuffer(from Conn) error {
	_, err := from.DeclareQueue(broker.QueueDeclaration{Name: s.bufferName, Passive: true})
	if refusedWith(err, wire.NotFound) {
		return nil // A shovel that had an exclusive queue may have no right to this name.
	}
	return from.Unbind(s.bindingOf(s.bufferName))
}

// target says where the shovel's messages go.
func (d *shovelDefinition) target() Target {
	to := d.destination
	if to.queue != "" {
		return Target{Exchange: new(""), Key: to.queue, OneQueue: true, Mandatory: true}
	}
	return Target{Exchange: to.exchange, Key: textOrEmpty(to.key), Mandatory: true}
}
