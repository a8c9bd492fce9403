package admin

import (
	"net/http"
	"net/netip"
	"net/url"

	"github.com/warrenmq/warren/internal/auth"
)

// authenticate admits a user who has any of the four tags.
func authenticate(c *call) error {
	// The spelling differs from require's, as it does in RabbitMQ.
	failed := &Error{http.StatusUnauthorized, "not_authorized", "Login failed"}
	name, password, given := c.request.BasicAuth()
	if !given {
		// A script says X-Requested-With to keep the browser's own login dialog away.
		if c.request.Header["X-Requested-With"] == nil {
			c.response.writer.Header().Set("WWW-Authenticate", `Basic realm="Warren Management"`)
		}
		return failed
	}
	principal, err := c.broker.Users.Authenticate(auth.Credentials{User: name, Password: password, Loopback: isLocal(c.request)})
	if err != nil {
		c.options.Logger.Warn("HTTP login refused", "client", c.request.RemoteAddr, "error", err)
		return failed
	}
	c.rights = rights{principal}
	return require(c.rights.has(tagManagement) || c.rights.has(tagPolicymaker) || c.rights.has(tagMonitoring), "Not management user")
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
