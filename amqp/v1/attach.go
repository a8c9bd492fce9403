package v1

import (
	"slices"
	"strings"

	"github.com/warrenmq/warren/amqp/v1/frame"
	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/routing"
)

// The capabilities by which a client asks for a queue of its own, or for direct replies.
const (
	temporaryQueue = "temporary-queue"
	volatileQueue  = "rabbitmq:volatile-queue"
)

// maxLinkNameBytes has room for a name that includes an address.
const maxLinkNameBytes = 4 << 10

var outcomeNames = []string{"amqp:accepted:list", "amqp:rejected:list", "amqp:released:list", "amqp:modified:list"}

// attachment is one attach, while it is being answered.
type attachment struct {
	session       *session
	link          *link
	asked, answer frame.Attach
}

func (s *session) attach(fields amqptype.Value) error {
	asked, err := frame.DecodeAttach(fields)
	switch old := s.links[asked.Handle]; {
	case err != nil:
		return err
	case len(asked.Name) > maxLinkNameBytes:
		return frame.Errorf(frame.InvalidField, "a link's name has at most %d bytes", maxLinkNameBytes)
	case asked.Handle > s.handleMax:
		return frame.Errorf(frame.FramingError, "link handle value (%d) exceeds maximum link handle value (%d)", asked.Handle, s.handleMax)
	case old != nil && !old.isReleased():
		return frame.Errorf(frame.HandleInUse, "link handle %d is in use", asked.Handle)
	}
	s.conn.flush()
	a := attachment{session: s, link: &link{handle: asked.Handle, name: asked.Name}, asked: asked}
	a.answer = frame.Attach{
		Name: asked.Name, Handle: asked.Handle, Receives: !asked.Receives, SenderMode: asked.SenderMode, Source: asked.Source, Target: asked.Target,
	}
	if err = a.open(); err != nil {
		a.refuse(explain(err))
	}
	return nil
}

func (a *attachment) open() error {
	switch target, _ := frame.Composite(a.asked.Target); {
	case target == frame.CodeCoordinator:
		return frame.Errorf(frame.NotImplemented, "Transactions not supported")
	case a.asked.Resumes:
		return frame.Errorf(frame.NotImplemented, "Link recovery not supported")
	case a.asked.SettlesSecond && a.asked.SenderMode != frame.Settled:
		return frame.Errorf(frame.NotImplemented, "rcv-settle-mode second not supported")
	case a.asked.Receives:
		return a.attachSender()
	}
	return a.attachReceiver()
}

// accept lists the link, and sends the answer.
func (a *attachment) accept() {
	s := a.session
	s.out().Locked(func() { s.links[a.link.handle] = a.link })
	s.last = nil
	s.conn.send(s.channel, a.answer.Encode())
}

// refuse answers with no terminus, which tells the client that a detach follows.
func (a *attachment) refuse(reason *frame.Error) {
	s := a.session
	s.conn.client.Log().Info("refusing a link", "channel", s.channel, "link", a.link.name, "reason", reason.Description)
	s.releaseLink(a.link)
	a.link.address = "" // It may fill a frame, and the link stays until the client's detach.
	if a.asked.Receives {
		a.answer.Source = nil
	} else {
		a.answer.Target = nil
	}
	a.accept()
	s.conn.send(s.channel, new(frame.Detach{Handle: a.link.handle, Closed: true, Error: reason}).Encode())
}

func (a *attachment) broker() *broker.Session { return a.session.conn.client.Session }

// attachReceiver is for a client that sends.
func (a *attachment) attachReceiver() (err error) {
	target, code := frame.DecodeTerminus(a.asked.Target)
	if code != frame.CodeTarget {
		return frame.Errorf(frame.InvalidField, "Attach refused: it has no target")
	}
	a.link.address = target[frame.Address].Text()
	r := newReceiver(a.session, a.link, &a.asked)
	if a.link.address == managementAddress {
		r.taker, err = newManager(r), a.checkPaired()
	} else {
		r.taker, err = a.openTarget(r, &target)
	}
	if err != nil {
		return err
	}
	a.link.receiver, a.answer.MaxMessageBytes = r, uint64(a.session.conn.client.Server.Options.MaxMessageBytes)
	a.accept()
	r.flush()
	a.session.conn.noteBlocked()
	return nil
}

