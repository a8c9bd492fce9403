package amqp

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
)

const (
	// Queues deliver nothing more to a connection with congestedBytes waiting.
	congestedBytes = 256 << 10
	// sendNowBytes is where a write takes longer than waking a thread for it.
	sendNowBytes = 16 << 10
	// A client that leaves maxReplyBytes of answers unread is not read from either.
	maxReplyBytes = 16 << 20
)

// output is what a connection has yet to send. Its lock also guards each channel's
// deliveries, so that tags go out in order, and whatever observers read of a channel.
type output struct {
	transport *transport
	activity  *activity
	// onFailure hears that a write has failed.
	onFailure func(error)
	// congested and backlogged say that congestedBytes are waiting, and maxReplyBytes.
	congested, backlogged atomic.Bool

	mu       sync.Mutex
	progress sync.Cond
	// pending is being added to, and writing is what the writer has taken. Either may be nil.
	pending, writing *outgoing
	waitingBytes     int
	writerRunning    bool
	closed           bool
	interrupted      bool
	// starved has the consumers that were told that there is no room, the longest-waiting first.
	starved []*consumer
}

func (o *output) init(t *transport, seen *activity, onFailure func(error)) {
	o.transport, o.activity, o.onFailure = t, seen, onFailure
	o.progress.L = &o.mu
}

// locked runs a step under the lock.
func (o *output) locked(step func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	step()
}

// begin takes the lock and returns where to append. Either end or endReply follows.
func (o *output) begin() *outgoing {
	o.mu.Lock()
	return o.appendable()
}

func (o *output) appendable() *outgoing {
	if o.pending == nil {
		o.pending = outgoings.Get().(*outgoing)
	}
	return o.pending
}

// end has the appended bytes sent, and releases the lock.
func (o *output) end() {
	defer o.mu.Unlock()
	o.startWriter()
}

// endQuietly is end for a caller that knows that sendNow is about to follow.
func (o *output) endQuietly() {
	defer o.mu.Unlock()
	o.measure()
}

// sendNow writes what is pending on the caller's goroutine, as far as the socket takes it without
// waiting. That saves waking another thread, which is much of the time for a consumer with a prefetch of 1.
func (o *output) sendNow() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.pending != nil && !o.writerRunning {
		o.writeWithoutWaiting()
	}
}

// writeWithoutWaiting is called with the lock held, something pending and no writer, which it starts for what is left.
func (o *output) writeWithoutWaiting() {
	frames := o.pending
	if !o.closed && len(frames.larges) == 0 && len(frames.buffer) <= sendNowBytes && len(o.starved) == 0 {
		written := o.transport.tryWrite(frames.buffer)
		o.transport.countBytes(0, written)
		o.activity.writes.Add(1)
		frames.buffer = slices.Delete(frames.buffer, 0, written)
		frames.replyBytes = min(frames.replyBytes, len(frames.buffer))
		o.measure()
	}
	o.startWriter()
}

// startWriter is called with the lock held, and something pending.
func (o *output) startWriter() {
	if o.closed || o.pending.size() == 0 {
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

// endReply is end for bytes that the client asked for, which started at the given size.
func (o *output) endReply(sizeBefore int) {
	o.pending.replyBytes += o.pending.size() - sizeBefore
	o.end()
}

func (o *output) measure() {
	var size, replies int
	for _, part := range [...]*outgoing{o.pending, o.writing} {
		if part != nil {
			size += part.size()
			replies += part.replyBytes
		}
	}
	o.waitingBytes = size
	o.congested.Store(size >= congestedBytes || o.closed)
	o.backlogged.Store(replies >= maxReplyBytes)
}

func (o *output) send(channel uint16, m wire.Method) {
	frames := o.begin()
	defer o.endReply(frames.size())
	frames.buffer = wire.AppendMethod(frames.buffer, channel, m)
}

// sendHeartbeat sends one unless other bytes are still on their way. It never waits.
func (o *output) sendHeartbeat() {
	locked := o.mu.TryLock()
	if !locked {
		go o.locked(o.writeHeartbeat)
		return
	}
	defer o.mu.Unlock()
	o.writeHeartbeat()
}

func (o *output) writeHeartbeat() {
	if !o.writerRunning {
		frames := o.appendable()
		frames.buffer = wire.AppendHeartbeat(frames.buffer)
		o.writeWithoutWaiting()
	}
}

// write is the writer's goroutine.
func (o *output) write() {
	for frames := o.startWrite(); frames != nil; frames = o.startWrite() {
		o.transport.countBytes(0, frames.size())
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
			c.subscription.Wake()
		}
	}
}

// startWrite takes what is pending. If there is nothing, it counts the writer as ended.
func (o *output) startWrite() *outgoing {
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
func (o *output) finishWrite() (starved int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writing = nil
	o.measure()
	o.progress.Broadcast()
	return len(o.starved)
}

// nextStarved takes the consumer that has waited longest off the list, if there is
// room for it. The others keep their places, so that one backlog starves no other.
func (o *output) nextStarved() *consumer {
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
func (o *output) noteProgress() {
	if o.backlogged.Load() {
		o.activity.noteLife()
	}
}

// hasRoom reports whether a consumer may be sent more. If not, it is woken when it may.
func (o *output) hasRoom(c *consumer) bool {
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
func (o *output) awaitReplies() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.backlogged.Load() && !o.closed && !o.interrupted {
		o.progress.Wait()
	}
}

// interrupt ends awaitReplies for good, as the connection is about to close.
func (o *output) interrupt() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.interrupted = true
	o.progress.Broadcast()
}

// awaitWritten waits until all is written or the socket fails. The channels and
// the heartbeat have stopped, so nothing more that matters is added.
func (o *output) awaitWritten() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.writerRunning {
		o.progress.Wait()
	}
}

// discard drops what is waiting, and all that comes later.
func (o *output) discard() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.pending.recycle()
	o.pending, o.starved = nil, nil
	o.congested.Store(true)
	o.progress.Broadcast()
}

// channelOutput is one channel's way to the client, and its counters.
type channelOutput struct {
	shared   *output
	number   uint16
	frameMax int
	meter    *broker.Meter
	// released says that the channel has closed, so its late confirms are dropped. The output's lock guards it.
	released bool
}

func (o *channelOutput) send(m wire.Method) { o.shared.send(o.number, m) }

// reply answers a method unless it has failed or the client wants no answer, and returns its error.
func (o *channelOutput) reply(err error, noWait bool, m wire.Method) error {
	if err == nil && !noWait {
		o.send(m)
	}
	return err
}

func (o *channelOutput) appendContent(frames *outgoing, properties []byte, m *message.Message) {
	frames.appendContent(o.number, properties, m, o.frameMax)
}
