package admin

import (
	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
)

// listParameters leaves out policies unless the path asks for them.
func listParameters(c *call) error {
	return replyWithAll(c, meta.KindParameter, func(p *meta.Parameter) bool {
		wanted := p.Component == c.path.component || c.path.component == "" && p.Component != meta.PolicyComponent
		return p.Component != "" && wanted && fits(c.path.vhost, p.VHost) && c.rights.mayUse(p.VHost)
	}, c.rights.describeParameter)
}

func getParameter(c *call) error {
	return replyWith(c, c.path.parameterKey(c.path.component), c.rights.describeParameter)
}

func putParameter(c *call) error {
	if c.vhostMissing() {
		return errVHostNotFound
	}
	return putValue(c, definitions.Parameter.Entity)
}

func putValue(c *call, convert func(definitions.Parameter) (*meta.Parameter, error)) error {
	entry, err := readObject[definitions.Parameter](c, "value")
	if err != nil {
		return err
	}
	entry.VHost, entry.Component, entry.Name = definitions.Text(c.path.vhost), c.path.component, definitions.Text(c.path.name)
	entry.User = definitions.Text(c.rights.author()) // Never the body's, as a link has this user's permissions.
	if definitions.IsLink(entry.Component) && entry.User == auth.Nobody {
		return require(false, "A link runs with its author's stored permissions, so only a stored user or an administrator may set one")
	}
	parameter, err := convert(entry)
	if err != nil {
		return validationFailed(err)
	}
	return c.response.answerPut(define(c, c.rights.setByCaller(parameter), nil))
}

func deleteParameter(c *call) error { return removeParameter(c, c.path.parameterKey(c.path.component)) }

func listGlobalParameters(c *call) error {
	return replyWithAll(c, meta.KindParameter, func(p *meta.Parameter) bool { return p.Component == "" }, definitions.ParameterOf)
}

func putGlobalParameter(c *call) error { return putValue(c, definitions.Parameter.GlobalEntity) }

// deleteGlobalParameter keeps the cluster's id: without it, the next boot would bring back the default user.
func deleteGlobalParameter(c *call) error {
	if c.path.name == definitions.ClusterID {
		return badRequest(definitions.ClusterID + " cannot be deleted")
	}
	return deleteParameter(c)
}
