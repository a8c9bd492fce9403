package link

import "github.com/warrenmq/warren/internal/meta"

// specs lists the links that are defined now, of every kind.
func (m *Manager) specs() (all []spec) {
	all = append(all, m.shovelSpecs(m.Broker, m.Static)...)
	return append(all, m.federationSpecs(m.Broker)...)
}

// CheckParameter refuses a bad definition of a link, naming its key. Administrator says who sets it.
func (l Limits) CheckParameter(p *meta.Parameter, administrator bool) error {
	if p.Component == shovelComponent {
		return l.checkShovel(p, administrator)
	}
	return l.checkFederation(p, administrator)
}
