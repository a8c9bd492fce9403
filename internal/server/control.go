package server

import (
	"crypto/subtle"
	"time"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/control"
)

// ownerLogin takes the control socket's key for a password.
type ownerLogin struct{ key string }

func (l ownerLogin) Authenticate(c auth.Credentials) (*auth.Principal, error) {
	if subtle.ConstantTimeCompare([]byte(c.Password), []byte(l.key)) != 1 {
		return nil, auth.ErrRefused
	}
	return auth.NewPrincipal("rmq-cli", ownerGrants{}, time.Time{}), nil // That is RabbitMQ's name for its commands.
}

type ownerGrants struct{}

func (ownerGrants) Tags() []string                     { return []string{auth.AdministratorTag, auth.ImpersonatorTag} }
func (ownerGrants) MayEnter(string) bool               { return true }
func (ownerGrants) May(auth.Right, auth.Resource) bool { return true }
func (ownerGrants) Topics(_, _ string) auth.TopicRule  { return nil }

// serveControl serves the API on the control socket. The caller has the data directory's lock.
func (s *Server) serveControl(dataDir string, api admin.Options) {
	socket, err := control.Listen(dataDir)
	if err != nil {
		s.logger.Info("there is no control socket, so commands on this node need a password", "reason", err)
		return
	}
	api.Logins, api.NoPasswords, api.PathPrefix, api.MaxBodyBytes = ownerLogin{socket.Key}, false, "", 0
	s.serveHTTP(s.newHTTPServer(admin.NewHandler(s.broker, api)), socket)
}
