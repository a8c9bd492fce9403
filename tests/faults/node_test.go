package faults

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	envelope "github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

const (
	dataDir      = "/srv/data"
	vhost        = "/"
	user         = "guest"
	segmentBytes = 4 << 10
	reserveBytes = 8 << 10
	// settleTime is long enough for every delay, retry and chore.
	settleTime = 3 * time.Second
)

func brokerOptions(disk *simfs.FS) broker.Options {
	hash, _ := auth.HashPassword("", user) // The default algorithm is known.
	return broker.Options{
		FS: disk, Dir: dataDir,
		Store: segment.Options{SegmentBytes: segmentBytes, DirectSyncs: 1, ReserveBytes: reserveBytes, MaxOpenFiles: 16, BodyBudget: 1},
		Queues: msglog.Options{
			UpkeepEvery: 100 * time.Millisecond, CompactAfter: 200 * time.Millisecond,
			CompressAfter: 400 * time.Millisecond, SleepAfter: 600 * time.Millisecond,
		},
		FirstBoot: []meta.Entity{
			&meta.VHost{Name: vhost}, &meta.User{Name: user, PasswordHash: hash},
			&meta.Permission{VHost: vhost, User: user, Configure: ".*", Write: ".*", Read: ".*"},
		},
	}
}

// node is one life of the broker on one disk, with its only client.
type node struct {
	*ledger
	sim  *simulation
	disk *simfs.FS
	rng  *rand.Rand

	broker    *broker.Broker
	session   *broker.Session
	publisher *broker.Publisher
	// byTag has the publisher's messages, and answered counts their confirms.
	byTag    []*message
	answered int
	held     []delivery
	// unread has those whose bodies a failing disk kept from the client, which would have lost its connection.
	unread []delivery
	// publishing makes syncs linger, so that they overlap.
	publishing atomic.Bool
	// harmed has the queues whose files were damaged, and may have forgotten things.
	harmed map[string]bool

	// Guarded by the ledger's lock.
	wrong error
	taken []image
}

// delivery is a message that the client holds.
type delivery struct {
	*message
	queue    string
	from     *broker.Queue
	consumer *broker.Subscription
	held     queue.Held
}

func (*node) Disconnect(*broker.Error) {}
func (*node) AlarmChanged()            {}

func (n *node) boot() (err error) {
	if n.broker, err = broker.Open(brokerOptions(n.disk)); err != nil {
		return fmt.Errorf("the boot failed: %w", err)
	}
	if n.session, err = n.broker.Connect(n.broker.Users.Principal(user), vhost, n); err != nil {
		return errors.Join(err, n.stop())
	}
	n.publisher, n.byTag, n.answered, n.held, n.unread = n.session.NewPublisher(), nil, 0, nil, nil
	n.publisher.Confirm(n)
	synctest.Wait()
	return nil
}

// stop closes the broker, unless that has been done.
func (n *node) stop() error {
	running := n.broker
	if n.broker = nil; running == nil {
		return nil
	}
	return running.Close()
}

// end stops a node whose disk no longer matters, without the cost of sealing its logs.
func (n *node) end() {
	n.disk.SetHook(func(simfs.Op) error { return fs.ErrClosed })
	_ = n.stop()
	n.disk.SetHook(nil)
}

// Confirmed implements broker.Confirmer.
func (n *node) Confirmed(through uint64, nacks []broker.Nack) {
	n.update(func() {
		for _, nack := range nacks {
			n.entries[n.byTag[nack.Tag-1].id].nacked = true
		}
		for ; n.answered < int(through); n.answered++ {
			e := &n.entries[n.byTag[n.answered].id]
			e.confirmed = !e.nacked
		}
	})
}

// received checks a delivery against the ledger, and holds it.
func (n *node) received(held delivery, d *queue.Delivery) {
	n.Lock()
	defer n.Unlock()
	whole := d.Message
	if err := whole.Load(); err != nil {
		if !n.shaky {
			n.wrong = errors.Join(n.wrong, fmt.Errorf("a body from %s that was verified cannot be read: %w", held.queue, err))
		}
		n.unread = append(n.unread, delivery{queue: held.queue, from: held.from, consumer: held.consumer, held: d.Held()})
		return
	}
	e, err := n.identify(held.queue, whole.Body)
	if err != nil {
		n.wrong = errors.Join(n.wrong, err)
		return
	}
	atHome := held.queue == e.home
	switch {
	case atHome && !bytes.Equal(d.Properties, e.properties):
		err = fmt.Errorf("%s came with other properties", e)
	case held.queue == events:
		err = e.noteOffset(d.ID)
	case n.harmed[held.queue], held.queue == mirror:
	case e.gone:
		err = fmt.Errorf("%s is back after its purge or deletion", e)
	case atHome && e.delivered && !d.Redelivered:
		err = fmt.Errorf("%s was repeated without the flag", e)
	}
	n.wrong = errors.Join(n.wrong, err)
	e.delivered = e.delivered || atHome && !n.shaky
	held.message, held.held = e.message, d.Held()
	n.held = append(n.held, held)
	if d.Large != nil {
		n.sim.sawLarge(held, d.Large.HasFile())
	}
}

