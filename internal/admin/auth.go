package admin

import (
	"net/http"
	"net/netip"
	"net/url"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
)

const (
	tagAdministrator = auth.AdministratorTag
	tagMonitoring    = "monitoring"
	tagPolicymaker   = "policymaker"
	tagManagement    = "management"
)

// authenticate admits a user who has any of the four tags.
func (c *call) authenticate() error {
	// The spelling differs from require's, as it does in RabbitMQ.
	failed := &Error{http.StatusUnauthorized, "not_authorized", "Login failed"}
	name, password, given := c.request.BasicAuth()
	if !given {
		// A script says X-Requested-With to keep the browser's own login dialog away.
		if c.request.Header["X-Requested-With"] == nil {
			c.writer.Header().Set("WWW-Authenticate", `Basic realm="Warren Management"`)
		}
		return failed
	}
	principal, err := c.broker.Users.Authenticate(auth.Credentials{User: name, Password: password, Loopback: isLocal(c.request)})
	if err != nil {
		c.options.Logger.Warn("HTTP login refused", "client", c.request.RemoteAddr, "error", err)
		return failed
	}
	c.caller = principal
	return require(c.has(tagManagement) || c.has(tagPolicymaker) || c.has(tagMonitoring), "Not management user")
}

// isLocal reports whether a request comes from this machine: not through a
// proxy, nor from a web page whose own host name has been pointed here.
func isLocal(r *http.Request) bool {
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Real-Ip"} {
		if r.Header[name] != nil {
			return false
		}
	}
	if r.Header["Origin"] != nil || r.Header["Referer"] != nil {
		host := (&url.URL{Host: r.Host}).Hostname()
		if address, _ := netip.ParseAddr(host); host != "localhost" && !address.IsLoopback() {
			return false
		}
	}
	peer, err := netip.ParseAddrPort(r.RemoteAddr)
	return err == nil && peer.Addr().IsLoopback()
}

// has reports whether the user has a tag, as an administrator has them all.
func (c *call) has(tag string) bool {
	return c.caller.HasTag(tag) || c.caller.HasTag(tagAdministrator)
}

func (c *call) mayUse(vhost string) bool {
	return c.has(tagAdministrator) || c.caller.MayEnter(vhost)
}

func (c *call) mayObserve(vhost string) bool { return c.has(tagMonitoring) || c.mayUse(vhost) }

// vhostMissing lets a request through to its 404.
func (c *call) vhostMissing() bool { return c.broker.Definitions.Lookup(meta.VHostKey(c.vhost)) == nil }

func (c *call) namesMissingVHost() bool { return c.vhost != "" && c.vhostMissing() }

// usable is mayUse for a long list: it asks the broker once for each vhost.
func (c *call) usable() func(vhost string) bool {
	known := map[string]bool{}
	return func(vhost string) bool {
		if _, asked := known[vhost]; !asked {
			known[vhost] = c.mayUse(vhost)
		}
		return known[vhost]
	}
}

func (c *call) requireSelfOr(tag, user string) error {
	return require(c.has(tag) || user == c.caller.Name, "User not authorised to access object")
}

func require(allowed bool, reason string) error {
	if allowed {
		return nil
	}
	return &Error{http.StatusUnauthorized, "not_authorised", reason}
}

// The rules of routes follow.

func anyTag(*call) error { return nil }

func administrator(c *call) error { return require(c.has(tagAdministrator), "Not administrator user") }

func monitor(c *call) error { return require(c.has(tagMonitoring), "Not monitor user") }

func vhostMember(c *call) error {
	return require(c.mayUse(c.vhost) || c.vhostMissing(), "User not authorised to access virtual host")
}

func vhostObserver(c *call) error {
	return require(c.mayObserve(c.vhost) || c.vhostMissing(), "User not authorised to access virtual host")
}

// selfOr admits the path's user, and those with a tag.
func selfOr(tag string) func(*call) error {
	return func(c *call) error { return c.requireSelfOr(tag, c.user) }
}

func policymaker(c *call) error {
	allowed := c.has(tagPolicymaker) && (c.vhost == "" || c.mayUse(c.vhost) || c.vhostMissing())
	return require(allowed, "User not authorised to access object")
}

// parameterWriter keeps a policymaker from lifting, as parameters, the limits that an administrator set.
func parameterWriter(c *call) error {
	if err := policymaker(c); err != nil || c.component != meta.OperatorPolicyComponent && c.component != meta.VHostLimitsComponent {
		return err
	}
	return administrator(c)
}

// globalParameterWriter keeps from a policymaker the parameters that the broker acts on.
func globalParameterWriter(c *call) error {
	if c.name == clusterNameParameter || definitions.IsInternal(c.name) {
		return administrator(c)
	}
	return policymaker(c)
}
