package admin

import (
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
)

// policyRoutes serves the policies of one component.
type policyRoutes string

func (component policyRoutes) list(c *call) error {
	return replyWithAll(c, meta.KindParameter, func(p *meta.Parameter) bool {
		return p.Component == string(component) && fits(c.vhost, p.VHost) && c.mayUse(p.VHost)
	}, definitions.PolicyOf)
}

func (component policyRoutes) get(c *call) error {
	return replyWith(c, c.parameterKey(string(component)), definitions.PolicyOf)
}

func (component policyRoutes) put(c *call) error {
	if c.vhostMissing() {
		return errVHostNotFound
	}
	entry, err := readObject[definitions.Policy](c, "pattern", "definition")
	if err != nil {
		return err
	}
	entry.VHost, entry.Name = definitions.Text(c.vhost), definitions.Text(c.name)
	return c.answerPut(c.define(c.setByCaller(entry.Entity(string(component))), nil))
}

func (component policyRoutes) delete(c *call) error {
	return c.remove(c.parameterKey(string(component)))
}
