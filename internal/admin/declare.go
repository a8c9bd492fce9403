package admin

import (
	"cmp"
	"errors"
	"fmt"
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

func readDeclaration(c *call, present meta.Entity) (*broker.Session, declaration, error) {
	session, err := c.session()
	if err == nil {
		err = cmp.Or(checkName("a name", c.path.name), c.checkVersion(present))
	}
	if err != nil {
		return nil, declaration{}, err
	}
	body, err := readObject[declaration](c)
	return session, body, err
}

// changeExisting acts on something that must exist, and answers 204.
func changeExisting(c *call, key meta.Key, act func(*broker.Session) error) error {
	present := c.broker.Definitions.Lookup(key)
	if err := c.checkVersion(present); err != nil {
		return err
	}
	if present == nil {
		return errNotFound
	}
	session, err := c.session()
	if err == nil {
		err = act(session)
	}
	return c.response.answerPut(false, err)
}
