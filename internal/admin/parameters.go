package admin

import (
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
)

// clusterID also tells the broker that it has had its first boot.
const clusterID = "internal_cluster_id"

func (c *call) parameterKey(component string) meta.Key {
	return (&meta.Parameter{VHost: c.vhost, Component: component, Name: c.name}).Key()
}

func describeParameter(p *meta.Parameter) definitions.Parameter {
	entry := definitions.ParameterOf(p)
	entry.Inactive = definitions.InactiveReason(p)
	return entry
}

// listParameters leaves out policies unless the path asks for them.
func listParameters(c *call) error {
	return replyWithAll(c, meta.KindParameter, func(p *meta.Parameter) bool {
		wanted := p.Component == c.component || c.component == "" && p.Component != meta.PolicyComponent
		return p.Component != "" && wanted && fits(c.vhost, p.VHost) && c.mayUse(p.VHost)
	}, describeParameter)
}

func getParameter(c *call) error { return replyWith(c, c.parameterKey(c.component), describeParameter) }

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
	parameter, err := convert(entry)
	if err != nil {
		return validationFailed(err)
	}
	return c.answerPut(c.define(parameter, nil))
}

func deleteParameter(c *call) error { return c.remove(c.parameterKey(c.component)) }

func listGlobalParameters(c *call) error {
	return replyWithAll(c, meta.KindParameter, func(p *meta.Parameter) bool { return p.Component == "" }, describeParameter)
}

func putGlobalParameter(c *call) error { return c.putValue(definitions.Parameter.GlobalEntity) }

// deleteGlobalParameter keeps the cluster's id: without it, the next boot would bring back the default user.
func deleteGlobalParameter(c *call) error {
	if c.name == clusterID {
		return badRequest(clusterID + " cannot be deleted")
	}
	return deleteParameter(c)
}

// Inactive is something that is stored but has no effect, or not all of it.
type Inactive struct {
	VHost     definitions.Text `json:"vhost"`
	Component string           `json:"component"`
	Name      definitions.Text `json:"name"`
	Reason    string           `json:"reason"`
}

func listInactive(c *call) error {
	keep := func(p *meta.Parameter) bool { return definitions.InactiveReason(p) != "" && c.mayObserve(p.VHost) }
	return replyWithAll(c, meta.KindParameter, keep, func(p *meta.Parameter) Inactive {
		return Inactive{definitions.Text(p.VHost), p.Component, definitions.Text(p.Name), definitions.InactiveReason(p)}
	})
}