// sink is a consumer that always has room.
type sink struct {
	node     *node
	template delivery
}

func (*sink) Ready() bool { return true }
func (*sink) Take() bool  { return true }
func (*sink) Cancelled()  {}

func (s *sink) Deliver(deliveries []queue.Delivery) {
	for i := range deliveries {
		s.node.received(s.template, &deliveries[i])
	}
}

// consume takes up to prefetch messages, or all if it is zero, and returns them.
func (n *node) consume(name string, prefetch int) ([]delivery, error) {
	s, before := &sink{node: n}, len(n.held)
	request := broker.SubscribeRequest{Queue: name, Prefetch: prefetch}
	if name == events {
		request = readingFromTheStart(prefetch)
	}
	subscription, err := n.session.Subscribe(request, s)
	if err != nil {
		return nil, err
	}
	s.template = delivery{queue: name, consumer: subscription}
	subscription.Start(request.Prefetch)
	synctest.Wait()
	subscription.Cancel()
	return n.held[before:], nil
}

func (n *node) get(name string) error {
	_, err := n.session.Get(name, false, n.session.NewMeter(), func(from *broker.Queue, d *queue.Delivery, _ int) {
		n.received(delivery{queue: name, from: from}, d)
	})
	return err
}

// settle gives its word on the held messages that pick chooses.
func (n *node) settle(outcome queue.Outcome, pick func(delivery) bool) {
	var kept []delivery
	var ids []int
	var unread []delivery
	n.update(func() { unread, n.unread = n.unread, nil })
	for _, d := range unread {
		n.tell(d, queue.Requeue)
	}
	for _, d := range n.held {
		if !pick(d) {
			kept = append(kept, d)
			continue
		}
		if forwarded := outcome == queue.Reject && d.queue == d.home && d.next != ""; outcome != queue.Requeue && !forwarded {
			n.update(func() { n.entries[d.id].release(d.queue) })
		}
		ids = append(ids, d.id)
		n.tell(d, outcome)
	}
	if n.held = kept; len(ids) > 0 {
		n.note("%s %v", [...]string{"ack", "requeue", "reject"}[outcome], ids)
	}
}

func (n *node) tell(d delivery, outcome queue.Outcome) {
	if d.consumer != nil {
		d.consumer.Settle([]queue.Held{d.held}, outcome)
	} else {
		n.session.Settle(d.from, []queue.Held{d.held}, outcome)
	}
}

func every(delivery) bool { return true }

// send stages a message for its home: a queue, or the exchange that delays.
func (n *node) send(m message, size int) *message {
	properties := envelope.Properties{Flags: envelope.FlagDeliveryMode | envelope.FlagPriority, DeliveryMode: 1, Priority: m.priority}
	out := envelope.Message{Time: time.Now().UnixMilli(), RoutingKey: []byte(m.home)}
	if m.next = forwardsTo[m.home]; m.persistent {
		properties.DeliveryMode = envelope.Persistent
	}
	if m.properties = properties.Append(nil); m.home == delaying {
		out.Exchange = []byte(delaying)
		properties.Flags |= envelope.FlagHeaders
		properties.Headers = envelope.AppendTable(nil, envelope.Table{}.With("x-delay", envelope.Int64(1+n.rng.Int64N(400))))
		m.properties = properties.Append(nil)
	}
	if m.shared {
		properties.Flags |= envelope.FlagHeaders
		properties.Headers = envelope.AppendTable(nil, envelope.Table{}.With("CC", envelope.Array(envelope.String(mirror))))
		m.properties = properties.Append(nil)
	}
	sent := n.add(m, size)
	out.Properties, out.Body = sent.properties, sent.body
	if m.streamed {
		w := n.broker.NewBody(int64(size))
		w.Add(sent.body)
		out.Body, out.Large = nil, w.Finish()
		defer out.Large.Release()
	}
	hasMirror := n.broker.Definitions.Lookup(meta.QueueKey(vhost, mirror)) != nil
	n.update(func() { n.entries[sent.id].releasedInMirror = !hasMirror })
	// An unroutable message is confirmed, and rightly dropped.
	routable := m.home == delaying || n.broker.Definitions.Lookup(meta.QueueKey(vhost, m.home)) != nil
	n.update(func() {
		n.byTag = append(n.byTag, sent)
		n.entries[sent.id].released, n.entries[sent.id].unroutable = !routable, !routable
	})
	if _, err := n.publisher.Publish(&out); err != nil {
		n.update(func() { n.wrong = errors.Join(n.wrong, fmt.Errorf("publishing %s: %w", sent, err)) })
	}
	return sent
}

// confirm publishes one persistent message, and reports whether it was confirmed.
func (n *node) confirm(home string, size int) bool {
	m := n.send(message{home: home, persistent: true}, size)
	n.publisher.Await()
	synctest.Wait()
	n.note("publish %s: confirmed %t", m, n.entries[m.id].confirmed)
	return n.entries[m.id].confirmed
}

func (n *node) idle(d time.Duration) {
	n.note("wait %v", d)
	time.Sleep(d)
	synctest.Wait()
}
