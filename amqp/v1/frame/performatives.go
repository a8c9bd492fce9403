package frame

import (
	"encoding/binary"
	"math"

	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/field"
)

// Open begins a connection.
type Open struct {
	Container, Hostname string
	MaxFrameBytes       uint32
	ChannelMax          uint16
	// IdleMillis is the longest silence that its sender wants, or zero.
	IdleMillis          uint32
	Offered, Properties amqptype.Value
}

// DecodeOpen reads one.
func DecodeOpen(fields amqptype.Value) (o Open, err error) {
	r := readerOf(fields)
	o = Open{Container: r.text(), Hostname: r.text(), MaxFrameBytes: r.numberOr(math.MaxUint32)}
	o.ChannelMax, o.IdleMillis = uint16(r.numberOr(math.MaxUint16)), r.numberOr(0)
	r.skip(2)
	o.Offered = r.next()
	r.skip(1)
	o.Properties = r.value(amqptype.KindMap)
	return o, r.err("open")
}

// Encode returns the performative.
func (o *Open) Encode() amqptype.Value {
	var hostname amqptype.Value
	if o.Hostname != "" {
		hostname = amqptype.String(o.Hostname)
	}
	return amqptype.Composite(CodeOpen, amqptype.String(o.Container), hostname, amqptype.Uint(o.MaxFrameBytes),
		amqptype.Fixed(amqptype.KindUshort, uint64(o.ChannelMax)), amqptype.Uint(o.IdleMillis), nil, nil, o.Offered, nil, o.Properties)
}

// Begin begins a session.
type Begin struct {
	// Answers says that the peer began it, on RemoteChannel.
	Answers                                   bool
	RemoteChannel                             uint16
	NextOutgoingID, IncomingWindow, HandleMax uint32
}

// outgoingWindow is what either end says of its own, which limits nothing.
const outgoingWindow = math.MaxInt32

// DecodeBegin reads one.
func DecodeBegin(fields amqptype.Value) (b Begin, err error) {
	r := readerOf(fields)
	channel, answers := r.optional()
	b = Begin{Answers: answers, RemoteChannel: uint16(channel), NextOutgoingID: r.number(), IncomingWindow: r.number()}
	r.skip(1)
	b.HandleMax = r.numberOr(math.MaxUint32)
	return b, r.err("begin")
}

// Encode returns the performative.
func (b *Begin) Encode() amqptype.Value {
	var channel amqptype.Value
	if b.Answers {
		channel = amqptype.Fixed(amqptype.KindUshort, uint64(b.RemoteChannel))
	}
	return amqptype.Composite(CodeBegin, channel,
		amqptype.Uint(b.NextOutgoingID), amqptype.Uint(b.IncomingWindow), amqptype.Uint(outgoingWindow), amqptype.Uint(b.HandleMax))
}

// The modes in which a link's sender settles.
const (
	Unsettled = iota
	Settled
	Mixed
)

// Attach begins a link.
type Attach struct {
	Name   string
	Handle uint32
	// Receives is the role of the end that sends this.
	Receives   bool
	SenderMode uint32
	// SettlesSecond says that the receiver settles only after the sender, and Resumes that there are deliveries from an earlier attachment.
	SettlesSecond, Resumes bool
	Source, Target         amqptype.Value
	InitialCount           uint32
	// MaxMessageBytes is zero for no limit.
	MaxMessageBytes     uint64
	Offered, Properties amqptype.Value
}

// DecodeAttach reads one.
func DecodeAttach(fields amqptype.Value) (a Attach, err error) {
	r := readerOf(fields)
	a = Attach{Name: r.text(), Handle: r.number(), Receives: r.flag(), SenderMode: r.numberOr(Mixed)}
	r.require(a.SenderMode <= Mixed)
	a.SettlesSecond, a.Source, a.Target = r.numberOr(0) != 0, r.value(amqptype.KindDescribed), r.value(amqptype.KindDescribed)
	unsettled := r.value(amqptype.KindMap).Items()
	a.Resumes = r.flag() || unsettled.Next() != nil
	a.InitialCount = r.numberOr(0)
	a.MaxMessageBytes, _ = r.next().AsUint()
	a.Offered = r.next()
	r.skip(1)
	a.Properties = r.value(amqptype.KindMap)
	return a, r.err("attach")
}

// Encode returns the performative.
func (a *Attach) Encode() amqptype.Value {
	var count, maxBytes amqptype.Value
	if !a.Receives {
		count = amqptype.Uint(a.InitialCount)
	}
	if a.MaxMessageBytes > 0 {
		maxBytes = amqptype.Ulong(a.MaxMessageBytes)
	}
	return amqptype.Composite(CodeAttach, amqptype.String(a.Name), amqptype.Uint(a.Handle), amqptype.Bool(a.Receives),
		amqptype.Fixed(amqptype.KindUbyte, uint64(a.SenderMode)), amqptype.Fixed(amqptype.KindUbyte, field.Flag(a.SettlesSecond)),
		a.Source, a.Target, nil, nil, count, maxBytes, a.Offered, nil, a.Properties)
}

// Terminus is the fields of a source or a target. Those from DistributionMode on are a source's.
type Terminus [SourceCapabilities + 1]amqptype.Value

// The places of those fields.
const (
	Address = iota
	Durable
	ExpiryPolicy
	Timeout
	Dynamic
	NodeProperties
	DistributionMode
	Filter
	DefaultOutcome
	Outcomes
	SourceCapabilities
	TargetCapabilities = DistributionMode
)

