package admin

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
)

const (
	maxNameBytes = 255
	// defaultExchange stands in a path for the exchange that has no name.
	defaultExchange = "amq.default"
)

// session acts as the caller in the path's vhost, under AMQP's rules and permissions. It needs no closing.
func (c *call) session() (*broker.Session, error) { return c.broker.Operate(c.caller, c.vhost) }

// exchangeName is the name of the path's exchange.
func (c *call) exchangeName() string { return exchangeNamed(c.name) }

func exchangeNamed(inPath string) string {
	if inPath == defaultExchange {
		return ""
	}
	return inPath
}

// failureOfRefusal returns RabbitMQ's answer over HTTP to a request that the broker has refused.
func failureOfRefusal(refused *broker.Error) *Error {
	switch refused.Kind {
	case broker.AccessDenied:
		return &Error{http.StatusUnauthorized, "not_authorised", "Access refused."}
	case broker.NotFound:
		return &Error{http.StatusNotFound, "not_found", refused.Reason}
	case broker.Unavailable, broker.Disconnected:
		return &Error{http.StatusServiceUnavailable, "service_unavailable", refused.Reason}
	}
	return &Error{http.StatusBadRequest, "bad_request", refused.Reason}
}

// checkName refuses what AMQP could not carry, or would change.
func checkName(what, name string) error {
	if name == "" || len(name) > maxNameBytes || strings.ContainsAny(name, "\r\n") {
		return badRequest(fmt.Sprintf("%s has from 1 to %d bytes, and no line break", what, maxNameBytes))
	}
	return nil
}

// looseBool may be written as a string too, as rabbitmqadmin does.
type looseBool bool

// UnmarshalJSON implements json.Unmarshaler.
func (b *looseBool) UnmarshalJSON(data []byte) error {
	switch string(data) {
	case `true`, `"true"`:
		*b = true
	case `false`, `"false"`, `null`:
		*b = false
	default:
		return errors.New("not_boolean: durable, auto_delete and internal are true or false")
	}
	return nil
}

// declaration is the body that declares a queue or an exchange.
type declaration struct {
	Durable    looseBool         `json:"durable"`
	AutoDelete looseBool         `json:"auto_delete"`
	Arguments  definitions.Table `json:"arguments"`
	// Node is a queue's, and Type and Internal are an exchange's.
	Node     string    `json:"node"`
	Type     string    `json:"type"`
	Internal looseBool `json:"internal"`
}

func (c *call) readDeclaration() (*broker.Session, declaration, error) {
	session, err := c.session()
	if err == nil {
		err = checkName("a name", c.name)
	}
	if err != nil {
		return nil, declaration{}, err
	}
	body, err := readObject[declaration](c)
	return session, body, err
}

// change acts on something that must exist, and answers 204.
func (c *call) change(key meta.Key, act func(*broker.Session) error) error {
	if c.broker.Definitions.Lookup(key) == nil {
		return errNotFound
	}
	session, err := c.session()
	if err == nil {
		err = act(session)
	}
	return c.answerPut(false, err)
}

// conditions reads those of a deletion. One that is mistyped must not delete regardless.
func (c *call) conditions() (ifUnused, ifEmpty bool, err error) {
	for _, name := range []string{"if-unused", "if-empty"} {
		if c.query.Has(name) && !c.flag(name) && c.query.Get(name) != "false" {
			return false, false, badRequest(name + " is true or false")
		}
	}
	return c.flag("if-unused"), c.flag("if-empty"), nil
}
