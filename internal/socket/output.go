package socket

import (
	"sync"
	"sync/atomic"
)

const (
	// Queues deliver nothing more to a connection with congestedBytes waiting.
	congestedBytes = 256 << 10
	// bulkBytes takes its place while the connection has a bulk reader.
	bulkBytes = 2 << 20
	// sendNowBytes is where a write takes longer than waking a thread for it.
	sendNowBytes = 16 << 10
	// A client that leaves maxReplyBytes of answers unread is not read from either.
	maxReplyBytes = 16 << 20
)

// Output is what a connection has yet to send. Its lock also guards each channel's
// deliveries, so that tags go out in order, and whatever observers read of a channel.
type Output struct {
	transport *transport
	activity  *activity
	// onFailure hears that a write has failed.
	onFailure func(error)
	// congested and backlogged say that congestedBytes are waiting, and maxReplyBytes.
	congested, backlogged atomic.Bool

	mu       sync.Mutex
	progress sync.Cond
	// pending is being added to, and writing is what the writer has taken. Either may be nil.
	pending, writing          *Outgoing
	waitingBytes, bulkReaders int
	writerRunning             bool
	closed                    bool
	interrupted               bool
	// heartbeat is the protocol's frame for that.
	heartbeat []byte
	// starved has the consumers that were told that there is no room, the longest-waiting first.
	starved []*Waiter
}

// Waiter is a consumer's place among those that wait for room.
type Waiter struct {
	// Wake is called, with no lock held, once there is room after HasRoom has said that there is none.
	Wake    func()
	starved atomic.Bool
}

func (o *Output) init(t *transport, seen *activity, onFailure func(error)) {
	o.transport, o.activity, o.onFailure = t, seen, onFailure
	o.progress.L = &o.mu
}

// Locked runs a step under the lock.
func (o *Output) Locked(step func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	step()
}

// Begin takes the lock and returns where to append. Either End or EndReply follows.
func (o *Output) Begin() *Outgoing {
	o.mu.Lock()
	return o.appendable()
}

func (o *Output) appendable() *Outgoing {
	if o.pending == nil {
		o.pending = outgoings.Get().(*Outgoing)
	}
	return o.pending
}

// End has the appended bytes sent, and releases the lock.
func (o *Output) End() {
	defer o.mu.Unlock()
	o.startWriter()
}

// EndQuietly is End for a caller that knows that SendNow is about to follow.
func (o *Output) EndQuietly() {
	defer o.mu.Unlock()
	o.measure()
}

// EndAndSend is End for a caller that has time to write much itself, as far as the socket takes it without waiting.
// The bytes are still in its core's cache, and no other thread has to wake.
func (o *Output) EndAndSend() {
	defer o.mu.Unlock()
	if o.writerRunning {
		o.startWriter()
	} else {
		o.writeWithoutWaiting(bulkBytes)
	}
}

// SendNow writes what is pending on the caller's goroutine, as far as the socket takes it without
// waiting. That saves waking another thread, which is much of the time for a consumer with a prefetch of 1.
func (o *Output) SendNow() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.pending != nil && !o.writerRunning {
		o.writeWithoutWaiting(sendNowBytes)
	}
}

// writeWithoutWaiting is called with the lock held, something pending and no writer, which it starts for what is left.
func (o *Output) writeWithoutWaiting(mostBytes int) {
	frames := o.pending
	if !o.closed && len(frames.larges) == 0 && len(frames.Buffer) <= mostBytes && len(o.starved) == 0 {
		written := o.transport.tryWrite(frames.Buffer)
		o.transport.countBytes(0, written)
		o.activity.writes.Add(1)
		frames.Buffer = append(frames.Buffer[:0], frames.Buffer[written:]...)
		frames.replyBytes = min(frames.replyBytes, len(frames.Buffer))
		o.measure()
	}
	o.startWriter()
}

// startWriter is called with the lock held, and something pending.
func (o *Output) startWriter() {
	if o.closed || o.pending.Size() == 0 {
		o.pending.recycle()
		o.pending = nil
		return
	}
	o.measure()
	if !o.writerRunning {
		o.writerRunning = true
		go o.write()
	}
}

// EndReply is End for bytes that the client asked for, which started at the given size.
func (o *Output) EndReply(sizeBefore int) {
	o.pending.replyBytes += o.pending.Size() - sizeBefore
	o.End()
}

