package server

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/config"
)

const probeTimeout = 4 * time.Second

// Probe reports whether the node with these settings has booted and takes
// clients. It needs no login, and works on whichever listeners the node has.
func Probe(c *config.Config) error {
	addresses := slices.Concat(c.Listen.HTTP, c.Listen.AMQP, c.Listen.AMQPS, c.Listen.HTTPS)
	if len(addresses) == 0 {
		return errors.New("the settings have no listener for clients")
	}
	socket, err := net.DialTimeout("tcp", addresses[0], probeTimeout)
	if err != nil {
		return err
	}
	// A port is open during the boot too, but only a node that serves answers the end of a stream with its own.
	err = errors.Join(socket.SetDeadline(time.Now().Add(probeTimeout)), socket.(*net.TCPConn).CloseWrite())
	if err == nil {
		_, err = io.Copy(io.Discard, socket)
	}
	if err = errors.Join(err, socket.Close()); err != nil {
		return fmt.Errorf("the node at %s does not answer: %w", addresses[0], err)
	}
	return nil
}
