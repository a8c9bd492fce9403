package wire

// The methods of class channel.
const (
	IDChannelOpen    MethodID = 20<<16 | 10
	IDChannelOpenOk  MethodID = 20<<16 | 11
	IDChannelFlow    MethodID = 20<<16 | 20
	IDChannelFlowOk  MethodID = 20<<16 | 21
	IDChannelClose   MethodID = 20<<16 | 40
	IDChannelCloseOk MethodID = 20<<16 | 41
)

var channelMethods = []methodType{
	typeOf[ChannelOpen]("channel.open"),
	typeOf[ChannelOpenOk]("channel.open-ok"),
	typeOf[ChannelFlow]("channel.flow"),
	typeOf[ChannelFlowOk]("channel.flow-ok"),
	typeOf[ChannelClose]("channel.close"),
	typeOf[ChannelCloseOk]("channel.close-ok"),
}

// ChannelOpen opens a channel.
type ChannelOpen struct{}

// ID implements [Method].
func (*ChannelOpen) ID() MethodID { return IDChannelOpen }

func (*ChannelOpen) fields(c *codec) { c.reservedShortString() }

// ChannelOpenOk answers [ChannelOpen].
type ChannelOpenOk struct{}

// ID implements [Method].
func (*ChannelOpenOk) ID() MethodID { return IDChannelOpenOk }

func (*ChannelOpenOk) fields(c *codec) { c.longString(new(string)) }

// ChannelFlow asks the peer to pause or resume sending content.
type ChannelFlow struct {
	Active bool
}

// ID implements [Method].
func (*ChannelFlow) ID() MethodID { return IDChannelFlow }

func (m *ChannelFlow) fields(c *codec) { c.bits(&m.Active) }

// ChannelFlowOk answers [ChannelFlow].
type ChannelFlowOk struct {
	Active bool
}

// ID implements [Method].
func (*ChannelFlowOk) ID() MethodID { return IDChannelFlowOk }

func (m *ChannelFlowOk) fields(c *codec) { c.bits(&m.Active) }

// ChannelClose closes a channel, naming the method at fault if there is one.
type ChannelClose struct {
	ReplyCode uint16
	ReplyText string
	ClassID   uint16
	MethodID  uint16
}

// ID implements [Method].
func (*ChannelClose) ID() MethodID { return IDChannelClose }

func (m *ChannelClose) fields(c *codec) {
	c.short(&m.ReplyCode)
	c.shortString(&m.ReplyText)
	c.short(&m.ClassID)
	c.short(&m.MethodID)
}

// ChannelCloseOk answers [ChannelClose].
type ChannelCloseOk struct{ noArguments }

// ID implements [Method].
func (*ChannelCloseOk) ID() MethodID { return IDChannelCloseOk }
