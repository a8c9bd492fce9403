//go:build external

package replication

import (
	"encoding/binary"
	"fmt"
	"net"
	"sync"
)

// confirmTap reads a connection's acks and nacks off the wire, as the client
// library hides one that is repeated.
type confirmTap struct {
	net.Conn
	unread []byte

	mu sync.Mutex
	// acked has an answer for each publish so far answered. Answers come in order.
	acked  []bool
	faults []string
}

func (c *confirmTap) Read(p []byte) (int, error) {
	const headerBytes, methodFrame = 7, 1
	count, err := c.Conn.Read(p)
	c.unread = append(c.unread, p[:count]...)
	for len(c.unread) >= headerBytes {
		end := headerBytes + int(binary.BigEndian.Uint32(c.unread[3:]))
		if len(c.unread) <= end {
			break
		} else if c.unread[0] == methodFrame {
			c.method(c.unread[headerBytes:end])
		}
		c.unread = c.unread[end+1:]
	}
	return count, err
}

func (c *confirmTap) method(payload []byte) {
	const basicAck, basicNack = 60<<16 | 80, 60<<16 | 120
	id := binary.BigEndian.Uint32(payload)
	if id != basicAck && id != basicNack {
		return
	}
	tag, multiple := int(binary.BigEndian.Uint64(payload[4:])), payload[12]&1 != 0
	c.mu.Lock()
	defer c.mu.Unlock()
	if next := len(c.acked) + 1; tag < next || tag > next && !multiple {
		c.faults = append(c.faults, fmt.Sprintf("publish %d was answered when %d was due", tag, next))
	}
	for len(c.acked) < tag {
		c.acked = append(c.acked, id == basicAck)
	}
}

func (c *confirmTap) answered() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.acked)
}

// mistakes lists the repeated answers, those out of order, and the nacks.
func (c *confirmTap) mistakes() (found []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found = append(found, c.faults...)
	for i, acked := range c.acked {
		if !acked {
			found = append(found, fmt.Sprintf("publish %d was nacked", i+1))
		}
	}
	return found
}
