package admin

import (
	"net/http"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
)

const (
	tagAdministrator = auth.AdministratorTag
	tagMonitoring    = "monitoring"
	tagPolicymaker   = "policymaker"
	tagManagement    = "management"
)

// rights is what a user who has logged in may see and do.
type rights struct{ principal *auth.Principal }

// has reports whether the user has a tag, as an administrator has them all.
func (r rights) has(tag string) bool {
	return r.principal.HasTag(tag) || r.principal.HasTag(tagAdministrator)
}

// author returns the user whose stored rights bound what this one sets up to run later. It is empty for the operator.
// One from another backend must not pass for the stored user who has the same name.
func (r rights) author() string {
	switch {
	case r.principal.IsStored():
		return r.principal.Name
	case r.has(tagAdministrator):
		return ""
	}
	return auth.Nobody
}

func (r rights) mayUse(vhost string) bool {
	return r.has(tagAdministrator) || r.principal.MayEnter(vhost)
}

func (r rights) mayObserve(vhost string) bool { return r.has(tagMonitoring) || r.mayUse(vhost) }

// usable is mayUse for a long list: it asks the broker once for each vhost.
func (r rights) usable() func(vhost string) bool {
	known := map[string]bool{}
	return func(vhost string) bool {
		if _, asked := known[vhost]; !asked {
			known[vhost] = r.mayUse(vhost)
		}
		return known[vhost]
	}
}

func (r rights) requireSelfOr(tag, user string) error {
	return require(r.has(tag) || user == r.principal.Name, "User not authorised to access object")
}

func require(allowed bool, reason string) error {
	if allowed {
		return nil
	}
	return &Error{http.StatusUnauthorized, "not_authorised", reason}
}

// Rights are the user's on a queue or an exchange. Publish is that to send a message straight to a queue.
type Rights struct {
	Configure bool `json:"configure"`
	Write     bool `json:"write"`
	Read      bool `json:"read"`
	Publish   bool `json:"publish"`
}

func (r rights) on(key meta.Key) *Rights {
	may := func(right auth.Right, key meta.Key) bool { return broker.CheckRight(r.principal, right, key) == nil }
	return &Rights{may(auth.Configure, key), may(auth.Write, key), may(auth.Read, key), may(auth.Write, meta.ExchangeKey(key.VHost, ""))}
}
