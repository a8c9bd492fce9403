package wire

import "github.com/warrenmq/warren/internal/message"

// The methods of class basic.
const (
	IDBasicQos          MethodID = 60<<16 | 10
	IDBasicQosOk        MethodID = 60<<16 | 11
	IDBasicConsume      MethodID = 60<<16 | 20
	IDBasicConsumeOk    MethodID = 60<<16 | 21
	IDBasicCancel       MethodID = 60<<16 | 30
	IDBasicCancelOk     MethodID = 60<<16 | 31
	IDBasicPublish      MethodID = 60<<16 | 40
	IDBasicReturn       MethodID = 60<<16 | 50
	IDBasicDeliver      MethodID = 60<<16 | 60
	IDBasicGet          MethodID = 60<<16 | 70
	IDBasicGetOk        MethodID = 60<<16 | 71
	IDBasicGetEmpty     MethodID = 60<<16 | 72
	IDBasicAck          MethodID = 60<<16 | 80
	IDBasicReject       MethodID = 60<<16 | 90
	IDBasicRecoverAsync MethodID = 60<<16 | 100
	IDBasicRecover      MethodID = 60<<16 | 110
	IDBasicRecoverOk    MethodID = 60<<16 | 111
	IDBasicNack         MethodID = 60<<16 | 120
)

var basicMethods = []methodType{
	typeOf[BasicQos]("basic.qos"),
	typeOf[BasicQosOk]("basic.qos-ok"),
	typeOf[BasicConsume]("basic.consume"),
	typeOf[BasicConsumeOk]("basic.consume-ok"),
	typeOf[BasicCancel]("basic.cancel"),
	typeOf[BasicCancelOk]("basic.cancel-ok"),
	typeOf[BasicPublish]("basic.publish"),
	typeOf[BasicReturn]("basic.return"),
	typeOf[BasicDeliver]("basic.deliver"),
	typeOf[BasicGet]("basic.get"),
	typeOf[BasicGetOk]("basic.get-ok"),
	typeOf[BasicGetEmpty]("basic.get-empty"),
	typeOf[BasicAck]("basic.ack"),
	typeOf[BasicReject]("basic.reject"),
	typeOf[BasicRecoverAsync]("basic.recover-async"),
	typeOf[BasicRecover]("basic.recover"),
	typeOf[BasicRecoverOk]("basic.recover-ok"),
	typeOf[BasicNack]("basic.nack"),
}

// BasicQos limits the deliveries that may be unacknowledged.
type BasicQos struct {
	PrefetchSize  uint32
	PrefetchCount uint16
	Global        bool
}

// ID implements [Method].
func (*BasicQos) ID() MethodID { return IDBasicQos }

func (m *BasicQos) fields(c *codec) {
	c.long(&m.PrefetchSize)
	c.short(&m.PrefetchCount)
	c.bits(&m.Global)
}

// BasicQosOk answers [BasicQos].
type BasicQosOk struct{ noArguments }

// ID implements [Method].
func (*BasicQosOk) ID() MethodID { return IDBasicQosOk }

// BasicConsume starts a consumer.
type BasicConsume struct {
	Queue       string
	ConsumerTag string
	NoLocal     bool
	NoAck       bool
	Exclusive   bool
	NoWait      bool
	Arguments   message.Table
}

// ID implements [Method].
func (*BasicConsume) ID() MethodID { return IDBasicConsume }

func (m *BasicConsume) fields(c *codec) {
	c.reservedShort()
	c.shortString(&m.Queue)
	c.shortString(&m.ConsumerTag)
	c.bits(&m.NoLocal, &m.NoAck, &m.Exclusive, &m.NoWait)
	c.table(&m.Arguments)
}

// BasicConsumeOk answers [BasicConsume].
type BasicConsumeOk struct {
	ConsumerTag string
}

// ID implements [Method].
func (*BasicConsumeOk) ID() MethodID { return IDBasicConsumeOk }

func (m *BasicConsumeOk) fields(c *codec) { c.shortString(&m.ConsumerTag) }

// BasicCancel ends a consumer; either peer may send it.
type BasicCancel struct {
	ConsumerTag string
	NoWait      bool
}

// ID implements [Method].
func (*BasicCancel) ID() MethodID { return IDBasicCancel }

func (m *BasicCancel) fields(c *codec) {
	c.shortString(&m.ConsumerTag)
	c.bits(&m.NoWait)
}

// BasicCancelOk answers [BasicCancel].
type BasicCancelOk struct {
	ConsumerTag string
}

// ID implements [Method].
func (*BasicCancelOk) ID() MethodID { return IDBasicCancelOk }

func (m *BasicCancelOk) fields(c *codec) { c.shortString(&m.ConsumerTag) }

// BasicPublish precedes a message for an exchange. See also [ParsePublish].
type BasicPublish struct {
	Exchange   string
	RoutingKey string
	Mandatory  bool
	Immediate  bool
}

