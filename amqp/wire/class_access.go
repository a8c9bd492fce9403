package wire

// The methods of class access.
const (
	IDAccessRequest   MethodID = 30<<16 | 10
	IDAccessRequestOk MethodID = 30<<16 | 11
)

var accessMethods = []methodType{
	typeOf[AccessRequest]("access.request"),
	typeOf[AccessRequestOk]("access.request-ok"),
}

// AccessRequest is left from AMQP 0-8; old clients send it and it has no effect.
type AccessRequest struct {
	Realm     string
	Exclusive bool
	Passive   bool
	Active    bool
	Write     bool
	Read      bool
}

// ID implements [Method].
func (*AccessRequest) ID() MethodID { return IDAccessRequest }

func (m *AccessRequest) fields(c *codec) {
	c.shortString(&m.Realm)
	c.bits(&m.Exclusive, &m.Passive, &m.Active, &m.Write, &m.Read)
}

// AccessRequestOk answers [AccessRequest].
type AccessRequestOk struct {
	Ticket uint16
}

// ID implements [Method].
func (*AccessRequestOk) ID() MethodID { return IDAccessRequestOk }

func (m *AccessRequestOk) fields(c *codec) { c.short(&m.Ticket) }
