package admin

import (
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
)

func (c *call) parameterKey(component string) meta.Key {
	return (&meta.Parameter{VHost: c.vhost, Component: component, Name: c.name}).Key()
}

// listParameters leaves out policies unless the path asks for them.
func listParameters(c *call) error {
	return replyWithAll(c, meta.KindParameter, func(p *meta.Parameter) bool {
		wanted := p.Component == c.component || c.component == "" && p.Component != meta.PolicyComponent
		return p.Component != "" && wanted && fits(c.vhost, p.VHost) && c.mayUse(p.VHost)
	}, c.describeParameter)
}

func getParameter(c *call) error {
	return replyWith(c, c.parameterKey(c.component), c.describeParameter)
}

func putParameter(c *call) error {
	if c.vhostMissing() {
		return errVHostNotFound
	}
	return c.putValue(definitions.Parameter.Entity)
}

func (c *call) putValue(convert func(definitions.Parameter) (*meta.Parameter, error)) error {
	entry, err := readObject[definitions.Parameter](c, "value")
	if err != nil {
		return err
	}
	entry.VHost, entry.Component, entry.Name = definitions.Text(c.vhost), c.component, definitions.Text(c.name)
	entry.User = definitions.Text(c.caller.Name) // Never the body's, as a link has this user's permissions.
	parameter, err := convert(entry)
	if err != nil {
		return validationFailed(err)
	}
	return c.answerPut(c.define(c.setByCaller(parameter), nil))
}

func deleteParameter(c *call) error { return c.removeParameter(c.parameterKey(c.component)) }

func listGlobalParameters(c *call) error {
	return replyWithAll(c, meta.KindParameter, func(p *meta.Parameter) bool { return p.Component == "" }, definitions.ParameterOf)
}

func putGlobalParameter(c *call) error { return c.putValue(definitions.Parameter.GlobalEntity) }

// deleteGlobalParameter keeps the cluster's id: without it, the next boot would bring back the default user.
func deleteGlobalParameter(c *call) error {
	if c.name == definitions.ClusterID {
		return badRequest(definitions.ClusterID + " cannot be deleted")
	}
	return deleteParameter(c)
}
