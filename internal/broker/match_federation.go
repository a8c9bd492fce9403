package broker

import (
	"slices"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
)

const (
	// FederationType is the type of the exchange that a downstream broker puts before its queue here.
	FederationType = "x-federation-upstream"
	// ReceivedFromHeader lists the brokers that a federated message has left, the latest first.
	ReceivedFromHeader = "x-received-from"
	// BoundFromArgument lists the brokers that a federated binding has left, the latest first.
	BoundFromArgument = "x-bound-from"
)

// Site is what federation tells one end of a link from the others by.
type Site struct{ Cluster, VHost string }

// IsOn reports whether a message's or a binding's trail has been through the site.
func (s Site) IsOn(trail []message.Value) bool {
	return slices.ContainsFunc(trail, func(step message.Value) bool {
		fields, _ := step.AsTable()
		cluster, named := text(fields, "cluster-name")
		vhost, _ := text(fields, "vhost")
		return named && Site{cluster, vhost} == s
	})
}

// Admits reports whether a message with these encoded headers may cross a link to the site.
func (s Site) Admits(headers []byte, maxHops int64) bool {
	value, _ := message.FindField(headers, ReceivedFromHeader)
	trail, _ := value.AsArray()
	return int64(len(trail)) < maxHops && !s.IsOn(trail)
}

// federationMatcher is a fanout that spares the network what the downstream would drop.
type federationMatcher struct {
	bindingList
	downstream Site
	maxHops    int64
}

func newFederationMatcher(arguments message.Table) *federationMatcher {
	m := &federationMatcher{maxHops: integer(arguments, "x-max-hops").Value}
	m.downstream.Cluster, _ = text(arguments, "x-downstream-name")
	m.downstream.VHost, _ = text(arguments, "x-downstream-vhost")
	return m
}

func validateFederationArguments(arguments message.Table) error {
	if newFederationMatcher(arguments).maxHops < 1 {
		return wire.Errorf(wire.PreconditionFailed, "an %s exchange needs the argument x-max-hops, a positive integer", FederationType)
	}
	return nil
}

func (m *federationMatcher) match(r *route, key []byte) {
	if r.byKeyAlone = false; m.downstream.Admits(r.properties.Headers, m.maxHops) {
		m.bindingList.match(r, key)
	}
}
