package wire

import (
	"encoding/binary"
	"fmt"
)

const methodIDBytes = 4

// MethodID is a class number in the high 16 bits and a method number in the low.
type MethodID uint32

// Class returns the class number.
func (id MethodID) Class() uint16 { return uint16(id >> 16) }

// Method returns the method's number within its class.
func (id MethodID) Method() uint16 { return uint16(id) }

// String returns the name in the specification, such as "queue.declare".
func (id MethodID) String() string {
	if known, ok := methodTypes[id]; ok {
		return known.name
	}
	return fmt.Sprintf("method(%d,%d)", id.Class(), id.Method())
}

// Method is a pointer to one of this package's method structs.
type Method interface {
	ID() MethodID
	fields(*codec)
}

// methodType names a method and makes empty instances of it.
type methodType struct {
	name  string
	empty func() Method
}

func typeOf[M any, P interface {
	*M
	Method
}](name string) methodType {
	return methodType{name, func() Method { return P(new(M)) }}
}

var methodTypes = indexByID(connectionMethods, channelMethods, accessMethods,
	exchangeMethods, queueMethods, basicMethods, confirmMethods, txMethods)

func indexByID(classes ...[]methodType) map[MethodID]methodType {
	index := make(map[MethodID]methodType)
	for _, class := range classes {
		for _, method := range class {
			index[method.empty().ID()] = method
		}
	}
	return index
}

// noArguments is embedded in the methods that have none.
type noArguments struct{}

func (noArguments) fields(*codec) {}

// PeekMethodID returns the ID that a method frame's payload starts with, or
// false if the payload is too short to hold one.
func PeekMethodID(payload []byte) (MethodID, bool) {
	if len(payload) < methodIDBytes {
		return 0, false
	}
	return MethodID(binary.BigEndian.Uint32(payload)), true
}

// DecodeMethod decodes a method frame's payload. The result does not alias it.
func DecodeMethod(payload []byte) (Method, error) {
	id, ok := PeekMethodID(payload)
	if !ok {
		return nil, Errorf(FrameError, "cannot decode method: truncated at %d bytes", len(payload))
	}
	known, ok := methodTypes[id]
	if !ok {
		return nil, Errorf(CommandInvalid, "unknown method %d of class %d", id.Method(), id.Class())
	}
	m := known.empty()
	c := codec{decoding: true, buf: payload[methodIDBytes:]}
	m.fields(&c)
	if c.err != nil {
		return nil, Errorf(FrameError, "cannot decode %s: %v", id, c.err)
	}
	if len(c.buf) > 0 {
		return nil, Errorf(FrameError, "cannot decode %s: %d bytes follow its arguments", id, len(c.buf))
	}
	return m, nil
}

// AppendMethod appends a method frame.
func AppendMethod(dst []byte, channel uint16, m Method) []byte {
	dst = AppendFrameStart(dst, FrameMethod, channel, 0)
	c := codec{buf: binary.BigEndian.AppendUint32(dst, uint32(m.ID()))}
	m.fields(&c)
	patchLength(c.buf, len(dst))
	return append(c.buf, FrameEnd)
}
