package server

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/auth"
)

// ownerLogin takes every request on the control socket for one from the data directory's owner.
type ownerLogin struct{}

func (ownerLogin) Authenticate(auth.Credentials) (*auth.Principal, error) {
	return auth.NewPrincipal("rmq-cli", ownerGrants{}, time.Time{}), nil // That is RabbitMQ's name for its commands.
}

type ownerGrants struct{}

func (ownerGrants) Tags() []string                     { return []string{auth.AdministratorTag, auth.ImpersonatorTag} }
func (ownerGrants) MayEnter(string) bool               { return true }
func (ownerGrants) May(auth.Right, auth.Resource) bool { return true }
func (ownerGrants) Topics(_, _ string) auth.TopicRule  { return nil }

// serveControl serves the API with no password, on a socket in a directory that only its owner can enter.
// The caller has the data directory's lock.
func (s *Server) serveControl(dataDir string, api admin.Options) {
	api.Logins, api.NoPasswords, api.PathPrefix, api.MaxBodyBytes = ownerLogin{}, false, "", 0
	socket, err := listenPrivately(admin.ControlSocket(dataDir))
	if err != nil {
		s.logger.Info("there is no control socket, so commands on this node need a password", "reason", err)
		return
	}
	s.serveHTTP(s.newHTTPServer(admin.NewHandler(s.broker, api)), socket)
}

func listenPrivately(path string) (net.Listener, error) {
	const ownerOnly fs.FileMode = 0o700
	// One that a crash has left may have been opened up since, as Kubernetes does to a volume.
	if err := errors.Join(os.RemoveAll(filepath.Dir(path)), os.Mkdir(filepath.Dir(path), ownerOnly)); err != nil {
		return nil, err
	}
	return net.Listen("unix", path)
}
