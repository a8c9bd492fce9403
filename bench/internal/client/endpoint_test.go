package client

import (
	"strings"
	"testing"
)

func TestParseURL(t *testing.T) {
	for raw, want := range map[string]string{
		"amqp://":                      "localhost:5672 guest guest /",
		"amqp://127.0.0.1:1/":          "127.0.0.1:1 guest guest /",
		"amqp://u:p%40@localhost/%2Fa": "localhost:5672 u p@ /a",
		"amqps://u@[::1]/shop":         "[::1]:5671 u  shop",
	} {
		e, err := ParseURL(raw)
		got := strings.Join([]string{e.Address, e.user, e.password, e.virtualHost}, " ")
		if err != nil || got != want || (e.tls != nil) != strings.HasPrefix(raw, "amqps") {
			t.Errorf("%s gave %q, %v", raw, got, err)
		}
	}
}

func TestParseURLKeepsThePasswordOutOfErrors(t *testing.T) {
	if _, err := ParseURL("amqp://u:secret@localhost:port"); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}
