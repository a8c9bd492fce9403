package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/stats"
)

// federationSpecs has a link from each upstream that a policy gives an exchange or a queue.
func (l Limits) federationSpecs(b *broker.Broker) (specs []spec) {
	federated := b.Federated()
	if len(federated) == 0 {
		return nil
	}
	parameters, cluster := b.List(meta.KindParameter), b.ClusterName()
	chosen := map[*broker.Upstreams][]chosenUpstream{}
	for _, f := range federated {
		key := keyOfFederated(f)
		if _, known := chosen[f.Upstreams]; !known {
			chosen[f.Upstreams] = l.chooseUpstreams(parameters, key.VHost, f.Upstreams)
		}
		for _, c := range chosen[f.Upstreams] {
			specs = append(specs, c.spec(f, broker.Site{Cluster: cluster, VHost: key.VHost}))
		}
	}
	return specs
}

func keyOfFederated(f broker.Federated) meta.Key {
	if f.Exchange != nil {
		return f.Exchange.Key()
	}
	return f.Queue.Key()
}

// chosenUpstream is an upstream that a policy has chosen.
type chosenUpstream struct {
	upstream
	// fault is why a stored upstream cannot run, as when the allowed hosts have changed.
	fault error
}

func (l Limits) chooseUpstreams(parameters []meta.Entity, vhost string, wanted *broker.Upstreams) (chosen []chosenUpstream) {
	defined := map[string]chosenUpstream{}
	var set *meta.Parameter
	for _, entity := range parameters {
		switch p := entity.(*meta.Parameter); {
		case p.VHost != vhost:
		case p.Component == upstreamSetComponent && p.Name == wanted.Set:
			set = p
		case p.Component == upstreamComponent:
			u, err := l.parseUpstream(p, true) // Who may name files was checked when it was set.
			defined[p.Name] = chosenUpstream{u, err}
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
			c.upstream = c.amendedBy(member, set.User)
			for n := 2; taken[c.name]; n++ {
				c.name = fmt.Sprintf("%s (%d)", member.upstream, n)
			}
			chosen, taken[c.name] = append(chosen, c), true
		}
	}
	return chosen
}

func (c chosenUpstream) spec(f broker.Federated, here broker.Site) spec {
	s := spec{
		LinkID: stats.LinkID{VHost: here.VHost, Name: keyOfFederated(f).Name, Upstream: c.name},
		user:   c.user, reconnectDelay: c.reconnectDelay(),
	}
	if f.Exchange != nil {
		link := &exchangeLink{upstream: c.upstream, here: here, downstream: f.Exchange}
		link.exchange = cmp.Or(c.exchange, s.Name)
		s.Kind, s.Details, s.run = stats.FederatedExchange, map[string]string{"upstream_exchange": link.exchange}, link.run
		if s.fingerprint = here.Cluster + c.definition + string(meta.Encode(f.Exchange)); !c.keepsResources && c.fault == nil {
			s.removed = link.removeBuffer
		}
	} else {
		link := &queueLink{upstream: c.upstream, downstream: f.Queue}
		link.queue = cmp.Or(c.queue, s.Name)
		s.Kind, s.Details, s.run = stats.FederatedQueue, map[string]string{"upstream_queue": link.queue, "consumer_tag": consumerTag}, link.run
		if s.fingerprint = c.definition + f.Queue.Log.String(); f.Queue.AutoDelete {
			c.fault = errAutoDelete
		}
	}
	if c.fault != nil {
		s.reconnectDelay, s.run = -1, func(context.Context, *attempt) error { return c.fault }
	} else {
		s.Details["uri"] = c.uris[0].String()
	}
	return s
}

// dialEnds connects to the upstream, and to the link's own virtual host.
func (u *upstream) dialEnds(a *attempt) (from, to Conn, err error) {
	if from, err = a.dial(u.uris); err == nil {
		to, err = a.dial([]URI{{Local: true}})
	}
	return from, to, err
}

func siteOf(c Conn, ownVHost string) broker.Site {
	return broker.Site{Cluster: c.ClusterName(), VHost: cmp.Or(c.URI().VHost, ownVHost)}
}

// isOwnVHost does not go by the cluster's name, which a broker may share with the one that it replaces.
func isOwnVHost(c Conn, vhost string) bool {
	return c.URI().Local && siteOf(c, vhost).VHost == vhost
}

// vouch removes a user-id that only the upstream has checked, unless it is trusted.
func (u *upstream) vouch(p *wire.Properties) {
	if !u.trustUserID {
		p.Flags &^= wire.FlagUserID
	}
}

// stepFrom begins an entry of x-received-from. Kind is exchange or queue.
func stepFrom(c Conn, kind, name string) wire.Table {
	return wire.Table{{Name: "uri", Value: wire.String(c.URI().String())}, {Name: kind, Value: wire.String(name)}}
}

func trailOf(table wire.Table, name string) []wire.Value {
	value, _ := table.Get(name)
	trail, _ := value.AsArray()
	return trail
}

func withStep(table wire.Table, name string, step wire.Value, trail []wire.Value) wire.Table {
	return table.With(name, wire.Array(append([]wire.Value{step}, trail...)...))
}

func refusedWith(err error, codes ...uint16) bool {
	refusal, is := errors.AsType[*wire.Error](err)
	return is && slices.Contains(codes, refusal.Code)
}
