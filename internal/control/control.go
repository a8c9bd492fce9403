// Package control is the socket through which a data directory's owner reaches its node with no password.
//
// The socket is in Linux's abstract namespace, as a file would break tools that copy the directory. Each end checks the
// other's user ID. Another container may share both the namespace and that ID, so the node also wants a key, which it
// makes at each boot and which only the owner can read.
package control

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
)

const (
	keyFile = "control.key"
	root    = 0
)

func addressOf(key string) string { return fmt.Sprintf("@warren-%x", sha256.Sum256([]byte(key))) }

// Listener takes only the connections of its own user and of root.
type Listener struct {
	*net.UnixListener
	// Key is what a client must show.
	Key  string
	path string
}

// Listen is for the process that has the data directory's lock.
func Listen(dataDir string) (*Listener, error) {
	if !isSupported {
		return nil, errors.ErrUnsupported
	}
	l := &Listener{Key: rand.Text(), path: filepath.Join(dataDir, keyFile)}
	// A file that a crash has left may have been opened up since, as Kubernetes does to a volume.
	if err := os.Remove(l.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	err := os.WriteFile(l.path, []byte(l.Key), 0o600)
	if err == nil {
		l.UnixListener, err = net.ListenUnix("unix", &net.UnixAddr{Name: addressOf(l.Key)})
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	for {
		socket, err := l.AcceptUnix()
		if err != nil {
			return nil, err
		}
		if user, err := peerOf(socket); err == nil && (user == root || user == os.Geteuid()) {
			return socket, nil
		}
		_ = socket.Close() // Nothing was written.
	}
}

// Close implements net.Listener.
func (l *Listener) Close() error { return errors.Join(l.UnixListener.Close(), os.Remove(l.path)) }

// Door is a client's way to one run of a node.
type Door struct {
	Key   string
	owner int
}

// Find reads the key of the node that has a data directory.
func Find(dataDir string) (Door, error) {
	path := filepath.Join(dataDir, keyFile)
	key, err := os.ReadFile(path)
	if err != nil {
		return Door{}, err
	}
	owner, err := ownerOf(path)
	return Door{string(key), owner}, err
}

// Dial refuses another user's process, which may have taken the address after a crash.
func (d Door) Dial() (net.Conn, error) {
	socket, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: addressOf(d.Key)})
	if err != nil {
		return nil, err
	}
	if user, err := peerOf(socket); err != nil || user != d.owner {
		return nil, errors.Join(errors.New("the control socket is not its data directory's owner's"), err, socket.Close())
	}
	return socket, nil
}
