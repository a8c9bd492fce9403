package link

import (
	"fmt"
	"strings"
	"testing"
)

func TestAURIShowsAsItWasWritten(t *testing.T) {
	for text, want := range map[string]string{
		"amqp://":                                 "amqp://",
		"amqp://u:p@/a%2fb":                       "amqp:///a%2fb",
		"amqp://u:p@host":                         "amqp://host",
		"amqp://host:5672/%2f?heartbeat=7":        "amqp://host:5672/%2f",
		"amqps://u@[::1]/shop?password=p&depth=3": "amqps://[::1]/shop",
		"amqps://host/%2F?verify=verify_none":     "amqps://host/%2F",
	} {
		if uri, err := ParseURI(text); err != nil || uri.String() != want {
			t.Errorf("%s shows as %s (%v), want %s", text, uri, err, want)
		}
	}
}

func TestAURIsDefaults(t *testing.T) {
	for text, want := range map[string]string{
		"amqp://host":     "host:5672 / guest guest 5 []",
		"amqps://u@host/": "host:5671 / u guest 5 []",
		"amqp://u:@:1/a%2Fb?heartbeat=0&auth_mechanism=external&auth_mechanism=amqp_auth_mechanisms:plain": "localhost:1 a/b u  0 [EXTERNAL PLAIN]",
	} {
		uri, err := ParseURI(text)
		c, _ := uri.clientConfig()
		if got := fmt.Sprintf("%s %s %s %s %d %v", c.Address, c.VHost, c.User, c.Password, c.Heartbeat, c.Mechanisms); err != nil || got != want {
			t.Errorf("%s gives %q (%v), want %q", text, got, err, want)
		}
	}
}

func TestABadQueryNamesItsParameter(t *testing.T) {
	for _, query := range []string{"heartbeat=soon", "heartbeat=65536", "frame_max=-1", "connection_timeout=", "auth_mechanism=oauth", "verify=false"} {
		key, _, _ := strings.Cut(query, "=")
		if _, err := ParseURI("amqps://host?" + query); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s: got %v", query, err)
		}
	}
}

func TestRedactHidesEveryPassword(t *testing.T) {
	for text, want := range map[string]string{
		"amqp://me@corp.example:secret@host":      "amqp://me@corp.example:[redacted]@host",
		"amqps://host?password=secret&verify=1":   "amqps://host?password=[redacted]&verify=1",
		`["amqp://a:secret@x", "amqp://y:5672/"]`: `["amqp://a:[redacted]@x", "amqp://y:5672/"]`,
	} {
		if got := Redact(text); got != want {
			t.Errorf("%s is redacted to %s, want %s", text, got, want)
		}
	}
}

func FuzzURIKeepsItsPassword(f *testing.F) {
	for _, seed := range []string{"", "@", ":", "/", "?", "#", "%", "%zz", " ", "[", "\n"} {
		f.Add(seed, "host:5672/v")
	}
	f.Add("", "")
	f.Fuzz(func(t *testing.T, inPassword, rest string) {
		const secret = "s3cr3t"
		if strings.Contains(rest, secret) {
			return
		}
		text := "amqp://user:" + secret + inPassword + secret + "@" + rest
		uri, err := ParseURI(text)
		if shown := fmt.Sprint(uri, err); strings.Contains(shown, secret) {
			t.Fatalf("%q shows as %s", text, shown)
		} else if err == nil && strings.Contains(Redact(text), secret) {
			t.Fatalf("%q is redacted to %s", text, Redact(text))
		}
	})
}
