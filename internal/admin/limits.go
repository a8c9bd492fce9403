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
func readLimit(c *call) (limitsChange, error) {
	limit, err := readObject[Limit](c, "value")
	if err == nil && limit.Value == nil {
		err = badRequest("value must be an integer")
	}
	return func(limits message.Table) message.Table {
		return limits.With(c.path.name, message.Int64(*limit.Value)).Sorted()
	}, err
}

func (p path) dropLimit(limits message.Table) message.Table { return limits.Without(p.name) }

func listVHostLimits(c *call) error {
	keep := func(p *meta.Parameter) bool {
		return p.Component == meta.VHostLimitsComponent && fits(c.path.vhost, p.VHost) && len(definitions.LimitsOf(p)) > 0 && c.rights.mayObserve(p.VHost)
	}
	return replyWithAll(c, meta.KindParameter, keep, func(p *meta.Parameter) Limits {
		return Limits{VHost: definitions.Text(p.VHost), Value: definitions.LimitsOf(p)}
	})
}

func putVHostLimit(c *call) error {
	change, err := readLimit(c)
	if err != nil {
		return err
	}
	return changeVHostLimits(c, change)
}

func deleteVHostLimit(c *call) error { return changeVHostLimits(c, c.path.dropLimit) }

func changeVHostLimits(c *call, change limitsChange) error {
	err := c.broker.Definitions.Update(definitions.LimitsEntity(c.path.vhost, nil).Key(), func(present meta.Entity) (meta.Entity, error) {
		var limits message.Table
		if present != nil {
			limits = message.Table(definitions.LimitsOf(present.(*meta.Parameter)))
		}
		return definitions.LimitsEntity(c.path.vhost, definitions.Table(change(limits))), nil
	})
	return c.response.answerPut(false, refusal(err))
}

func listUserLimits(c *call) error {
	keep := func(u *meta.User) bool {
		return fits(c.path.user, u.Name) && len(u.Limits) > 0 && (c.rights.has(tagMonitoring) || u.Name == c.rights.principal.Name)
	}
	return replyWithAll(c, meta.KindUser, keep, func(u *meta.User) Limits {
		return Limits{User: definitions.Text(u.Name), Value: definitions.Table(u.Limits)}
	})
}

func putUserLimit(c *call) error {
	change, err := readLimit(c)
	if err != nil {
		return err
	}
	return changeUserLimits(c, change, badRequest("no_such_user"))
}

func deleteUserLimit(c *call) error { return changeUserLimits(c, c.path.dropLimit, errNotFound) }

func changeUserLimits(c *call, change limitsChange, ifMissing error) error {
	err := c.broker.Definitions.Update(meta.UserKey(c.path.user), func(present meta.Entity) (meta.Entity, error) {
		if present == nil {
			return nil, ifMissing
		}
		user := *present.(*meta.User)
		user.Limits = change(user.Limits)
		return &user, nil
	})
	return c.response.answerPut(false, refusal(err))
}
