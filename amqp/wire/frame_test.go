package wire

import (
	"bytes"
	"errors"
	"strings"
	"testing"
)

func wantError(t *testing.T, err error, code uint16, cause string) {
	t.Helper()
	var e *Error
	if !errors.As(err, &e) || e.Code != code || !strings.Contains(e.Text, cause) {
		t.Fatalf("got error %v, want code %d naming %q", err, code, cause)
	}
}

func payloadOf(t testing.TB, frame []byte) []byte {
	t.Helper()
	f, n, err := ParseFrame(frame, 0)
	if err != nil || n != len(frame) {
		t.Fatalf("ParseFrame(%q) took %d bytes: %v", frame, n, err)
	}
	return f.Payload
}

func TestParseFrameWaitsForAWholeFrame(t *testing.T) {
	frame := []byte("\x03\x01\x02\x00\x00\x00\x02hi\xce")
	for i := range frame {
		if _, n, err := ParseFrame(frame[:i], MinFrameMax); n != 0 || err != nil {
			t.Fatalf("%d bytes gave %d, %v", i, n, err)
		}
	}
	f, n, err := ParseFrame(AppendHeartbeat(frame), MinFrameMax)
	if err != nil || n != len(frame) || f.Type != FrameBody || f.Channel != 0x102 || string(f.Payload) != "hi" {
		t.Fatalf("got %+v, %d, %v", f, n, err)
	}
}

func TestParseFrameRefuses(t *testing.T) {
	for cause, frame := range map[string]string{
		"unknown frame type 0":       "\x00\x00\x00\x00\x00\x00\x00",
		"unknown frame type 4":       "\x04\x00\x00\x00\x00\x00\x00",
		"4097 bytes is larger":       "\x03\x00\x01\x00\x00\x0f\xf9",
		"4294967303 bytes is larger": "\x03\x00\x01\xff\xff\xff\xff",
		"invalid end marker 0x00":    "\x08\x00\x00\x00\x00\x00\x00\x00",
	} {
		_, _, err := ParseFrame([]byte(frame), MinFrameMax)
		wantError(t, err, FrameError, cause)
	}
}

func TestAppendBodySplitsAtFrameMax(t *testing.T) {
	const room = MinFrameMax - FrameOverhead
	for size, wantFrames := range map[int]int{0: 0, 1: 1, room: 1, room + 1: 2, 3 * room: 3} {
		body := bytes.Repeat([]byte("abcdefg"), size)[:size]
		var joined []byte
		frames := 0
		for buf := AppendBody(nil, 1, body, MinFrameMax); len(buf) > 0; frames++ {
			f, n, err := ParseFrame(buf, MinFrameMax)
			if err != nil || n == 0 {
				t.Fatalf("size %d: took %d bytes: %v", size, n, err)
			}
			joined, buf = append(joined, f.Payload...), buf[n:]
		}
		if frames != wantFrames || !bytes.Equal(joined, body) {
			t.Errorf("size %d: %d frames with %d bytes, want %d frames", size, frames, len(joined), wantFrames)
		}
	}
}

func TestContentHeader(t *testing.T) {
	payload := payloadOf(t, AppendContentHeader(nil, 1, 0x0102, []byte("\x10\x00\x02")))
	if want := "\x00\x3c\x00\x00\x00\x00\x00\x00\x00\x00\x01\x02\x10\x00\x02"; string(payload) != want {
		t.Fatalf("got %q, want %q", payload, want)
	}
	size, properties, err := ParseContentHeader(payload)
	if err != nil || size != 0x0102 || string(properties) != "\x10\x00\x02" {
		t.Fatalf("got %d, %q, %v", size, properties, err)
	}
	_, _, err = ParseContentHeader(payload[:13])
	wantError(t, err, FrameError, "truncated")
	payload[1] = 50
	_, _, err = ParseContentHeader(payload)
	wantError(t, err, UnexpectedFrame, "class 50")
}

func TestErrorf(t *testing.T) {
	err := Errorf(NotFound, "no queue '%s'", "q")
	if err.Error() != "NOT_FOUND - no queue 'q'" || err.ClosesConnection() {
		t.Errorf("got %+v", err)
	}
	for _, code := range []uint16{ConnectionForced, InvalidPath, FrameError, NotAllowed} {
		if !Errorf(code, "").ClosesConnection() {
			t.Errorf("%d should close the connection", code)
		}
	}
}

func FuzzParseFrame(f *testing.F) {
	f.Add(AppendHeartbeat(nil))
	f.Add(AppendAck(nil, 1, 2, true))
	f.Add(AppendContentHeader(nil, 1, 2, nil))
	f.Fuzz(func(t *testing.T, buf []byte) {
		frame, n, err := ParseFrame(buf, MinFrameMax)
		if err != nil {
			wantError(t, err, FrameError, "frame")
		}
		if n == 0 {
			return
		}
		again := AppendFrameStart(nil, frame.Type, frame.Channel, len(frame.Payload))
		if again = append(append(again, frame.Payload...), FrameEnd); !bytes.Equal(again, buf[:n]) {
			t.Fatalf("%q came back as %q", buf[:n], again)
		}
		if _, properties, err := ParseContentHeader(frame.Payload); err == nil && len(properties) < propertyFlagsBytes {
			t.Fatalf("accepted a header without flags: %q", frame.Payload)
		}
	})
}