func (o *Output) measure() {
	var size, replies int
	for _, part := range [...]*Outgoing{o.pending, o.writing} {
		if part != nil {
			size += part.Size()
			replies += part.replyBytes
		}
	}
	o.waitingBytes = size
	o.congested.Store(size >= congestedBytes && (o.bulkReaders == 0 || size >= bulkBytes) || o.closed)
	o.backlogged.Store(replies >= maxReplyBytes)
}

// CountBulkReaders adds to their number, or takes from it.
func (o *Output) CountBulkReaders(change int) { o.Locked(func() { o.bulkReaders += change }) }

// Send writes a reply that is already encoded.
func (o *Output) Send(frame []byte) {
	frames := o.Begin()
	defer o.EndReply(frames.Size())
	frames.Buffer = append(frames.Buffer, frame...)
}

// IsCongested reports whether deliveries wait for the client to read.
func (o *Output) IsCongested() bool { return o.congested.Load() }

// IsBacklogged reports whether the client is far behind in reading its answers.
func (o *Output) IsBacklogged() bool { return o.backlogged.Load() }

// sendHeartbeat sends one unless other bytes are still on their way. It never waits.
func (o *Output) sendHeartbeat() {
	locked := o.mu.TryLock()
	if !locked {
		go o.Locked(o.writeHeartbeat)
		return
	}
	defer o.mu.Unlock()
	o.writeHeartbeat()
}

func (o *Output) writeHeartbeat() {
	if !o.writerRunning {
		frames := o.appendable()
		frames.Buffer = append(frames.Buffer, o.heartbeat...)
		o.writeWithoutWaiting(sendNowBytes)
	}
}

// write is the writer's goroutine.
func (o *Output) write() {
	for frames := o.startWrite(); frames != nil; frames = o.startWrite() {
		o.transport.countBytes(0, frames.Size())
		err := frames.writeTo(o.transport.socket, o.noteProgress)
		o.activity.writes.Add(1)
		if err != nil {
			o.onFailure(err)
		}
		starved := o.finishWrite()
		frames.recycle()
		// Their next deliveries are encoded on this goroutine, so a backlog drains with no hand-off.
		for range starved {
			c := o.nextStarved()
			if c == nil {
				break
			}
			c.Wake()
		}
	}
}

// startWrite takes what is pending. If there is nothing, it counts the writer as ended.
func (o *Output) startWrite() *Outgoing {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writing, o.pending = o.pending, nil
	if o.writing == nil {
		o.writerRunning = false
		o.progress.Broadcast()
	}
	return o.writing
}

// finishWrite returns how many consumers wait for room.
func (o *Output) finishWrite() (starved int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writing = nil
	o.measure()
	o.progress.Broadcast()
	return len(o.starved)
}

// nextStarved takes the consumer that has waited longest off the list, if there is
// room for it. The others keep their places, so that one backlog starves no other.
func (o *Output) nextStarved() *Waiter {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.congested.Load() || len(o.starved) == 0 {
		return nil
	}
	c := o.starved[0]
	o.starved[0] = nil
	o.starved = o.starved[1:]
	c.starved.Store(false)
	return c
}

// noteProgress takes reading for a sign of life while the client's heartbeats are left unread.
func (o *Output) noteProgress() {
	if o.backlogged.Load() {
		o.activity.noteLife()
	}
}

// HasRoom reports whether a consumer may be sent more. If not, it is woken when it may.
func (o *Output) HasRoom(c *Waiter) bool {
	if !o.congested.Load() {
		return true
	}
	if c.starved.Load() {
		return false
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.congested.Load() {
		return true
	}
	c.starved.Store(true)
	o.starved = append(o.starved, c)
	return false
}

// awaitReplies waits while the client is far behind in reading its answers.
func (o *Output) awaitReplies() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.backlogged.Load() && !o.closed && !o.interrupted {
		o.progress.Wait()
	}
}

// interrupt ends awaitReplies for good, as the connection is about to close.
func (o *Output) interrupt() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.interrupted = true
	o.progress.Broadcast()
}

// awaitWritten waits until all is written or the socket fails. The channels and
// the heartbeat have stopped, so nothing more that matters is added.
func (o *Output) awaitWritten() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.writerRunning {
		o.progress.Wait()
	}
}

// discard drops what is waiting, and all that comes later.
func (o *Output) discard() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.pending.recycle()
	o.pending, o.starved = nil, nil
	o.congested.Store(true)
	o.progress.Broadcast()
}
