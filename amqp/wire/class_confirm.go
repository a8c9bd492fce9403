package wire

// The methods of class confirm.
const (
	IDConfirmSelect   MethodID = 85<<16 | 10
	IDConfirmSelectOk MethodID = 85<<16 | 11
)

var confirmMethods = []methodType{
	typeOf[ConfirmSelect]("confirm.select"),
	typeOf[ConfirmSelectOk]("confirm.select-ok"),
}

// ConfirmSelect turns on publisher confirms.
type ConfirmSelect struct {
	NoWait bool
}

// ID implements [Method].
func (*ConfirmSelect) ID() MethodID { return IDConfirmSelect }

func (m *ConfirmSelect) fields(c *codec) { c.bits(&m.NoWait) }

// ConfirmSelectOk answers [ConfirmSelect].
type ConfirmSelectOk struct{ noArguments }

// ID implements [Method].
func (*ConfirmSelectOk) ID() MethodID { return IDConfirmSelectOk }
