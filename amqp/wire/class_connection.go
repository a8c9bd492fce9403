package wire

import "github.com/warrenmq/warren/internal/message"

// The methods of class connection.
const (
	IDConnectionStart          MethodID = 10<<16 | 10
	IDConnectionStartOk        MethodID = 10<<16 | 11
	IDConnectionSecure         MethodID = 10<<16 | 20
	IDConnectionSecureOk       MethodID = 10<<16 | 21
	IDConnectionTune           MethodID = 10<<16 | 30
	IDConnectionTuneOk         MethodID = 10<<16 | 31
	IDConnectionOpen           MethodID = 10<<16 | 40
	IDConnectionOpenOk         MethodID = 10<<16 | 41
	IDConnectionClose          MethodID = 10<<16 | 50
	IDConnectionCloseOk        MethodID = 10<<16 | 51
	IDConnectionBlocked        MethodID = 10<<16 | 60
	IDConnectionUnblocked      MethodID = 10<<16 | 61
	IDConnectionUpdateSecret   MethodID = 10<<16 | 70
	IDConnectionUpdateSecretOk MethodID = 10<<16 | 71
)

var connectionMethods = []methodType{
	typeOf[ConnectionStart]("connection.start"),
	typeOf[ConnectionStartOk]("connection.start-ok"),
	typeOf[ConnectionSecure]("connection.secure"),
	typeOf[ConnectionSecureOk]("connection.secure-ok"),
	typeOf[ConnectionTune]("connection.tune"),
	typeOf[ConnectionTuneOk]("connection.tune-ok"),
	typeOf[ConnectionOpen]("connection.open"),
	typeOf[ConnectionOpenOk]("connection.open-ok"),
	typeOf[ConnectionClose]("connection.close"),
	typeOf[ConnectionCloseOk]("connection.close-ok"),
	typeOf[ConnectionBlocked]("connection.blocked"),
	typeOf[ConnectionUnblocked]("connection.unblocked"),
	typeOf[ConnectionUpdateSecret]("connection.update-secret"),
	typeOf[ConnectionUpdateSecretOk]("connection.update-secret-ok"),
}

// ConnectionStart opens the handshake with what the server offers.
type ConnectionStart struct {
	VersionMajor     uint8
	VersionMinor     uint8
	ServerProperties message.Table
	Mechanisms       string
	Locales          string
}

// ID implements [Method].
func (*ConnectionStart) ID() MethodID { return IDConnectionStart }

func (m *ConnectionStart) fields(c *codec) {
	c.octet(&m.VersionMajor)
	c.octet(&m.VersionMinor)
	c.table(&m.ServerProperties)
	c.longString(&m.Mechanisms)
	c.longString(&m.Locales)
}

// ConnectionStartOk picks a mechanism and carries the credentials.
type ConnectionStartOk struct {
	ClientProperties message.Table
	Mechanism        string
	Response         string
	Locale           string
}

// ID implements [Method].
func (*ConnectionStartOk) ID() MethodID { return IDConnectionStartOk }

func (m *ConnectionStartOk) fields(c *codec) {
	c.table(&m.ClientProperties)
	c.shortString(&m.Mechanism)
	c.longString(&m.Response)
	c.shortString(&m.Locale)
}

// ConnectionSecure is a SASL challenge.
type ConnectionSecure struct {
	Challenge string
}

// ID implements [Method].
func (*ConnectionSecure) ID() MethodID { return IDConnectionSecure }

func (m *ConnectionSecure) fields(c *codec) { c.longString(&m.Challenge) }

// ConnectionSecureOk answers a SASL challenge.
type ConnectionSecureOk struct {
	Response string
}

// ID implements [Method].
func (*ConnectionSecureOk) ID() MethodID { return IDConnectionSecureOk }

func (m *ConnectionSecureOk) fields(c *codec) { c.longString(&m.Response) }

// ConnectionTune offers the server's limits.
type ConnectionTune struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

// ID implements [Method].
func (*ConnectionTune) ID() MethodID { return IDConnectionTune }

func (m *ConnectionTune) fields(c *codec) {
	c.short(&m.ChannelMax)
	c.long(&m.FrameMax)
	c.short(&m.Heartbeat)
}

// ConnectionTuneOk sets the connection's limits.
type ConnectionTuneOk struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

// ID implements [Method].
func (*ConnectionTuneOk) ID() MethodID { return IDConnectionTuneOk }

func (m *ConnectionTuneOk) fields(c *codec) {
	c.short(&m.ChannelMax)
	c.long(&m.FrameMax)
	c.short(&m.Heartbeat)
}

// ConnectionOpen picks the virtual host.
type ConnectionOpen struct {
	VirtualHost string
}

// ID implements [Method].
func (*ConnectionOpen) ID() MethodID { return IDConnectionOpen }

func (m *ConnectionOpen) fields(c *codec) {
	c.shortString(&m.VirtualHost)
	c.reservedShortString()
	c.bits()
}

// ConnectionOpenOk ends the handshake.
type ConnectionOpenOk struct{}

// ID implements [Method].
func (*ConnectionOpenOk) ID() MethodID { return IDConnectionOpenOk }

func (*ConnectionOpenOk) fields(c *codec) { c.reservedShortString() }

// ConnectionClose closes the connection, naming the method at fault if there is one.
type ConnectionClose struct {
	ReplyCode uint16
	ReplyText string
	ClassID   uint16
	MethodID  uint16
}

// ID implements [Method].
func (*ConnectionClose) ID() MethodID { return IDConnectionClose }

func (m *ConnectionClose) fields(c *codec) {
	c.short(&m.ReplyCode)
	c.shortString(&m.ReplyText)
	c.short(&m.ClassID)
	c.short(&m.MethodID)
}

// ConnectionCloseOk answers [ConnectionClose].
type ConnectionCloseOk struct{ noArguments }

// ID implements [Method].
func (*ConnectionCloseOk) ID() MethodID { return IDConnectionCloseOk }

// ConnectionBlocked tells a client that the server has stopped taking its messages.
type ConnectionBlocked struct {
	Reason string
}

// ID implements [Method].
func (*ConnectionBlocked) ID() MethodID { return IDConnectionBlocked }

func (m *ConnectionBlocked) fields(c *codec) { c.shortString(&m.Reason) }

// ConnectionUnblocked ends a [ConnectionBlocked].
type ConnectionUnblocked struct{ noArguments }

// ID implements [Method].
func (*ConnectionUnblocked) ID() MethodID { return IDConnectionUnblocked }

// ConnectionUpdateSecret replaces a credential that is about to expire.
type ConnectionUpdateSecret struct {
	NewSecret string
	Reason    string
}

// ID implements [Method].
func (*ConnectionUpdateSecret) ID() MethodID { return IDConnectionUpdateSecret }

func (m *ConnectionUpdateSecret) fields(c *codec) {
	c.longString(&m.NewSecret)
	c.shortString(&m.Reason)
}

// ConnectionUpdateSecretOk answers [ConnectionUpdateSecret].
type ConnectionUpdateSecretOk struct{ noArguments }

// ID implements [Method].
func (*ConnectionUpdateSecretOk) ID() MethodID { return IDConnectionUpdateSecretOk }
