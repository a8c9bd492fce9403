package mesh

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

// The versions of the protocol that this program speaks.
const (
	minVersion = 2
	maxVersion = 2
)

// A greeting is its sender's highest version, the length of the rest, its lowest version, and
// then a value. The three numbers are big-endian and 32 bits wide, and no version may change them.
// Protocol 1 had the first two, and then JSON.
const maxGreetingBytes = 1 << 20

// ErrVersion reports a peer that speaks no version of the protocol that this node does.
var ErrVersion = errors.New("the nodes' cluster protocols differ")

// errProtocol1 is worded for the logs of both nodes.
var errProtocol1 = fmt.Errorf("%w: one speaks version 1, which no later version can link to. "+
	"Stop every node of the cluster, upgrade them all, and then start them", ErrVersion)

// Send writes a greeting.
func Send[T any](c *Conn, greeting T) error {
	encoded, err := Marshal(greeting)
	if err != nil {
		return err
	}
	return c.writeGreeting(maxVersion, slices.Concat(binary.BigEndian.AppendUint32(nil, minVersion), encoded))
}

func (c *Conn) writeGreeting(highest uint32, rest []byte) error {
	header := binary.BigEndian.AppendUint32(nil, highest)
	header = binary.BigEndian.AppendUint32(header, uint32(len(rest)))
	_, err := c.secured.Write(append(header, rest...))
	return explainTLS(err)
}

// Receive reads a greeting. If that fails with ErrVersion on a connection that was accepted, RefuseVersion answers it.
func Receive[T any](c *Conn) (greeting T, err error) {
	var header [8]byte
	if _, err = io.ReadFull(c.secured, header[:]); err != nil {
		return greeting, explainTLS(err)
	}
	highest, size := binary.BigEndian.Uint32(header[:]), binary.BigEndian.Uint32(header[4:])
	if size > maxGreetingBytes {
		return greeting, fmt.Errorf("a greeting of %d bytes is larger than %d", size, maxGreetingBytes)
	}
	rest := make([]byte, size)
	if _, err = io.ReadFull(c.secured, rest); err != nil {
		return greeting, err
	}
	if highest == 1 {
		c.protocol1Hello = rest
		return greeting, errProtocol1
	}
	if size < 4 {
		return greeting, errors.New("a greeting has no range of versions")
	}
	if lowest := binary.BigEndian.Uint32(rest); lowest > maxVersion || highest < minVersion {
		return greeting, fmt.Errorf("%w: the other speaks versions %d to %d, and this one %d to %d. Upgrade the older node to a release between the two first",
			ErrVersion, lowest, highest, minVersion, maxVersion)
	}
	return Unmarshal[T](rest[4:])
}

// RefuseVersion answers a greeting of another version, so that its sender can log why it was refused.
func (c *Conn) RefuseVersion() error {
	var hello struct{ Cluster, Purpose string }
	if json.Unmarshal(c.protocol1Hello, &hello) != nil {
		return Send(c, None{}) // The versions say it all.
	}
	// A node of protocol 1 prints a refusal only if it comes in that protocol, and asks to join only a node
	// that names a cluster. One that already has a cluster must not be told of another, as it might leave its own for that.
	if hello.Purpose == "probe" && hello.Cluster != "" {
		return Send(c, None{})
	}
	refusal, err := json.Marshal(struct {
		Cluster, Refusal string
		Final            bool
	}{"of a later version", errProtocol1.Error(), true})
	if err != nil {
		return err
	}
	return c.writeGreeting(1, refusal)
}
