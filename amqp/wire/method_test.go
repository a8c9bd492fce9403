package wire

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/message"
)

// filled returns a method with a distinct non-zero value in every field.
func filled(known methodType) Method {
	m := known.empty()
	fields := reflect.ValueOf(m).Elem()
	for i := range fields.NumField() {
		switch field := fields.Field(i); field.Kind() {
		case reflect.Bool:
			field.SetBool(true)
		case reflect.String:
			field.SetString(fields.Type().Field(i).Name)
		case reflect.Slice:
			field.Set(reflect.ValueOf(message.Table{{Name: "n", Value: message.Int32(int32(i))}}))
		case reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
			field.SetUint(0x0807060504030201 + uint64(i))
		}
	}
	return m
}

func TestEveryMethodRoundTrips(t *testing.T) {
	if len(methodTypes) != 66 {
		t.Errorf("%d methods are registered, want 66", len(methodTypes))
	}
	for id, known := range methodTypes {
		t.Run(id.String(), func(t *testing.T) {
			payload := payloadOf(t, AppendMethod(nil, 1, filled(known)))
			got, err := DecodeMethod(payload)
			if err != nil || !reflect.DeepEqual(got, filled(known)) {
				t.Fatalf("got %+v, %v", got, err)
			}
			for n := range payload {
				_, err := DecodeMethod(payload[:n])
				wantError(t, err, FrameError, "truncated")
			}
			_, err = DecodeMethod(append(payload, 0))
			wantError(t, err, FrameError, "1 bytes follow")
		})
	}
}

func TestMethodBytes(t *testing.T) {
	for want, m := range map[string]Method{
		"\x00\x0a\x00\x1e\x07\xff\x00\x02\x00\x00\x00\x3c":            &ConnectionTune{ChannelMax: 2047, FrameMax: 131072, Heartbeat: 60},
		"\x00\x0a\x00\x28\x01/\x00\x00":                               &ConnectionOpen{VirtualHost: "/"},
		"\x00\x14\x00\x0b\x00\x00\x00\x00":                            &ChannelOpenOk{},
		"\x00\x28\x00\x0a\x00\x00\x01x\x05topic\x0a\x00\x00\x00\x00":  &ExchangeDeclare{Exchange: "x", Type: "topic", Durable: true, Internal: true},
		"\x00\x28\x00\x33":                                            &ExchangeUnbindOk{},
		"\x00\x32\x00\x0a\x00\x00\x01q\x14\x00\x00\x00\x04\x01at\x01": &QueueDeclare{Queue: "q", Exclusive: true, NoWait: true, Arguments: message.Table{{Name: "a", Value: message.Bool(true)}}},
		"\x00\x3c\x00\x14\x00\x00\x01q\x01c\x02\x00\x00\x00\x00":      &BasicConsume{Queue: "q", ConsumerTag: "c", NoAck: true},
		"\x00\x3c\x00\x78\x00\x00\x00\x00\x00\x00\x00\x09\x02":        &BasicNack{DeliveryTag: 9, Requeue: true},
	} {
		if got := payloadOf(t, AppendMethod([]byte("x"), 1, m)[1:]); string(got) != want {
			t.Errorf("%s: got %q, want %q", m.ID(), got, want)
		}
	}
}

func TestMethodID(t *testing.T) {
	if id := IDQueueDeclareOk; id.Class() != 50 || id.Method() != 11 || id.String() != "queue.declare-ok" {
		t.Errorf("got %d, %d, %s", id.Class(), id.Method(), id)
	}
	_, err := DecodeMethod([]byte{0, 60, 0, 1})
	wantError(t, err, CommandInvalid, "unknown method 1 of class 60")
}

func TestLongReplyTextIsCutBetweenCharacters(t *testing.T) {
	for text, want := range map[string]string{
		strings.Repeat("a", 300): strings.Repeat("a", 255),
		strings.Repeat("é", 150): strings.Repeat("é", 127),
	} {
		m, err := DecodeMethod(payloadOf(t, AppendMethod(nil, 1, &ChannelClose{ReplyText: text, ClassID: 60})))
		if err != nil || *m.(*ChannelClose) != (ChannelClose{ReplyText: want, ClassID: 60}) {
			t.Errorf("got %+v, %v", m, err)
		}
	}
}

func FuzzDecodeMethod(f *testing.F) {
	for _, known := range methodTypes {
		f.Add(payloadOf(f, AppendMethod(nil, 1, filled(known))))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		m, err := DecodeMethod(payload)
		checkHotParsers(t, payload, m)
		if err != nil {
			return
		}
		frame := AppendMethod(nil, 1, m)
		if again, err := DecodeMethod(payloadOf(t, frame)); err != nil || !reflect.DeepEqual(again, m) {
			t.Fatalf("%+v came back as %+v, %v", m, again, err)
		}
		if hot := appendHot(m); hot != nil && !bytes.Equal(hot, frame) {
			t.Fatalf("the hot path wrote %q, the codec %q", hot, frame)
		}
	})
}

// checkHotParsers checks that they give what DecodeMethod did, or also refuse.
func checkHotParsers(t *testing.T, payload []byte, want Method) {
	var got Method
	switch id, _ := PeekMethodID(payload); id {
	case IDBasicPublish:
		if p, err := ParsePublish(payload); err == nil {
			got = &BasicPublish{string(p.Exchange), string(p.RoutingKey), p.Mandatory, p.Immediate}
		}
	case IDBasicAck:
		if tag, multiple, err := ParseAck(payload); err == nil {
			got = &BasicAck{tag, multiple}
		}
	default:
		return
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("the hot path read %+v, the codec %+v", got, want)
	}
}

func appendHot(m Method) []byte {
	switch m := m.(type) {
	case *BasicAck:
		return AppendAck(nil, 1, m.DeliveryTag, m.Multiple)
	case *BasicDeliver:
		return AppendDeliver(nil, 1, m.ConsumerTag, m.DeliveryTag, m.Redelivered, []byte(m.Exchange), []byte(m.RoutingKey))
	}
	return nil
}

func TestDecodeMethodRefusesDeepArguments(t *testing.T) {
	deep := message.Void()
	for range message.MaxTableDepth {
		deep = message.Array(deep)
	}
	declare := &QueueDeclare{Arguments: message.Table{{Name: "k", Value: deep}}}
	_, err := DecodeMethod(payloadOf(t, AppendMethod(nil, 1, declare)))
	wantError(t, err, FrameError, "queue.declare: tables and arrays are nested more than 64 deep")
}
