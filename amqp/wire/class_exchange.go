package wire

import "github.com/warrenmq/warren/internal/message"

// The methods of class exchange.
const (
	IDExchangeDeclare   MethodID = 40<<16 | 10
	IDExchangeDeclareOk MethodID = 40<<16 | 11
	IDExchangeDelete    MethodID = 40<<16 | 20
	IDExchangeDeleteOk  MethodID = 40<<16 | 21
	IDExchangeBind      MethodID = 40<<16 | 30
	IDExchangeBindOk    MethodID = 40<<16 | 31
	IDExchangeUnbind    MethodID = 40<<16 | 40
	IDExchangeUnbindOk  MethodID = 40<<16 | 51 // Not 41: RabbitMQ numbers it so.
)

var exchangeMethods = []methodType{
	typeOf[ExchangeDeclare]("exchange.declare"),
	typeOf[ExchangeDeclareOk]("exchange.declare-ok"),
	typeOf[ExchangeDelete]("exchange.delete"),
	typeOf[ExchangeDeleteOk]("exchange.delete-ok"),
	typeOf[ExchangeBind]("exchange.bind"),
	typeOf[ExchangeBindOk]("exchange.bind-ok"),
	typeOf[ExchangeUnbind]("exchange.unbind"),
	typeOf[ExchangeUnbindOk]("exchange.unbind-ok"),
}

// ExchangeDeclare creates an exchange or checks that it exists.
type ExchangeDeclare struct {
	Exchange   string
	Type       string
	Passive    bool
	Durable    bool
	AutoDelete bool
	Internal   bool
	NoWait     bool
	Arguments  message.Table
}

// ID implements [Method].
func (*ExchangeDeclare) ID() MethodID { return IDExchangeDeclare }

func (m *ExchangeDeclare) fields(c *codec) {
	c.reservedShort()
	c.shortString(&m.Exchange)
	c.shortString(&m.Type)
	c.bits(&m.Passive, &m.Durable, &m.AutoDelete, &m.Internal, &m.NoWait)
	c.table(&m.Arguments)
}

// ExchangeDeclareOk answers [ExchangeDeclare].
type ExchangeDeclareOk struct{ noArguments }

// ID implements [Method].
func (*ExchangeDeclareOk) ID() MethodID { return IDExchangeDeclareOk }

// ExchangeDelete deletes an exchange.
type ExchangeDelete struct {
	Exchange string
	IfUnused bool
	NoWait   bool
}

// ID implements [Method].
func (*ExchangeDelete) ID() MethodID { return IDExchangeDelete }

func (m *ExchangeDelete) fields(c *codec) {
	c.reservedShort()
	c.shortString(&m.Exchange)
	c.bits(&m.IfUnused, &m.NoWait)
}

// ExchangeDeleteOk answers [ExchangeDelete].
type ExchangeDeleteOk struct{ noArguments }

// ID implements [Method].
func (*ExchangeDeleteOk) ID() MethodID { return IDExchangeDeleteOk }

// ExchangeBind routes from one exchange to another.
type ExchangeBind struct {
	Destination string
	Source      string
	RoutingKey  string
	NoWait      bool
	Arguments   message.Table
}

// ID implements [Method].
func (*ExchangeBind) ID() MethodID { return IDExchangeBind }

func (m *ExchangeBind) fields(c *codec) {
	c.reservedShort()
	c.shortString(&m.Destination)
	c.shortString(&m.Source)
	c.shortString(&m.RoutingKey)
	c.bits(&m.NoWait)
	c.table(&m.Arguments)
}

// ExchangeBindOk answers [ExchangeBind].
type ExchangeBindOk struct{ noArguments }

// ID implements [Method].
func (*ExchangeBindOk) ID() MethodID { return IDExchangeBindOk }

// ExchangeUnbind undoes an [ExchangeBind].
type ExchangeUnbind ExchangeBind

// ID implements [Method].
func (*ExchangeUnbind) ID() MethodID { return IDExchangeUnbind }

func (m *ExchangeUnbind) fields(c *codec) { (*ExchangeBind)(m).fields(c) }

// ExchangeUnbindOk answers [ExchangeUnbind].
type ExchangeUnbindOk struct{ noArguments }

// ID implements [Method].
func (*ExchangeUnbindOk) ID() MethodID { return IDExchangeUnbindOk }
