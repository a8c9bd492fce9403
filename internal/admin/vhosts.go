package admin

import (
	"cmp"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
)

type vhostStatus struct {
	definitions.VHost
	Tracing bool `json:"tracing"`
}

func (c *call) describeVHost(v *meta.VHost) vhostStatus {
	effective := *v
	effective.DefaultQueueType = cmp.Or(v.DefaultQueueType, c.broker.DefaultQueueType())
	return vhostStatus{VHost: definitions.VHostOf(&effective)}
}

func listVHosts(c *call) error {
	return replyWithAll(c, meta.KindVHost, func(v *meta.VHost) bool { return c.mayObserve(v.Name) }, c.describeVHost)
}

func getVHost(c *call) error { return replyWith(c, meta.VHostKey(c.vhost), c.describeVHost) }

// putVHost gives a new virtual host's creator every permission in it, as RabbitMQ does.
func putVHost(c *call) error {
	entry, err := readObject[definitions.VHost](c)
	if err != nil {
		return err
	}
	entry.Name = definitions.Text(c.vhost)
	entities, created := []meta.Entity{entry.Entity()}, c.vhostMissing()
	if created {
		entities = append(entities, &meta.Permission{VHost: c.vhost, User: c.caller.Name, Configure: ".*", Write: ".*", Read: ".*"})
	}
	return c.answerPut(created, refusal(c.broker.Define(entities...)))
}

func deleteVHost(c *call) error { return c.remove(meta.VHostKey(c.vhost)) }
