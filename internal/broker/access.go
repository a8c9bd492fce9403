package broker

import (
	"cmp"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/routing"
)

// access is a principal in a virtual host. Its checks take no lock of the broker's.
// They may wait for another server, so none is made under such a lock unless it has just been made without.
type access struct {
	principal *auth.Principal
	vhost     *vhost
}

// accessOfUser is for an operator's call, which names its user as it may come through another node.
func accessOfUser(users *auth.Directory, call *Inspection, v *vhost) (access, error) {
	name := call.User
	if call.Voucher != nil {
		return access{principal: call.Voucher.Principal(name, v.name), vhost: v}, nil
	}
	if !users.Has(name) {
		return access{}, Errorf(AccessDenied, "user '%s' is deleted", name)
	}
	return access{principal: users.Principal(name), vhost: v}, nil
}

// CheckRight refuses a principal that lacks a right on a queue or an exchange, whether or not it exists.
func CheckRight(p *auth.Principal, needed auth.Right, key meta.Key) error {
	if key.Kind == meta.KindExchange {
		return checkRight(p, needed, exchangeNamed(key.VHost, key.Name))
	}
	return checkRight(p, needed, queueNamed(key.VHost, key.Name))
}

func checkRight(p *auth.Principal, needed auth.Right, r resource) error {
	if r == exchangeNamed(r.vhost, "") {
		r.name = "amq.default" // That is the default exchange's name in permissions.
	}
	if !p.May(needed, auth.Resource{Kind: r.kind, VHost: r.vhost, Name: r.name}) {
		return Errorf(AccessDenied, "%s access to %s refused for user '%s'", needed, r, p.Name)
	}
	return nil
}

// check refuses a right that the principal lacks.
func (a access) check(needed auth.Right, r resource) error { return checkRight(a.principal, needed, r) }

// checkForwarding refuses to have messages go on from a queue or an exchange to an
// exchange that an argument names, unless the principal could move them there itself.
func (a access) checkForwarding(from resource, arguments message.Table, argument string) error {
	to, set := arguments.Text(argument)
	if !set {
		return nil
	}
	return cmp.Or(a.check(auth.Read, from), a.check(auth.Write, exchangeNamed(from.vhost, to)))
}

// topicPermission returns what limits the principal's routing keys on an exchange, or nil.
func (a access) topicPermission(x *exchange) auth.TopicRule {
	if routing.TypeOf(x.definition) != routing.Topic {
		return nil
	}
	return a.principal.Topics(a.vhost.name, x.definition.Name)
}

// checkBindingKey refuses a binding from an exchange by a key that the principal may not read. The exchange may be nil.
func (a access) checkBindingKey(from *exchange, key string) error {
	if from == nil {
		return nil
	}
	if allows := a.topicPermission(from); allows != nil && !allows(auth.Read, key) {
		return a.topicRefusal(auth.Read, from, key)
	}
	return nil
}

func (a access) topicRefusal(needed auth.Right, x *exchange, key string) error {
	return Errorf(AccessDenied, "%s access to topic '%s' in %s refused for user '%s'", needed, key, x.resource(), a.principal.Name)
}