// ID implements [Method].
func (*BasicPublish) ID() MethodID { return IDBasicPublish }

func (m *BasicPublish) fields(c *codec) {
	c.reservedShort()
	c.shortString(&m.Exchange)
	c.shortString(&m.RoutingKey)
	c.bits(&m.Mandatory, &m.Immediate)
}

// BasicReturn precedes a message that could not be routed.
type BasicReturn struct {
	ReplyCode  uint16
	ReplyText  string
	Exchange   string
	RoutingKey string
}

// ID implements [Method].
func (*BasicReturn) ID() MethodID { return IDBasicReturn }

func (m *BasicReturn) fields(c *codec) {
	c.short(&m.ReplyCode)
	c.shortString(&m.ReplyText)
	c.shortString(&m.Exchange)
	c.shortString(&m.RoutingKey)
}

// BasicDeliver precedes a message for a consumer. See also [AppendDeliver].
type BasicDeliver struct {
	ConsumerTag string
	DeliveryTag uint64
	Redelivered bool
	Exchange    string
	RoutingKey  string
}

// ID implements [Method].
func (*BasicDeliver) ID() MethodID { return IDBasicDeliver }

func (m *BasicDeliver) fields(c *codec) {
	c.shortString(&m.ConsumerTag)
	c.longLong(&m.DeliveryTag)
	c.bits(&m.Redelivered)
	c.shortString(&m.Exchange)
	c.shortString(&m.RoutingKey)
}

// BasicGet asks for one message.
type BasicGet struct {
	Queue string
	NoAck bool
}

// ID implements [Method].
func (*BasicGet) ID() MethodID { return IDBasicGet }

func (m *BasicGet) fields(c *codec) {
	c.reservedShort()
	c.shortString(&m.Queue)
	c.bits(&m.NoAck)
}

// BasicGetOk precedes the message that answers a [BasicGet].
type BasicGetOk struct {
	DeliveryTag  uint64
	Redelivered  bool
	Exchange     string
	RoutingKey   string
	MessageCount uint32
}

// ID implements [Method].
func (*BasicGetOk) ID() MethodID { return IDBasicGetOk }

func (m *BasicGetOk) fields(c *codec) {
	c.longLong(&m.DeliveryTag)
	c.bits(&m.Redelivered)
	c.shortString(&m.Exchange)
	c.shortString(&m.RoutingKey)
	c.long(&m.MessageCount)
}

// BasicGetEmpty answers a [BasicGet] when no message is ready.
type BasicGetEmpty struct{}

// ID implements [Method].
func (*BasicGetEmpty) ID() MethodID { return IDBasicGetEmpty }

func (*BasicGetEmpty) fields(c *codec) { c.reservedShortString() }

// BasicAck settles deliveries or confirms publishes. See also [ParseAck] and [AppendAck].
type BasicAck struct {
	DeliveryTag uint64
	Multiple    bool
}

// ID implements [Method].
func (*BasicAck) ID() MethodID { return IDBasicAck }

func (m *BasicAck) fields(c *codec) {
	c.longLong(&m.DeliveryTag)
	c.bits(&m.Multiple)
}

// BasicReject refuses one delivery.
type BasicReject struct {
	DeliveryTag uint64
	Requeue     bool
}

// ID implements [Method].
func (*BasicReject) ID() MethodID { return IDBasicReject }

func (m *BasicReject) fields(c *codec) {
	c.longLong(&m.DeliveryTag)
	c.bits(&m.Requeue)
}

// BasicRecoverAsync is a [BasicRecover] that gets no answer.
type BasicRecoverAsync struct {
	Requeue bool
}

// ID implements [Method].
func (*BasicRecoverAsync) ID() MethodID { return IDBasicRecoverAsync }

func (m *BasicRecoverAsync) fields(c *codec) { c.bits(&m.Requeue) }

// BasicRecover asks for all unacknowledged messages again.
type BasicRecover struct {
	Requeue bool
}

// ID implements [Method].
func (*BasicRecover) ID() MethodID { return IDBasicRecover }

func (m *BasicRecover) fields(c *codec) { c.bits(&m.Requeue) }

// BasicRecoverOk answers [BasicRecover].
type BasicRecoverOk struct{ noArguments }

// ID implements [Method].
func (*BasicRecoverOk) ID() MethodID { return IDBasicRecoverOk }

// BasicNack refuses deliveries or publishes.
type BasicNack struct {
	DeliveryTag uint64
	Multiple    bool
	Requeue     bool
}

// ID implements [Method].
func (*BasicNack) ID() MethodID { return IDBasicNack }

func (m *BasicNack) fields(c *codec) {
	c.longLong(&m.DeliveryTag)
	c.bits(&m.Multiple, &m.Requeue)
}