// DecodeTerminus also returns its type's number.
func DecodeTerminus(v amqptype.Value) (t Terminus, code uint64) {
	code, fields := Composite(v)
	items := fields.Items()
	for i := range t {
		t[i] = items.Next()
	}
	return t, code
}

// Encode returns it as a source or a target.
func (t *Terminus) Encode(code uint8) amqptype.Value { return amqptype.Composite(code, t[:]...) }

// Flow gives a session's window and, if it has a handle, a link's credit.
type Flow struct {
	NextIncomingID, IncomingWindow, NextOutgoingID uint32
	Handle, DeliveryCount, Credit                  uint32
	HasHandle, HasCount, HasCredit                 bool
	Drain, Echo                                    bool
}

// DecodeFlow reads one. A peer that has not seen the other's first transfer ID or delivery count leaves it out, and here both are zero.
func DecodeFlow(fields amqptype.Value) (f Flow, err error) {
	r := readerOf(fields)
	f = Flow{NextIncomingID: r.numberOr(0), IncomingWindow: r.number(), NextOutgoingID: r.number()}
	r.skip(1)
	f.Handle, f.HasHandle = r.optional()
	f.DeliveryCount, f.HasCount = r.optional()
	f.Credit, f.HasCredit = r.optional()
	r.skip(1)
	f.Drain, f.Echo = r.flag(), r.flag()
	return f, r.err("flow")
}

// Encode returns the performative.
func (f *Flow) Encode() amqptype.Value {
	number := amqptype.Uint
	fields := []amqptype.Value{number(f.NextIncomingID), number(f.IncomingWindow), number(f.NextOutgoingID), number(outgoingWindow)}
	if f.HasHandle {
		fields = append(fields, number(f.Handle), number(f.DeliveryCount), number(f.Credit), nil, amqptype.Bool(f.Drain), amqptype.Bool(f.Echo))
	}
	return amqptype.Composite(CodeFlow, fields...)
}

// Left returns how much of a window or a credit that a peer gave at one count is left at a later one.
func Left(given, givenAt, now uint32) uint32 {
	used := int64(int32(now - givenAt))
	return uint32(min(max(int64(given)-used, 0), math.MaxUint32))
}

// Transfer carries a message, or a part of one.
type Transfer struct {
	Handle, ID, Format          uint32
	HasID, Settled, More, Abort bool
	// Transactional says that it has a state, which only a transaction or a resumed link gives it.
	Transactional bool
}

// Decode replaces the transfer with one that has been read.
func (t *Transfer) Decode(fields amqptype.Value) error {
	r := readerOf(fields)
	t.Handle = r.number()
	t.ID, t.HasID = r.optional()
	r.skip(1)
	t.Format, t.Settled, t.More = r.numberOr(0), r.flag(), r.flag()
	r.skip(1)
	t.Transactional = !r.next().IsNull()
	r.skip(1)
	t.Abort = r.flag()
	return r.err("transfer")
}

// TransferBytes is the size of what AppendHead appends.
const TransferBytes = 33

// AppendHead appends a frame up to its payload, which is of some size. The delivery's tag is its ID.
func (t *Transfer) AppendHead(dst []byte, channel uint16, payloadBytes int) []byte {
	const falseCode = 0x42 // True is one less.
	be := binary.BigEndian
	dst = be.AppendUint32(dst, uint32(TransferBytes+payloadBytes))
	dst = be.AppendUint16(append(dst, HeadBytes/4, 0), channel)
	dst = be.AppendUint32(append(dst, 0x00, 0x53, CodeTransfer, 0xc0, 20, 6, 0x70), t.Handle) // A list of six, and a uint.
	dst = be.AppendUint32(append(dst, 0x70), t.ID)
	dst = be.AppendUint32(append(dst, 0xa0, 4), t.ID)
	return append(dst, 0x43, falseCode-byte(field.Flag(t.Settled)), falseCode-byte(field.Flag(t.More))) // The format is zero.
}

// Disposition gives the state of some deliveries.
type Disposition struct {
	// OfReceiver is the role of the end that sends this.
	OfReceiver  bool
	First, Last uint32
	Settled     bool
	State       amqptype.Value
}

// DecodeDisposition reads one.
func DecodeDisposition(fields amqptype.Value) (d Disposition, err error) {
	r := readerOf(fields)
	d = Disposition{OfReceiver: r.flag(), First: r.number()}
	d.Last, d.Settled, d.State = r.numberOr(d.First), r.flag(), r.value(amqptype.KindDescribed)
	return d, r.err("disposition")
}

// Encode returns the performative.
func (d *Disposition) Encode() amqptype.Value {
	return amqptype.Composite(CodeDisposition,
		amqptype.Bool(d.OfReceiver), amqptype.Uint(d.First), amqptype.Uint(d.Last), amqptype.Bool(d.Settled), d.State)
}

// Detach ends a link.
type Detach struct {
	Handle uint32
	Closed bool
	Error  *Error
}

// DecodeDetach reads one.
func DecodeDetach(fields amqptype.Value) (d Detach, err error) {
	r := readerOf(fields)
	d = Detach{r.number(), r.flag(), DecodeErrorField(r.next())}
	return d, r.err("detach")
}

// Encode returns the performative.
func (d *Detach) Encode() amqptype.Value {
	return amqptype.Composite(CodeDetach, amqptype.Uint(d.Handle), amqptype.Bool(d.Closed), d.Error.Encode())
}
