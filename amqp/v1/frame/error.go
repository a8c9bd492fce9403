package frame

import (
	"fmt"
	"strings"

	"github.com/warrenmq/warren/internal/amqptype"
)

// The conditions of errors.
const (
	InternalError         = "amqp:internal-error"
	NotFound              = "amqp:not-found"
	UnauthorizedAccess    = "amqp:unauthorized-access"
	DecodeError           = "amqp:decode-error"
	ResourceLimitExceeded = "amqp:resource-limit-exceeded"
	NotAllowed            = "amqp:not-allowed"
	InvalidField          = "amqp:invalid-field"
	NotImplemented        = "amqp:not-implemented"
	ResourceLocked        = "amqp:resource-locked"
	PreconditionFailed    = "amqp:precondition-failed"
	ResourceDeleted       = "amqp:resource-deleted"
	IllegalState          = "amqp:illegal-state"
	FrameSizeTooSmall     = "amqp:frame-size-too-small"
	ConnectionForced      = "amqp:connection:forced"
	FramingError          = "amqp:connection:framing-error"
	WindowViolation       = "amqp:session:window-violation"
	HandleInUse           = "amqp:session:handle-in-use"
	UnattachedHandle      = "amqp:session:unattached-handle"
	TransferLimitExceeded = "amqp:link:transfer-limit-exceeded"
	MessageSizeExceeded   = "amqp:link:message-size-exceeded"
)

// maxDescriptionBytes keeps an error within the smallest frame.
const maxDescriptionBytes = 400

// Error is why a link, a session or a connection ends, or a message is rejected.
type Error struct{ Condition, Description string }

// Errorf returns one with a formatted description.
func Errorf(condition, format string, args ...any) *Error {
	return &Error{condition, fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Condition + ": " + e.Description }

// Encode returns null for a nil error.
func (e *Error) Encode() amqptype.Value {
	if e == nil {
		return nil
	}
	description := strings.ToValidUTF8(e.Description, "?")
	description = strings.ToValidUTF8(description[:min(len(description), maxDescriptionBytes)], "")
	return amqptype.Composite(codeError, amqptype.Symbol(e.Condition), amqptype.String(description))
}

// DecodeErrorField returns nil for null.
func DecodeErrorField(v amqptype.Value) *Error {
	code, fields := Composite(v)
	if code != codeError {
		return nil
	}
	r := readerOf(fields)
	return &Error{r.text(), r.text()}
}
