package admin

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/queue"
)

const maxChosenMessages = 10_000

// MessageAction chooses messages, and says where they go and how they change.
type MessageAction struct {
	IDs    []string `json:"ids,omitempty"`
	All    bool     `json:"all,omitempty"`
	Cursor string   `json:"cursor,omitempty"`

	Queue      definitions.Text  `json:"queue,omitempty"`
	Exchange   *definitions.Text `json:"exchange,omitempty"`
	RoutingKey *definitions.Text `json:"routing_key,omitempty"`

	Payload         *string     `json:"payload,omitempty"`
	PayloadEncoding string      `json:"payload_encoding,omitempty"`
	Properties      *Properties `json:"properties,omitempty"`
	HeaderTypes     HeaderTypes `json:"header_types,omitempty"`
	Keep            bool        `json:"keep,omitempty"`
}

// MessageOutcome counts the messages that an action was done to, and those that stayed.
type MessageOutcome struct {
	Count   int    `json:"count"`
	Skipped int    `json:"skipped"`
	Next    string `json:"next"`
	// Halted says why a replay cannot go on from Next yet.
	Halted string `json:"halted,omitempty"`
}

func actOnMessages(plan func(*call, *MessageAction) (broker.Action, error)) func(*call) error {
	return func(c *call) error {
		asked, err := readObject[MessageAction](c)
		if err != nil {
			return err
		}
		var inspection broker.Inspection
		if inspection.Action, err = plan(c, &asked); err == nil {
			err = asked.choose(&inspection)
		}
		if err != nil {
			return err
		}
		found, err := inspectMessages(c, inspection)
		if err != nil {
			return err
		}
		return reply(c.response, http.StatusOK, MessageOutcome{Count: found.Done, Skipped: found.Skipped, Next: nextOf(found.Page)})
	}
}

func (a *MessageAction) choose(inspection *broker.Inspection) error {
	if a.All == (len(a.IDs) > 0) || len(a.IDs) > maxChosenMessages {
		return badRequest(fmt.Sprintf("Give either ids, at most %d, or all", maxChosenMessages))
	} else if a.All {
		return startAt(&inspection.Query, a.Cursor)
	}
	return chooseIDs(&inspection.Query, a.IDs)
}

func chooseIDs(query *queue.Query, ids []string) error {
	for _, text := range ids {
		id, err := parseMessageID(text)
		if err != nil {
			return err
		}
		query.IDs = append(query.IDs, id)
	}
	return nil
}

func removal(*call, *MessageAction) (broker.Action, error) {
	return broker.Action{Verb: broker.Remove}, nil
}
func release(*call, *MessageAction) (broker.Action, error) {
	return broker.Action{Verb: broker.Release}, nil
}
func homecoming(*call, *MessageAction) (broker.Action, error) {
	return broker.Action{Verb: broker.Return}, nil
}

func move(_ *call, a *MessageAction) (broker.Action, error) {
	action := broker.Action{Verb: broker.Move, Queue: string(a.Queue), HasKey: a.RoutingKey != nil}
	if (a.Queue == "") == (a.Exchange == nil) {
		return action, badRequest("Give either a queue or an exchange")
	} else if a.Exchange != nil && *a.Exchange != "amq.default" {
		action.Exchange = string(*a.Exchange)
	}
	if action.HasKey {
		action.RoutingKey = string(*a.RoutingKey)
	}
	return action, checkRoutingKey(action.RoutingKey)
}

func checkRoutingKey(key string) error {
	if len(key) > maxShortString {
		return badRequest(fmt.Sprintf("routing_key has at most %d bytes", maxShortString))
	}
	return nil
}

// edit sends a message where a return would, unless the action says where.
func edit(c *call, a *MessageAction) (broker.Action, error) {
	action, err := homecoming(c, a)
	if a.Queue != "" || a.Exchange != nil || a.RoutingKey != nil {
		action, err = move(c, a)
	}
	if action.Keep = a.Keep; len(a.IDs) != 1 {
		return action, badRequest("Give the id of one message")
	}
	if action.HasBody = a.Payload != nil; action.HasBody && err == nil {
		action.Body, err = decodePayload(*a.Payload, cmp.Or(a.PayloadEncoding, asString))
	}
	if action.HasProperties = a.Properties != nil; action.HasProperties && err == nil {
		action.Properties, err = a.editedProperties(c)
	}
	return action, err
}

// editedProperties keep the bytes of every header that reads as it did.
func (a *MessageAction) editedProperties(c *call) ([]byte, error) {
	look := broker.Inspection{Query: queue.Query{Count: 1}}
	if err := chooseIDs(&look.Query, a.IDs); err != nil {
		return nil, err
	}
	found, err := inspectMessages(c, look)
	if err != nil {
		return nil, err
	}
	for i := range found.Entries {
		a.Properties.keepUnedited(propertiesOf(found.Entries[i].AMQP091()))
	}
	if err = a.Properties.giveTypes(a.HeaderTypes); err != nil {
		return nil, err
	}
	return a.Properties.encode()
}
