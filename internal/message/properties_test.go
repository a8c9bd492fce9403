package message

import (
	"bytes"
	"reflect"
	"testing"
)

const everyProperty = "\xff\xfc\x01a\x01b\x00\x00\x00\x03\x01kV\x02\x09\x01c\x01d\x01e\x01f" +
	"\x00\x00\x00\x00\x00\x00\x01\x00\x01g\x01h\x01i\x01j"

func TestParseProperties(t *testing.T) {
	want := Properties{
		Flags: 0xfffc, ContentType: []byte("a"), ContentEncoding: []byte("b"), Headers: []byte("\x01kV"),
		DeliveryMode: Persistent, Priority: 9, CorrelationID: []byte("c"), ReplyTo: []byte("d"),
		Expiration: []byte("e"), MessageID: []byte("f"), Timestamp: 256, Type: []byte("g"),
		UserID: []byte("h"), AppID: []byte("i"), ClusterID: []byte("j"),
	}
	var p Properties
	if err := p.Parse([]byte(everyProperty)); err != nil || !reflect.DeepEqual(p, want) {
		t.Fatalf("got %+v, %v", p, err)
	}
	p.Flags = FlagPriority | FlagUserID
	few := p.Append(nil)
	if string(few) != "\x08\x10\x09\x01h" {
		t.Fatalf("got %q", few)
	}
	if err := p.Parse(few); err != nil || p.Has(FlagHeaders) || p.Headers != nil || !p.Has(FlagUserID) {
		t.Fatalf("a second Parse left %+v, %v", p, err)
	}
}

func TestParsePropertiesRefuses(t *testing.T) {
	var p Properties
	for n := range len(everyProperty) {
		wantError(t, p.Parse([]byte(everyProperty[:n])), "truncated")
	}
	wantError(t, p.Parse([]byte(everyProperty+"x")), "1 bytes follow")
	wantError(t, p.Parse([]byte("\x00\x01\x00\x00")), "more flags")
	wantError(t, p.Parse([]byte("\x20\x00\x00\x00\x00\x03\x01kZ")), "unknown field type")
}

func FuzzParseProperties(f *testing.F) {
	f.Add([]byte(everyProperty))
	f.Add([]byte("\x10\x02\x02"))
	f.Fuzz(func(t *testing.T, raw []byte) {
		var p Properties
		if err := p.Parse(raw); err != nil {
			wantError(t, err, "cannot decode")
		} else if again := p.Append(nil); !bytes.Equal(again, raw) {
			t.Fatalf("%q came back as %q", raw, again)
		}
	})
}
