package message

import (
	"bytes"
	"errors"
	"strings"
	"testing"
)

func TestReadFillsTheEnvelopeAndHidesBCC(t *testing.T) {
	headers := Table{{ccHeader, Array(String("c"), Int32(1))}, {BCCHeader, Array(String("b"))}}
	sent := Properties{Flags: FlagHeaders | FlagPriority | FlagExpiration, Headers: AppendTable(nil, headers), Priority: 3, Expiration: []byte("250")}
	m := Message{RoutingKey: []byte("k"), Properties: sent.Append(nil)}
	var parsed Parsed
	if err := parsed.Read(&m); err != nil {
		t.Fatal(err)
	}
	if keys := string(bytes.Join(parsed.Keys, []byte(" "))); keys != "k c b" || m.Priority != 3 || !m.HasTTL || m.TTL != 250 {
		t.Fatalf("got keys %q and %+v", keys, m)
	}
	parsed.HideBCC(&m)
	if _, kept := FindField(m.Hidden, BCCHeader); !kept || bytes.Contains(m.Properties, []byte(BCCHeader)) {
		t.Fatalf("got hidden %q and properties %q", m.Hidden, m.Properties)
	}
}

func TestReadRefusesABadExpiration(t *testing.T) {
	for expiration, want := range map[string]string{
		"": "no_integer", "soon": "no_integer", "-1": "{value_negative,-1}", "12s": `{leftover_string,"s"}`,
		"99999999999999999999": "{value_too_large,99999999999999999999}",
	} {
		sent := Properties{Flags: FlagExpiration, Expiration: []byte(expiration)}
		err := new(Parsed).Read(&Message{Properties: sent.Append(nil)})
		if err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%q gave %v, want %s", expiration, err, want)
		}
	}
}

func TestReadRefusesAnUnknownFormat(t *testing.T) {
	err := new(Parsed).Read(&Message{Format: FormatOpaque + 1, Properties: new(Properties).Append(nil)})
	if !errors.Is(err, ErrUnknownFormat) {
		t.Fatalf("got %v", err)
	}
}
