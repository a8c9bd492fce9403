//go:build external && linux

//nolint:bodyclose // holeDriver.answers closes each body, which the linter does not follow.
package tools

import (
	"net/http"
	"testing"
	"time"

	hole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/warrenmq/warren/tests/internal/client"
)

const linksVHost = "hole/links"

var linkPlugins = []string{"rabbitmq_shovel", "rabbitmq_shovel_management", "rabbitmq_federation", "rabbitmq_federation_management"}

func driveLinksWithRabbitHole(t *testing.T, b broker) {
	h := newHole(t, b, "guest", "guest")
	h.created(h.PutVhost(linksVHost, hole.VhostSettings{}))
	h.shovel()
	h.federate()
	h.done(h.DeleteVhost(linksVHost))
}

func (h holeDriver) shovel() {
	uri := hole.URISet{amqpURL(h.broker, "guest", "guest", linksVHost)}
	h.created(h.DeclareShovel(linksVHost, "s", hole.ShovelDefinition{
		SourceURI: uri, SourceQueue: "from", SourcePrefetchCount: 10, SourceDeleteAfter: "never",
		DestinationURI: uri, DestinationQueue: "to", AckMode: "on-confirm", ReconnectDelay: 1,
	}))
	client.Equal(h.t, "the source", call(h.GetShovel(linksVHost, "s")).must(h).Definition.SourceURI, uri)
	client.Equal(h.t, "the listed shovel", only(h, h.ListShovelsIn, linksVHost).Name, "s")
	has(h, call(h.ListShovels()), func(s hole.ShovelInfo) bool { return s.Vhost == linksVHost })
	status := client.Await(h.t, "a running shovel", func() (hole.ShovelStatus, bool) {
		s := only(h, h.ListShovelStatus, linksVHost)
		return s, s.State == "running"
	})
	client.Equal(h.t, "the status", []string{status.Name, status.Vhost, status.Type}, []string{"s", linksVHost, "dynamic"})
	call(time.Parse("2006-01-02 15:4:5", status.Timestamp)).must(h)
	h.done(h.DeleteShovel(linksVHost, "s"))
	call(h.GetShovel(linksVHost, "s")).failsWith(h, http.StatusNotFound)
}

func (h holeDriver) federate() {
	h.created(h.PutFederationUpstream(linksVHost, "u", hole.FederationDefinition{
		Uri: hole.URISet{amqpURL(h.broker, "guest", "guest", linksVHost)}, Exchange: "amq.fanout", MaxHops: 2, PrefetchCount: 10, AckMode: "on-confirm", ReconnectDelay: 1,
	}))
	client.Equal(h.t, "max-hops", call(h.GetFederationUpstream(linksVHost, "u")).must(h).Definition.MaxHops, 2)
	client.Equal(h.t, "the listed upstream", only(h, h.ListFederationUpstreamsIn, linksVHost).Name, "u")
	h.created(h.PutPolicy(linksVHost, "f", hole.Policy{Pattern: `^amq\.direct$`, ApplyTo: "exchanges", Definition: hole.PolicyDefinition{"federation-upstream": "u"}}))
	link := client.Await(h.t, "a running link", func() (client.Object, bool) {
		l := only(h, h.ListFederationLinksIn, linksVHost)
		return l, l["status"] == "running"
	})
	for key, want := range map[string]string{"vhost": linksVHost, "type": "exchange", "exchange": "amq.direct", "upstream": "u", "upstream_exchange": "amq.fanout"} {
		client.Equal(h.t, key, link[key], any(want))
	}
	has(h, call(h.ListFederationLinks()), func(l client.Object) bool { return l["id"] == link["id"] })
	api(h.t, h.broker).Delete(client.Path("federation-links", "vhost", linksVHost, link["id"].(string), link["node"].(string), "restart"))
	h.done(h.DeleteFederationUpstream(linksVHost, "u"))
	client.Eventually(h.t, "no link", func() bool { return len(call(h.ListFederationLinksIn(linksVHost)).must(h)) == 0 })
}
