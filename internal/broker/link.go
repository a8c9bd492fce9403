package broker

import (
	"slices"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/meta"
)

// This file is what shovels and federation need of the broker.

// Changed closes at the next change of the metadata.
func (b *Broker) Changed() <-chan struct{} { return b.changed.Next() }

// committed follows each command of the metadata.
func (b *Broker) committed() {
	b.repolice()
	b.commits.Add(1)
	b.changed.Raise()
}

func (b *Broker) checkParameter(p *meta.Parameter, lookup func(meta.Key) meta.Entity) error {
	if b.options.CheckParameter == nil || len(p.JSON) > maxParameterBytes {
		return nil
	}
	setter, _ := lookup(meta.UserKey(p.User)).(*meta.User)
	return b.options.CheckParameter(p, p.User == "" || setter != nil && slices.Contains(setter.Tags, "administrator"))
}

// ConnectLink is Connect for a link's end. With no user it has every permission in the virtual host.
func (b *Broker) ConnectLink(userName, vhostName string, client Client) (*Session, error) {
	if userName != "" {
		return b.Connect(userName, vhostName, client)
	} else if err := b.Serving(); err != nil {
		return nil, err
	}
	all := permissionPattern(".*")
	operator := &user{definition: &meta.User{Tags: []string{"impersonator"}}, access: map[string]*rights{vhostName: {all, all, all}}}
	b.meta.Lock()
	defer b.meta.Unlock()
	if b.vhosts[vhostName] == nil {
		return nil, wire.Errorf(wire.NotAllowed, "vhost %s not found", vhostName)
	}
	return b.openSession(operator, b.vhosts[vhostName], client), nil
}
