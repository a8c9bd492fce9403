package definitions

import (
	"encoding/json"
	"errors"
	"strings"
	"unicode/utf8"
)

// Text is a string that survives JSON even if it is not UTF-8, as an AMQP name
// need not be. A stray byte is written as the private-use character
// strayBase+byte, and so is each byte of such a character.
type Text string

const strayBase = 0x10FF00

func standsForByte(r rune) bool { return r >= strayBase+utf8.RuneSelf }

// MarshalText implements encoding.TextMarshaler.
func (t Text) MarshalText() ([]byte, error) { return []byte(t.escaped()), nil }

func (t Text) escaped() string {
	var out strings.Builder
	for rest := string(t); rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		if r == utf8.RuneError && size == 1 || standsForByte(r) {
			r, size = strayBase+rune(rest[0]), 1
		}
		out.WriteRune(r)
		rest = rest[size:]
	}
	return out.String()
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Text) UnmarshalText(escaped []byte) error {
	*t = Text(unescape(string(escaped)))
	return nil
}

func unescape(escaped string) string {
	out := make([]byte, 0, len(escaped))
	for _, r := range escaped {
		if standsForByte(r) {
			out = append(out, byte(r-strayBase))
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
	return string(out)
}

// Tags are read from a list or from one string with commas, and written as a list.
type Tags []string

// MarshalJSON implements json.Marshaler.
func (t Tags) MarshalJSON() ([]byte, error) { return json.Marshal(append([]string{}, t...)) }

// UnmarshalJSON implements json.Unmarshaler. Only null leaves the tags nil.
func (t *Tags) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	var joined string
	var list []string
	if json.Unmarshal(data, &joined) == nil {
		list = strings.Split(joined, ",")
	} else if json.Unmarshal(data, &list) != nil {
		return errors.New("tags must be a string or a list of strings")
	}
	*t = Tags{}
	for _, tag := range list {
		if tag = strings.TrimSpace(tag); tag != "" {
			*t = append(*t, tag)
		}
	}
	return nil
}
