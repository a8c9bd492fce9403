package socket

import (
	"errors"
	"net"
	"os"
	"time"
)

// gatherPatience bounds the wait for bytes that a client seems to be sending.
const gatherPatience = time.Millisecond

// Read does the mailbox's work, and waits for more bytes. It returns nil with none if more work comes first.
func (c *Conn) Read() error {
	if c.Mailbox.hasWork.Load() {
		if err := c.Mailbox.run(); err != nil {
			return err
		}
	}
	seen := &c.heartbeat.activity
	seen.beginWait()
	before := len(c.In.Unread())
	err := c.In.fill(c.transport.socket)
	c.transport.countBytes(len(c.In.Unread())-before, 0)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		seen.cancelWait()
		return nil
	}
	seen.endWait()
	return err
}

// ReadBriefly is Read for a handler that is holding publishes back until the rest of a burst comes.
func (c *Conn) ReadBriefly() error {
	defer time.AfterFunc(gatherPatience, func() { c.Mailbox.Post(func() error { return nil }) }).Stop()
	return c.Read()
}

// IsInBurst reports whether the client is known to be sending more. One whose window is full sends no more until it has its confirms.
func (c *Conn) IsInBurst() bool { return len(c.In.Unread()) > 0 || c.transport.hasArrivals() }

// IsStreaming reports whether the last read was so large that more is likely to follow.
func (in *Input) IsStreaming() bool { return in.streaming }

// Peek waits for so many unread bytes, at most MaxPeekBytes, and returns them. They last until the next read.
func (c *Conn) Peek(count int) ([]byte, error) {
	for len(c.In.Unread()) < count {
		if err := c.Read(); err != nil {
			return nil, err
		}
	}
	return c.In.Unread()[:count], nil
}

// MaxPeekBytes is the most that the read buffer holds.
const MaxPeekBytes = largeInputBytes

// AwaitReplies reads no more from a client that is far behind in reading its answers. That counts as
// waiting for the client, which is dead if it reads nothing for two heartbeats. It fails
// if the connection ends meanwhile, as the requests behind would take messages that nobody gets.
func (c *Conn) AwaitReplies() error {
	if !c.Out.IsBacklogged() {
		return nil
	}
	c.heartbeat.activity.beginWait()
	c.Out.awaitReplies()
	c.heartbeat.activity.endWait()
	return c.runMailboxInFrame()
}

// runMailboxInFrame does the mailbox's work while a frame in the read buffer is half handled.
func (c *Conn) runMailboxInFrame() error {
	if c.IsAborted() {
		return net.ErrClosed
	}
	c.In.pinned = true
	defer func() { c.In.pinned = false }()
	return c.Mailbox.run()
}

// AwaitAlarm blocks a publisher, reading nothing from it, until the alarm clears.
func (c *Conn) AwaitAlarm() error {
	c.blocked.Store(true)
	defer c.blocked.Store(false)
	// The client's close would wait behind its unread publishes, but writing to a dead client fails.
	probe := time.NewTicker(time.Second)
	defer probe.Stop()
	for c.Server.Broker.Alarm() != "" {
		select {
		case <-probe.C:
			c.Out.sendHeartbeat()
		case <-c.Mailbox.signal:
		}
		if err := c.runMailboxInFrame(); err != nil {
			return err
		}
	}
	return nil
}

// SetBlocked shows operators whether an AlarmWatcher is holding a publisher back.
func (c *Conn) SetBlocked(blocked bool) { c.blocked.Store(blocked) }
