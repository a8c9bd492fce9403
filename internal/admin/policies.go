package admin

import (
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
)

// policyRoutes serves the policies of one component.
type policyRoutes string

func (component policyRoutes) list(c *call) error {
	return replyWithAll(c, meta.KindParameter, func(p *meta.Parameter) bool {
		return p.Component == string(component) && fits(c.path.vhost, p.VHost) && c.rights.mayUse(p.VHost)
	}, definitions.PolicyOf)
}

func (component policyRoutes) get(c *call) error {
	return replyWith(c, c.path.parameterKey(string(component)), definitions.PolicyOf)
}

func (component policyRoutes) put(c *call) error {
	if c.vhostMissing() {
		return errVHostNotFound
	}
	entry, err := readObject[definitions.Policy](c, "pattern", "definition")
	if err != nil {
		return err
	}
	entry.VHost, entry.Name = definitions.Text(c.path.vhost), definitions.Text(c.path.name)
	return c.response.answerPut(define(c, c.rights.setByCaller(entry.Entity(string(component))), nil))
}

func (component policyRoutes) delete(c *call) error {
	return undefine(c, c.path.parameterKey(string(component)))
}