func (a *attachment) checkPaired() error {
	if !a.asked.Properties.Get("paired").IsTrue() {
		return frame.Errorf(frame.InvalidField, "Link property 'paired' is not set to boolean value 'true'")
	}
	a.answer.Properties = a.asked.Properties
	return nil
}

func (a *attachment) openTarget(r *receiver, target *frame.Terminus) (taker, error) {
	switch {
	case target[frame.Dynamic].IsTrue():
		if err := a.declareOwnQueue(); err != nil {
			return nil, err
		}
		a.makeDynamic(target, a.link.ownQueue, frame.TargetCapabilities, temporaryQueue)
		a.answer.Target = target.Encode(frame.CodeTarget)
	case target[frame.Address].IsNull():
		return newPublisher(r, nil), nil
	}
	to, valid := parseLinkAddress(a.link.address)
	if !valid {
		return nil, errBadAddress(a.link.address)
	}
	if err := a.findQueue(to, target); err != nil {
		return nil, err
	}
	return newPublisher(r, &to), broker.TopologyOf(a.broker()).CheckPublish(to.exchange)
}

// findQueue checks that any queue which an address names is there. For an address that declares, it makes it so.
func (a *attachment) findQueue(d destination, t *frame.Terminus) error {
	if d.queue == "" {
		return nil
	}
	if strings.HasPrefix(d.queue, routing.ReplyQueue) {
		_, err := a.broker().DeclareQueue(broker.QueueDeclaration{Name: d.queue, Passive: true})
		return err
	}
	declared, err := broker.TopologyOf(a.broker()).Queue(d.queue)
	switch {
	case declared != nil:
		return nil // Anyone may publish to an exclusive queue.
	case d.declares:
		durability, _ := t[frame.Durable].AsUint()
		_, err = a.broker().DeclareQueue(broker.QueueDeclaration{Name: d.queue, Durable: durability != 0, Arguments: classicType})
	}
	return err
}

// classicType keeps a virtual host's default type, which may need a durable queue, from those that a link declares.
var classicType = message.Texts("x-queue-type", "classic")

func (a *attachment) declareOwnQueue() error {
	declared, err := a.broker().DeclareQueue(broker.QueueDeclaration{Prefix: "amq.dyn-", Exclusive: true, Arguments: classicType})
	a.link.ownQueue = declared.Name
	return err
}

// makeDynamic describes a queue that lasts as long as the link.
func (a *attachment) makeDynamic(t *frame.Terminus, queue string, capabilitiesAt int, capability string) {
	symbol := amqptype.Symbol
	a.link.address = message.QueueAddress + message.Escape(queue)
	t[frame.Address], t[frame.Durable], t[frame.ExpiryPolicy] = amqptype.String(a.link.address), amqptype.Uint(0), symbol("link-detach")
	t[frame.Timeout], t[capabilitiesAt] = amqptype.Uint(0), amqptype.Symbols(capability)
	const deleteOnClose = 0x2b
	t[frame.NodeProperties] = amqptype.Map(symbol("lifetime-policy"), amqptype.Composite(deleteOnClose), symbol("supported-dist-modes"), amqptype.Symbols("move"))
}

func lists(symbols amqptype.Value, name string) bool {
	return slices.ContainsFunc(symbols.Elements(), func(v amqptype.Value) bool { return v.Text() == name })
}

