package message

// Kind is the byte that gives a field value's type. The letters are RabbitMQ's,
// which differ from the specification's for 's' and 'l'.
type Kind byte

// The kinds of field value.
const (
	KindBool      Kind = 't'
	KindInt8      Kind = 'b'
	KindUint8     Kind = 'B'
	KindInt16     Kind = 's'
	KindUint16    Kind = 'u'
	KindInt32     Kind = 'I'
	KindUint32    Kind = 'i'
	KindInt64     Kind = 'l'
	KindSpecInt64 Kind = 'L' // The specification's letter; read as KindInt64 is.
	KindFloat32   Kind = 'f'
	KindFloat64   Kind = 'd'
	KindDecimal   Kind = 'D'
	KindString    Kind = 'S'
	KindBytes     Kind = 'x'
	KindArray     Kind = 'A'
	KindTimestamp Kind = 'T'
	KindTable     Kind = 'F'
	KindVoid      Kind = 'V'
)

// lengthPrefixed is the width of a kind whose contents follow a 4-byte length.
const lengthPrefixed = -1

// kinds gives each kind's name and width in bytes. An unknown kind has no name.
var kinds = [256]struct {
	name  string
	width int
}{
	KindBool:      {"bool", 1},
	KindInt8:      {"byte", 1},
	KindUint8:     {"unsignedbyte", 1},
	KindInt16:     {"short", 2},
	KindUint16:    {"unsignedshort", 2},
	KindInt32:     {"signedint", 4},
	KindUint32:    {"unsignedint", 4},
	KindInt64:     {"long", 8},
	KindSpecInt64: {"long", 8},
	KindFloat32:   {"float", 4},
	KindFloat64:   {"double", 8},
	KindDecimal:   {"decimal", 5},
	KindString:    {"longstr", lengthPrefixed},
	KindBytes:     {"binary", lengthPrefixed},
	KindArray:     {"array", lengthPrefixed},
	KindTimestamp: {"timestamp", 8},
	KindTable:     {"table", lengthPrefixed},
	KindVoid:      {"void", 0},
}
