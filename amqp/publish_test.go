package amqp

import (
	"bytes"
	"fmt"
	"io"
	"testing"
	"testing/iotest"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/queue"
)

type absentClient struct{}

func (absentClient) Disconnect(*broker.Error) {}
func (absentClient) AlarmChanged()            {}

// A half-read message points into the read buffer, which the next read overwrites.
func TestMessagesSurviveAnySplitOfTheirBytes(t *testing.T) {
	sizes := []int{0, 1, 2000, 4088, 4089, 9000, 300_000, 16}
	var frames []byte
	for i, size := range sizes {
		frames = append(frames, publishFrames(1, "q", bytes.Repeat([]byte{byte('a' + i)}, size))...)
	}
	for name, split := range map[string]func(io.Reader) io.Reader{"whole": whole, "halves": iotest.HalfReader, "single bytes": iotest.OneByteReader} {
		b, log := play(t, frames, split)
		session, err := b.Connect(b.Users.Principal("u"), "/", absentClient{})
		if err != nil {
			t.Fatal(err)
		}
		for i, size := range sizes {
			var got string
			_, err := session.Get("q", true, session.NewMeter(), func(_ *broker.Queue, d *queue.Delivery, _ int) {
				m := d.Message
				if err := m.Load(); err != nil {
					t.Error(err)
				}
				got = fmt.Sprintf("%s %d of %d %q", m.RoutingKey, bytes.Count(m.Body, []byte{byte('a' + i)}), len(m.Body), m.Properties[3:])
			})
			if want := fmt.Sprintf(`q %d of %d "id of q"`, size, size); err != nil || got != want {
				t.Fatalf("%s: message %d is %s, want %s: %v\n%s", name, i, got, want, err, log)
			}
		}
		session.Close()
	}
}
