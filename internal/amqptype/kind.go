// Package amqptype is AMQP 1.0's type system, of which its frames and its messages are made.
//
// A [Value] is a view of encoded bytes, so reading one allocates nothing and passing it on changes nothing.
// [Check] comes first for bytes from outside. No method panics on any bytes.
package amqptype

// Kind is a value's type, whichever of its encodings it has.
type Kind uint8

// The kinds.
const (
	KindUnknown Kind = iota
	KindNull
	KindBool
	KindUbyte
	KindUshort
	KindUint
	KindUlong
	KindByte
	KindShort
	KindInt
	KindLong
	KindFloat
	KindDouble
	KindDecimal
	KindChar
	KindTimestamp
	KindUUID
	KindBinary
	KindString
	KindSymbol
	KindList
	KindMap
	KindArray
	KindDescribed
)

// The constructors that code here names. A value's first byte is one.
const (
	codeDescribed  = 0x00
	codeNull       = 0x40
	codeTrue       = 0x41
	codeFalse      = 0x42
	codeUint0      = 0x43
	codeEmptyList  = 0x45
	codeSmallUint  = 0x52
	codeSmallUlong = 0x53
)

var kinds = [256]Kind{
	codeDescribed: KindDescribed, codeNull: KindNull, codeTrue: KindBool, codeFalse: KindBool, 0x56: KindBool,
	0x50: KindUbyte, 0x60: KindUshort, 0x70: KindUint, codeSmallUint: KindUint, codeUint0: KindUint,
	0x80: KindUlong, codeSmallUlong: KindUlong, 0x44: KindUlong,
	0x51: KindByte, 0x61: KindShort, 0x71: KindInt, 0x54: KindInt, 0x81: KindLong, 0x55: KindLong,
	0x72: KindFloat, 0x82: KindDouble, 0x74: KindDecimal, 0x84: KindDecimal, 0x94: KindDecimal,
	0x73: KindChar, 0x83: KindTimestamp, 0x98: KindUUID,
	0xa0: KindBinary, 0xb0: KindBinary, 0xa1: KindString, 0xb1: KindString, 0xa3: KindSymbol, 0xb3: KindSymbol,
	codeEmptyList: KindList, 0xc0: KindList, 0xd0: KindList, 0xc1: KindMap, 0xd1: KindMap, 0xe0: KindArray, 0xf0: KindArray,
}

// fullCodes has each kind's constructor for a value of any size.
var fullCodes = [...]byte{
	KindUbyte: 0x50, KindUshort: 0x60, KindUint: 0x70, KindUlong: 0x80, KindByte: 0x51, KindShort: 0x61, KindInt: 0x71, KindLong: 0x81,
	KindFloat: 0x72, KindDouble: 0x82, KindTimestamp: 0x83, KindUUID: 0x98,
	KindBinary: 0xb0, KindString: 0xb1, KindSymbol: 0xb3, KindList: 0xd0, KindMap: 0xd1, KindArray: 0xf0,
}

// shortForm is how much lower the constructor is whose size takes one byte, and not four.
const shortForm = 0x10

// A constructor's high four bits give the bytes that follow it: so many, or so many of size.
var (
	fixedWidths = [16]int{0x5: 1, 0x6: 2, 0x7: 4, 0x8: 8, 0x9: 16}
	sizeWidths  = [16]int{0xa: 1, 0xb: 4, 0xc: 1, 0xd: 4, 0xe: 1, 0xf: 4}
)

var kindNames = [...]string{
	"unknown", "null", "boolean", "ubyte", "ushort", "uint", "ulong", "byte", "short", "int", "long", "float", "double", "decimal",
	"char", "timestamp", "uuid", "binary", "string", "symbol", "list", "map", "array", "described",
}

func (k Kind) String() string { return kindNames[k] }