// attachSender is for a client that receives.
func (a *attachment) attachSender() (err error) {
	source, code := frame.DecodeTerminus(a.asked.Source)
	if code != frame.CodeSource {
		return frame.Errorf(frame.InvalidField, "Attach refused: it has no source")
	}
	a.link.address = source[frame.Address].Text()
	s := newSender(a.session, a.link, a.asked.SenderMode == frame.Settled || a.link.address == managementAddress, a.asked.MaxMessageBytes)
	switch isDynamic := source[frame.Dynamic].IsTrue(); {
	case a.link.address == managementAddress:
		err = a.checkPaired()
	case isDynamic && lists(source[frame.SourceCapabilities], volatileQueue):
		err = a.listenForReplies(s, &source)
	default:
		err = a.subscribe(s, &source)
	}
	if err != nil {
		return err
	}
	a.link.sender, a.answer.Source = s, source.Encode(frame.CodeSource)
	a.answer.SenderMode, a.answer.SettlesSecond, a.answer.MaxMessageBytes = uint32(field.Flag(s.settled)), a.asked.SettlesSecond, a.asked.MaxMessageBytes
	a.accept()
	if s.consumer != nil {
		s.consumer.start()
	}
	return nil
}

func (a *attachment) listenForReplies(s *sender, source *frame.Terminus) error {
	if !s.settled {
		return frame.Errorf(frame.NotImplemented, "a volatile queue needs the sender settle mode 'settled'")
	}
	s.replies = a.session.toBroker.Sibling()
	if err := s.replies.ListenForReplies(s.deliverReply, true); err != nil {
		return err
	}
	a.makeDynamic(source, s.replies.ReplyQueue(), frame.SourceCapabilities, volatileQueue)
	return nil
}

func (a *attachment) subscribe(s *sender, source *frame.Terminus) error {
	for _, outcome := range source[frame.Outcomes].Elements() {
		if !slices.Contains(outcomeNames, outcome.Text()) {
			return frame.Errorf(frame.NotImplemented, "Outcomes not supported: %.100q", outcome.Text())
		}
	}
	queue, err := a.openSource(source)
	if err != nil {
		return err
	}
	wanted, err := readFilters(source[frame.Filter])
	if err != nil {
		return err
	}
	if priority, given := a.asked.Properties.Get("rabbitmq:priority").AsInt(); given {
		wanted.request.Arguments = wanted.request.Arguments.With("x-priority", message.Int64(priority))
	}
	wanted.request.Queue = queue
	if s.consumer, err = newConsumer(s, wanted); err != nil {
		return err
	}
	if s.consumer.queue.IsStream() {
		a.answer.Offered = amqptype.Symbols("AMQP_FILTEX_PROP_V1_0", "AMQP_FILTEX_SQL_V1_0")
	}
	source[frame.Filter], source[frame.DefaultOutcome] = wanted.inEffect, amqptype.Composite(frame.Released)
	if source[frame.Outcomes].IsNull() {
		source[frame.Outcomes] = amqptype.Symbols(outcomeNames...)
	}
	return nil
}

// openSource returns the queue to consume from, which for an exchange is a new one.
func (a *attachment) openSource(source *frame.Terminus) (queue string, err error) {
	if source[frame.Dynamic].IsTrue() {
		err = a.declareOwnQueue()
		a.makeDynamic(source, a.link.ownQueue, frame.SourceCapabilities, temporaryQueue)
		return a.link.ownQueue, err
	}
	from, valid := parseLinkAddress(a.link.address)
	switch {
	case valid && from.queue != "":
		return from.queue, a.findQueue(from, source)
	case !valid || from.exchange == "" || strings.HasPrefix(a.link.address, exchangeAddress):
		return "", frame.Errorf(frame.InvalidField, "Attach refused: the source %.200q is not /queues/QUEUE", a.link.address)
	}
	if err = a.declareOwnQueue(); err != nil {
		return "", err
	}
	return a.link.ownQueue, a.broker().Bind(meta.Binding{Source: from.exchange, Destination: a.link.ownQueue, RoutingKey: from.key})
}
