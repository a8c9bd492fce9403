package link

import (
	"cmp"
	"fmt"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/routing"
	"github.com/warrenmq/warren/internal/stats"
)

// federationSpecs has a link from each upstream that a policy gives an exchange or a queue.
func (l Limits) federationSpecs(b *broker.Broker) (specs []spec) {
	federated := b.Definitions.Federated()
	if len(federated) == 0 {
		return nil
	}
	parameters, cluster := b.Definitions.List(meta.KindParameter), b.ClusterName()
	chosen := map[*policy.Upstreams][]chosenUpstream{}
	for _, f := range federated {
		key := keyOfFederated(f)
		if _, known := chosen[f.Upstreams]; !known {
			chosen[f.Upstreams] = l.chooseUpstreams(parameters, key.VHost, f.Upstreams)
		}
		for _, c := range chosen[f.Upstreams] {
			specs = append(specs, c.spec(b, f, routing.Site{Cluster: cluster, VHost: key.VHost}))
		}
	}
	return specs
}

func keyOfFederated(f policy.Federated) meta.Key {
	if f.Exchange != nil {
		return f.Exchange.Key()
	}
	return f.Queue.Key()
}

// chosenUpstream is an upstream that a policy has chosen.
type chosenUpstream struct {
	upstream
	parameter *meta.Parameter
	// fault is why a stored upstream cannot run, as when the allowed hosts have changed.
	fault error
	// setUser set the upstream set that chose it, if any. Amended says that the set overrides a key.
	setUser string
	amended bool
}

func (l Limits) chooseUpstreams(parameters []meta.Entity, vhost string, wanted *policy.Upstreams) (chosen []chosenUpstream) {
	defined := map[string]chosenUpstream{}
	var set *meta.Parameter
	for _, entity := range parameters {
		switch p := entity.(*meta.Parameter); {
		case p.VHost != vhost:
		case p.Component == upstreamSetComponent && p.Name == wanted.Set:
			set = p
		case p.Component == upstreamComponent:
			u, err := l.parseUpstream(p, true) // Who may name files was checked when it was set.
			defined[p.Name] = chosenUpstream{upstream: u, parameter: p, fault: err}
			if wanted.Set == everyUpstream || p.Name == wanted.Name || wanted.Matches != nil && wanted.Matches(p.Name) {
				chosen = append(chosen, defined[p.Name])
			}
		}
	}
	if set == nil || wanted.Set == everyUpstream {
		return chosen
	}
	return membersOf(set, defined)
}

// membersOf numbers an upstream that a set lists again, as each link needs a name of its own.
func membersOf(set *meta.Parameter, defined map[string]chosenUpstream) (chosen []chosenUpstream) {
	members, _ := parseUpstreamSet(set) // It was checked when it was set.
	taken := map[string]bool{}
	for _, member := range members {
		if c, exists := defined[member.upstream]; exists {
			c.upstream, c.setUser, c.amended = c.amendedBy(member), set.User, len(member.overrides) > 0
			for n := 2; taken[c.name]; n++ {
				c.name = fmt.Sprintf("%s (%d)", member.upstream, n)
			}
			chosen = append(chosen, c)
			taken[c.name] = true
		}
	}
	return chosen
}

