package meta

// Components of parameters that the broker acts on.
const (
	PolicyComponent         = "policy"
	OperatorPolicyComponent = "operator_policy"
	VHostLimitsComponent    = "vhost-limits"
)

// Parameter is a named JSON value, as RabbitMQ keeps policies, limits and links.
// A global one has no virtual host and no component.
type Parameter struct {
	VHost, Component, Name, JSON string
	// User set it, and a link that it defines has that user's permissions. Empty stands for the operator.
	User string
	// Stopped keeps the link that it defines from running.
	Stopped bool
}

// Key implements Entity.
func (p *Parameter) Key() Key { return Key{KindParameter, p.VHost, p.Name, p.Component} }

// Parents implements Entity.
func (p *Parameter) Parents() []Key {
	if p.Component == "" {
		return nil
	}
	return []Key{VHostKey(p.VHost)}
}

func (p *Parameter) fields(c *codec) {
	c.text(&p.VHost, &p.Component, &p.Name, &p.JSON, &p.User)
	c.flags(&p.Stopped)
}
