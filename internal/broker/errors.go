package broker

import (
	"errors"
	"fmt"

	"github.com/warrenmq/warren/internal/message"
)

// ErrorKind says why a request was refused. Each front end has its own code for each.
type ErrorKind uint8

// The kinds. They travel between nodes, so new ones go at the end.
const (
	// NotFound is for a queue or an exchange that does not exist, or whose node is down.
	NotFound ErrorKind = iota + 1
	// AccessDenied is for what the principal has no permission for, or nobody may do.
	AccessDenied
	// Locked is for a queue that another session has exclusively.
	Locked
	// Invalid is for a request that breaks a rule or a limit, or conflicts with what is declared.
	Invalid
	// Malformed is for a message whose properties do not decode.
	Malformed
	// NotAdmitted is for a session or a channel that may not be opened.
	NotAdmitted
	// Disconnected is for a session that the broker or an operator ends.
	Disconnected
	// Unavailable is for a failure of the disk or the cluster, and no fault of the client's.
	Unavailable
	// Unsupported is for an operation that a type of queue does not have.
	Unsupported
)

// Error is the broker's refusal of a request.
type Error struct {
	Kind ErrorKind
	// Reason is in RabbitMQ's words wherever that has any, as clients match on them.
	Reason string
}

func (e *Error) Error() string { return e.Reason }

// Errorf returns an Error with a formatted reason.
func Errorf(kind ErrorKind, format string, args ...any) *Error {
	return &Error{Kind: kind, Reason: fmt.Sprintf(format, args...)}
}

var (
	// ErrStopping is what clients are told when the node stops.
	ErrStopping = Errorf(Disconnected, "broker forced connection closure with reason 'shutdown'")

	errPaused          = Errorf(Disconnected, "this node is paused, as it cannot reach a majority of the cluster's disc nodes, or any listed for pause_if_all_down")
	errDefaultExchange = Errorf(AccessDenied, "operation not permitted on the default exchange")
)

// invalid makes a refusal of what a check in a lower package has found, if it has found anything.
func invalid(err error) error {
	if err == nil {
		return nil
	}
	kind := Invalid
	if _, isMalformed := errors.AsType[*message.MalformedError](err); isMalformed {
		kind = Malformed
	}
	return &Error{Kind: kind, Reason: err.Error()}
}
