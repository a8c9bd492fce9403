package admin

import (
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

// Limits are those of a virtual host or of a user.
type Limits struct {
	VHost definitions.Text  `json:"vhost,omitempty"`
	User  definitions.Text  `json:"user,omitempty"`
	Value definitions.Table `json:"value"`
}

// Limit is the body that sets one limit. A negative value is no limit.
type Limit struct {
	Value *int64 `json:"value"`
}

type limitsChange func(message.Table) message.Table

// readLimit returns the change that a PUT asks for.
func (c *call) readLimit() (limitsChange, error) {
	limit, err := readObject[Limit](c, "value")
	if err == nil && limit.Value == nil {
		err = badRequest("value must be an integer")
	}
	return func(limits message.Table) message.Table {
		return limits.With(c.name, message.Int64(*limit.Value)).Sorted()
	}, err
}

func (c *call) dropLimit(limits message.Table) message.Table { return limits.Without(c.name) }

func listVHostLimits(c *call) error {
	keep := func(p *meta.Parameter) bool {
		return p.Component == meta.VHostLimitsComponent && fits(c.vhost, p.VHost) && len(definitions.LimitsOf(p)) > 0 && c.mayObserve(p.VHost)
	}
	return replyWithAll(c, meta.KindParameter, keep, func(p *meta.Parameter) Limits {
		return Limits{VHost: definitions.Text(p.VHost), Value: definitions.LimitsOf(p)}
	})
}

func putVHostLimit(c *call) error {
	change, err := c.readLimit()
	if err != nil {
		return err
	}
	return c.changeVHostLimits(change)
}

func deleteVHostLimit(c *call) error { return c.changeVHostLimits(c.dropLimit) }

func (c *call) changeVHostLimits(change limitsChange) error {
	err := c.broker.Definitions.Update(definitions.LimitsEntity(c.vhost, nil).Key(), func(present meta.Entity) (meta.Entity, error) {
		var limits message.Table
		if present != nil {
			limits = message.Table(definitions.LimitsOf(present.(*meta.Parameter)))
		}
		return definitions.LimitsEntity(c.vhost, definitions.Table(change(limits))), nil
	})
	return c.answerPut(false, refusal(err))
}

func listUserLimits(c *call) error {
	keep := func(u *meta.User) bool {
		return fits(c.user, u.Name) && len(u.Limits) > 0 && (c.has(tagMonitoring) || u.Name == c.caller.Name)
	}
	return replyWithAll(c, meta.KindUser, keep, func(u *meta.User) Limits {
		return Limits{User: definitions.Text(u.Name), Value: definitions.Table(u.Limits)}
	})
}

func putUserLimit(c *call) error {
	change, err := c.readLimit()
	if err != nil {
		return err
	}
	return c.changeUserLimits(change, badRequest("no_such_user"))
}

func deleteUserLimit(c *call) error { return c.changeUserLimits(c.dropLimit, errNotFound) }

func (c *call) changeUserLimits(change limitsChange, ifMissing error) error {
	err := c.broker.Definitions.Update(meta.UserKey(c.user), func(present meta.Entity) (meta.Entity, error) {
		if present == nil {
			return nil, ifMissing
		}
		user := *present.(*meta.User)
		user.Limits = change(user.Limits)
		return &user, nil
	})
	return c.answerPut(false, refusal(err))
}