func (c chosenUpstream) spec(b *broker.Broker, f policy.Federated, here routing.Site) spec {
	authors := []string{c.parameter.User, c.setUser, f.PolicyUser}
	s := spec{
		LinkID:    stats.LinkID{VHost: here.VHost, Name: keyOfFederated(f).Name, Upstream: c.name},
		definedBy: c.parameter.Key(), owner: c.owner(b, authors), reconnectDelay: c.reconnectDelay(), fault: c.fault,
	}
	source := meta.Key{Kind: keyOfFederated(f).Kind}
	if f.Exchange != nil {
		link := &exchangeLink{upstream: c.upstream, here: here, downstream: f.Exchange}
		link.exchange = cmp.Or(c.exchange, s.Name)
		s.Kind, s.Details, s.run = stats.FederatedExchange, map[string]string{"upstream_exchange": link.exchange}, link.run
		s.fingerprint, source.Name = here.Cluster+c.definition+string(meta.Encode(f.Exchange)), link.exchange
		// It has no id: after a change of the cluster's name, the old buffer may be the one that another cluster uses.
		s.buffer = &buffer{uris: c.uris, name: link.bufferAt, detach: link.detachBuffer, outlivesLink: c.keepsResources}
	} else {
		link := &queueLink{upstream: c.upstream, downstream: f.Queue}
		link.queue = cmp.Or(c.queue, s.Name)
		s.Kind, s.Details, s.run = stats.FederatedQueue, map[string]string{"upstream_queue": link.queue, "consumer_tag": consumerTag}, link.run
		s.fingerprint, source.Name = c.definition+f.Queue.Log.String(), link.queue
		if f.Queue.AutoDelete {
			s.fault = errAutoDelete
		}
	}
	s.Details["upstream_parameter"] = c.parameter.Name
	if c.fault == nil {
		s.Details["uri"] = c.uris[0].String()
		s.fault = cmp.Or(s.fault, c.checkAuthors(b, authors, source, here.VHost))
	}
	if c.parameter.Stopped {
		s.fault = errStopped
	}
	return s
}

// owner is the upstream's user, or the user of a set that amends it, who could otherwise aim another's rights at any
// name. A link is an administrator's only if each of its authors, who set its upstream, its set and its policy, is one.
func (c chosenUpstream) owner(b *broker.Broker, authors []string) owner {
	o := owner{user: c.parameter.User, administrator: true}
	if c.amended && !isAdministrator(b, c.setUser) {
		o.user = c.setUser
	}
	for _, author := range authors {
		o.administrator = o.administrator && isAdministrator(b, author)
	}
	return o
}

// checkAuthors refuses a link that would read, on this broker and without a login of its own, what one of its authors may not.
func (c chosenUpstream) checkAuthors(b *broker.Broker, authors []string, source meta.Key, ownVHost string) error {
	for _, uri := range c.uris {
		if !uri.Local || uri.User != "" {
			continue
		}
		source.VHost = cmp.Or(uri.VHost, ownVHost)
		for _, author := range authors {
			if isAdministrator(b, author) {
				continue
			}
			if err := broker.CheckRight(b.Users.Principal(author), auth.Read, source); err != nil {
				return asRemote(err)
			}
		}
	}
	return nil
}

// pump connects to the upstream, and to the link's own virtual host.
func (u *upstream) pump(a *attempt) (p Pump, err error) {
	connect := func() (Conn, error) { return a.dial([]URI{{Local: true}}) }
	p = Pump{Prefetch: int(u.prefetch), Meter: a.meter, Redial: a.redialer(connect)}
	p.From, err = a.dial(u.uris)
	if err == nil {
		p.To, err = connect()
	}
	return p, err
}

func siteOf(c Conn, ownVHost string) routing.Site {
	return routing.Site{Cluster: c.ClusterName(), VHost: cmp.Or(c.URI().VHost, ownVHost)}
}

// isOwnVHost does not go by the cluster's name, which a broker may share with the one that it replaces.
func isOwnVHost(c Conn, vhost string) bool {
	return c.URI().Local && siteOf(c, vhost).VHost == vhost
}

// vouch removes a user-id that only the upstream has checked, unless it is trusted.
func (u *upstream) vouch(m *message.Message, p message.Properties) {
	if !u.trustUserID && p.Has(message.FlagUserID) {
		p.Flags &^= message.FlagUserID
		m.Properties = p.Append(nil)
	}
}

// stepFrom begins an entry of x-received-from. Kind is exchange or queue.
func stepFrom(c Conn, kind, name string) message.Table {
	return message.Table{{Name: "uri", Value: message.String(c.URI().String())}, {Name: kind, Value: message.String(name)}}
}

func trailOf(table message.Table, name string) []message.Value {
	value, _ := table.Get(name)
	trail, _ := value.AsArray()
	return trail
}

func withStep(table message.Table, name string, step message.Value, trail []message.Value) message.Table {
	return table.With(name, message.Array(append([]message.Value{step}, trail...)...))
}
