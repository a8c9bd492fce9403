package admin

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/message"
)

// Properties are a message's, under RabbitMQ's names.
type Properties struct {
	ContentType     *definitions.Text  `json:"content_type,omitempty"`
	ContentEncoding *definitions.Text  `json:"content_encoding,omitempty"`
	Headers         *definitions.Table `json:"headers,omitempty"`
	DeliveryMode    *uint8             `json:"delivery_mode,omitempty"`
	Priority        *uint8             `json:"priority,omitempty"`
	CorrelationID   *definitions.Text  `json:"correlation_id,omitempty"`
	ReplyTo         *definitions.Text  `json:"reply_to,omitempty"`
	Expiration      *definitions.Text  `json:"expiration,omitempty"`
	MessageID       *definitions.Text  `json:"message_id,omitempty"`
	Timestamp       *uint64            `json:"timestamp,omitempty"`
	Type            *definitions.Text  `json:"type,omitempty"`
	UserID          *definitions.Text  `json:"user_id,omitempty"`
	AppID           *definitions.Text  `json:"app_id,omitempty"`
	ClusterID       *definitions.Text  `json:"cluster_id,omitempty"`
}

// UnmarshalJSON also takes the empty list that RabbitMQ gives for no properties. It refuses one that does not exist, which would be lost.
func (p *Properties) UnmarshalJSON(data []byte) error {
	type plain Properties
	if string(data) == "[]" {
		return nil
	}
	var given map[string]json.RawMessage
	_ = json.Unmarshal(data, &given) // What is no object fails below.
	known := fieldsOf(reflect.TypeFor[plain]())
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if _, exists := known[name]; !exists {
			return fmt.Errorf("there is no property %.40q. They are %s", name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
	}
	return json.Unmarshal(data, (*plain)(p))
}

// textProperty ties a short string in JSON to the same one in a message.
type textProperty struct {
	flag  uint16
	shown **definitions.Text
	raw   *[]byte
}

func (p *Properties) texts(w *message.Properties) []textProperty {
	return []textProperty{
		{message.FlagContentType, &p.ContentType, &w.ContentType}, {message.FlagContentEncoding, &p.ContentEncoding, &w.ContentEncoding},
		{message.FlagCorrelationID, &p.CorrelationID, &w.CorrelationID}, {message.FlagReplyTo, &p.ReplyTo, &w.ReplyTo},
		{message.FlagExpiration, &p.Expiration, &w.Expiration}, {message.FlagMessageID, &p.MessageID, &w.MessageID},
		{message.FlagType, &p.Type, &w.Type}, {message.FlagUserID, &p.UserID, &w.UserID},
		{message.FlagAppID, &p.AppID, &w.AppID}, {message.FlagClusterID, &p.ClusterID, &w.ClusterID},
	}
}

func ifSet[T any](w *message.Properties, flag uint16, value T) *T {
	if w.Has(flag) {
		return &value
	}
	return nil
}

func propertiesOf(encoded []byte) (p Properties) {
	var w message.Properties
	if w.Parse(encoded) != nil {
		return p
	}
	for _, text := range p.texts(&w) {
		*text.shown = ifSet(&w, text.flag, definitions.Text(*text.raw))
	}
	headers, _ := message.DecodeTable(bytes.Clone(w.Headers)) // Parsing checked them.
	p.Headers, p.Timestamp = ifSet(&w, message.FlagHeaders, definitions.Table(headers)), ifSet(&w, message.FlagTimestamp, w.Timestamp)
	p.DeliveryMode, p.Priority = ifSet(&w, message.FlagDeliveryMode, w.DeliveryMode), ifSet(&w, message.FlagPriority, w.Priority)
	return p
}

const maxShortString = 255

func (p *Properties) encode() ([]byte, error) {
	var w message.Properties
	for _, text := range p.texts(&w) {
		if shown := *text.shown; shown != nil && len(*shown) > maxShortString {
			return nil, badRequest(fmt.Sprintf("a text property has at most %d bytes", maxShortString))
		} else if shown != nil {
			w.Flags, *text.raw = w.Flags|text.flag, []byte(*shown)
		}
	}
	if p.Headers != nil {
		w.Flags, w.Headers = w.Flags|message.FlagHeaders, message.AppendTable(nil, message.Table(*p.Headers))
	}
	if p.DeliveryMode != nil {
		w.Flags, w.DeliveryMode = w.Flags|message.FlagDeliveryMode, *p.DeliveryMode
	}
	if p.Priority != nil {
		w.Flags, w.Priority = w.Flags|message.FlagPriority, *p.Priority
	}
	if p.Timestamp != nil {
		w.Flags, w.Timestamp = w.Flags|message.FlagTimestamp, *p.Timestamp
	}
	return w.Append(nil), nil
}

const (
	asString = "string"
	asBase64 = "base64"
)

// Payload is a body, or its start, as text if it is UTF-8.
type Payload struct {
	Payload         string `json:"payload"`
	PayloadEncoding string `json:"payload_encoding"`
	PayloadBytes    int    `json:"payload_bytes"`
}

// payloadOf shows the start of a body of the given size.
func payloadOf(start []byte, size int, forceBase64 bool) Payload {
	text := start
	for cut := 1; len(start) < size && cut < utf8.UTFMax && len(text) > 0 && !utf8.Valid(text); cut++ {
		text = text[:len(text)-1] // The cut may have split a character.
	}
	if !forceBase64 && utf8.Valid(text) {
		return Payload{string(text), asString, size}
	}
	return Payload{base64.StdEncoding.EncodeToString(start), asBase64, size}
}

func decodePayload(payload, encoding string) ([]byte, error) {
	switch encoding {
	case asString:
		return []byte(payload), nil
	case asBase64:
		body, err := base64.StdEncoding.DecodeString(payload)
		if err != nil {
			return nil, badRequest("The payload is not base64: " + err.Error())
		}
		return body, nil
	}
	return nil, badRequest(fmt.Sprintf("payload_encoding is string or base64, not %.40q", encoding))
}
