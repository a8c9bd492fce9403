package conformance

import (
	"fmt"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/raw"
)

func TestPropertiesArriveUnchanged(t *testing.T) {
	eachType(t, func(t *testing.T, s *session) {
		sent := amqp.Publishing{
			Headers: amqp.Table{"k": "v"}, ContentType: "text/plain", ContentEncoding: "gzip", DeliveryMode: 2, Priority: 3,
			CorrelationId: "c", ReplyTo: "r", Expiration: "600000", MessageId: "m", Timestamp: time.Unix(1700000000, 0),
			Type: "t", UserId: nextURI(t).Username, AppId: "a", Body: []byte("body"),
		}
		queue := s.queue(nil)
		s.Send("", queue, sent)
		d := client.Receive(t, s.Subscribe(queue, "", nil))
		client.Equal(t, "message", amqp.Publishing{
			Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode,
			Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration,
			MessageId: d.MessageId, Timestamp: d.Timestamp, Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
		}, sent)
	})
}

// everyFieldType encodes one field of each type, named after its type letter.
func everyFieldType() (table []byte) {
	for _, value := range []string{
		"A\x00\x00\x00\x04t\x01bz", "B\xfe", "D\x02\x00\x00\x01\x3a", "F\x00\x00\x00\x03\x01kV", "I\xff\xff\xff\xfe",
		"L\xff\xff\xff\xff\xff\xff\xff\xfd", "S\x00\x00\x00\x02\xff\x00", "T\x00\x00\x00\x00\x65\x53\xf1\x00", "V",
		"b\xfe", "d\x3f\xf8\x00\x00\x00\x00\x00\x00", "f\x3f\xc0\x00\x00", "i\xff\xff\xff\xfe",
		"l\xff\xff\xff\xff\xff\xff\xff\xfe", "s\xff\xfe", "t\x01", "u\xff\xfe", "x\x00\x00\x00\x02\x00\xce",
	} {
		table = append(append(table, 1, value[0]), value...)
	}
	return table
}

func TestEveryFieldTypeArrivesUnchanged(t *testing.T) {
	eachType(t, func(t *testing.T, s *session) {
		flat, err := message.DecodeTable(everyFieldType())
		s.Must(err)
		sent := flat.With("z", message.Array(message.Nested(flat)))
		queue, dead := s.deadLettering(nil)
		c := s.raw(raw.Options{})
		c.Publish(&wire.BasicPublish{RoutingKey: queue}, raw.Headers(sent), nil)

		raw.Call[*wire.BasicConsumeOk](c, &wire.BasicConsume{Queue: queue})
		raw.Expect[*wire.BasicDeliver](c)
		properties, _ := c.Content()
		respell := strings.NewReplacer("\x01LL", "\x01Ll").Replace // The two letters mean the same.
		client.Equal(t, "encoded headers", respell(string(properties.Headers)), respell(string(message.AppendTable(nil, sent))))

		// Dead-lettering encodes the headers anew.
		raw.Call[*wire.BasicConsumeOk](c, &wire.BasicConsume{Queue: dead})
		raw.Call[*wire.BasicDeliver](c, &wire.BasicReject{DeliveryTag: 1})
		properties, _ = c.Content()
		for _, want := range sent {
			if got, found := message.FindField(properties.Headers, want.Name); !found || !got.Equal(want.Value) {
				t.Errorf("dead letter's field %s is %v, want %v", want.Name, got, want.Value)
			}
		}
	})
}

func TestRefusedProperties(t *testing.T) {
	s := begin(t)
	s.refusesMessage("user_id property set to 'other' but authenticated user was '"+nextURI(t).Username+"'",
		message.Properties{Flags: message.FlagUserID, UserID: []byte("other")})
	for expiration, reason := range map[string]string{
		"soon": "no_integer", "": "no_integer", "-1": "{value_negative,-1}", "1.5": `{leftover_string,".5"}`,
	} {
		s.refusesMessage(fmt.Sprintf("invalid expiration '%s': %s", expiration, reason),
			message.Properties{Flags: message.FlagExpiration, Expiration: []byte(expiration)})
	}
	for _, header := range []string{"CC", "BCC"} {
		s.refusesMessage(`invalid message: {unacceptable_type_in_header,"`+header+`",longstr}`,
			raw.Headers(field(header, message.String("key"))))
	}
}
