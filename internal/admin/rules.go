package admin

import (
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
)

// A rule says whether the user may take a route. Each route in routes.go names one.

func anyTag(*call) error { return nil }

func administrator(c *call) error {
	return require(c.rights.has(tagAdministrator), "Not administrator user")
}

func monitor(c *call) error { return require(c.rights.has(tagMonitoring), "Not monitor user") }

func vhostMember(c *call) error {
	return require(c.rights.mayUse(c.path.vhost) || c.vhostMissing(), "User not authorised to access virtual host")
}

func vhostObserver(c *call) error {
	return require(c.rights.mayObserve(c.path.vhost) || c.vhostMissing(), "User not authorised to access virtual host")
}

// selfOr admits the path's user, and those with a tag.
func selfOr(tag string) func(*call) error {
	return func(c *call) error { return c.rights.requireSelfOr(tag, c.path.user) }
}

func policymaker(c *call) error {
	allowed := c.rights.has(tagPolicymaker) && (c.path.vhost == "" || c.rights.mayUse(c.path.vhost) || c.vhostMissing())
	return require(allowed, "User not authorised to access object")
}

// parameterWriter keeps a policymaker from lifting, as parameters, the limits that an administrator set.
func parameterWriter(c *call) error {
	if err := policymaker(c); err != nil || c.path.component != meta.OperatorPolicyComponent && c.path.component != meta.VHostLimitsComponent {
		return err
	}
	return administrator(c)
}

// globalParameterWriter keeps from a policymaker the parameters that the broker acts on.
func globalParameterWriter(c *call) error {
	if c.path.name == clusterNameParameter || definitions.IsInternal(c.path.name) {
		return administrator(c)
	}
	return policymaker(c)
}
