package repair

import (
	"encoding/json"
	"unicode/utf8"
)

// Text is any bytes. In JSON it is a string, or {"base64": ...} if it is not UTF-8.
type Text string

type encodedText struct {
	Base64 *[]byte `json:"base64"`
}

// MarshalJSON implements json.Marshaler.
func (t Text) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(string(t)) {
		return json.Marshal(string(t))
	}
	raw := []byte(t)
	return json.Marshal(encodedText{&raw})
}

// UnmarshalJSON implements json.Unmarshaler.
func (t *Text) UnmarshalJSON(raw []byte) error {
	var encoded encodedText
	if raw[0] == '{' && json.Unmarshal(raw, &encoded) == nil && encoded.Base64 != nil {
		*t = Text(*encoded.Base64)
		return nil
	}
	return json.Unmarshal(raw, (*string)(t))
}
