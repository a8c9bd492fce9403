package routing

import (
	"fmt"
	"slices"

	"github.com/warrenmq/warren/internal/message"
)

const (
	// ReceivedFromHeader lists the brokers that a federated message has left, the latest first.
	ReceivedFromHeader = "x-received-from"
	// BoundFromArgument lists the brokers that a federated binding has left, the latest first.
	BoundFromArgument = "x-bound-from"
)

// Site is one end of a federation link.
type Site struct{ Cluster, VHost string }

// IsOn reports whether the site is among the brokers that a message or a binding has left.
func (s Site) IsOn(trail []message.Value) bool {
	return slices.ContainsFunc(trail, func(step message.Value) bool {
		fields, _ := step.AsTable()
		cluster, named := fields.Text("cluster-name")
		vhost, _ := fields.Text("vhost")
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

func newFederationMatcher(arguments message.Table) matcher {
	m := new(federationMatcher)
	m.maxHops, _ = arguments.Int("x-max-hops")
	m.downstream.Cluster, _ = arguments.Text("x-downstream-name")
	m.downstream.VHost, _ = arguments.Text("x-downstream-vhost")
	return m
}

func checkFederationArguments(arguments message.Table) error {
	if maxHops, _ := arguments.Int("x-max-hops"); maxHops < 1 {
		return fmt.Errorf("an %s exchange needs the argument x-max-hops, a positive integer", Federation)
	}
	return nil
}

func (m *federationMatcher) match(r *Route, key []byte) {
	r.ByKeyAlone = false
	if m.downstream.Admits(r.message.Properties.Headers, m.maxHops) {
		m.bindingList.match(r, key)
	}
}
