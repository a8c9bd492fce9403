package admin

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/stats"
)

// authenticate admits a user who has any of the four tags.
func authenticate(c *call) error {
	// The spelling differs from require's, as it does in RabbitMQ.
	failed := &Error{http.StatusUnauthorized, "not_authorized", "Login failed"}
	credentials, given := credentialsOf(c.request, !c.options.NoPasswords)
	if !given {
		// A script says X-Requested-With to keep the browser's own login dialog away.
		if c.request.Header["X-Requested-With"] == nil {
			c.response.writer.Header().Set("WWW-Authenticate", `Basic realm="Warren Management"`)
		}
		return failed
	}
	principal, err := c.options.Logins.Authenticate(credentials)
	c.broker.CountLogin(stats.HTTP, err == nil)
	if err != nil {
		c.options.Logger.Warn("HTTP login refused", "client", c.request.RemoteAddr, "error", err)
		return failed
	}
	c.rights = rights{principal}
	return require(c.rights.has(tagManagement) || c.rights.has(tagPolicymaker) || c.rights.has(tagMonitoring), "Not management user")
}

// credentialsOf takes a bearer token as the password of a user with no name.
func credentialsOf(r *http.Request, takesPasswords bool) (c auth.Credentials, given bool) {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		c.Password, given = token, true
	} else if takesPasswords {
		c.User, c.Password, given = r.BasicAuth()
	}
	c.Loopback = isLocal(r)
	c.Address, _, _ = net.SplitHostPort(r.RemoteAddr) // It stays empty if there is none.
	return c, given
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
