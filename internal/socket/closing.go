package socket

// These are for Handler.TakeLeave. None waits long for the client.

// SendLast writes a last frame, after all that is already waiting.
func (c *Conn) SendLast(frame []byte) {
	c.transport.limitWrites()
	c.Out.Send(frame)
	c.Out.awaitWritten()
}

// ReadUntil reads until done, which takes frames from the input, says so. It reports whether that came in time.
func (c *Conn) ReadUntil(done func() bool) bool {
	c.transport.limitReads()
	for !done() {
		if c.In.fill(c.transport.socket) != nil {
			return false
		}
	}
	return true
}

// Drain leaves the socket open both ways until the client closes it.
func (c *Conn) Drain() { c.transport.drain() }

// HangUp ends the broker's half of the stream, for a client that waits to see
// that, and takes what the client is still sending.
func (c *Conn) HangUp() {
	c.transport.limitWrites()
	c.Out.awaitWritten()
	c.transport.closeWrite()
	c.transport.drain()
}
