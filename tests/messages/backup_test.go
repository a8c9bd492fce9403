package messages

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/backup"
	"github.com/warrenmq/warren/tests/internal/client"
)

func (s *site) restore(status int, raw []byte) string {
	s.t.Helper()
	response, err := http.Post(s.api.URL+"/api/backup", "application/octet-stream", bytes.NewReader(raw))
	s.Must(err)
	body, err := io.ReadAll(response.Body)
	s.Must(errors.Join(err, response.Body.Close()))
	client.Equal(s.t, "status of a restore, "+string(body), response.StatusCode, status)
	return string(body)
}

func TestABackupRestoresElsewhere(t *testing.T) {
	everywhere(t, func(s *site) {
		large := strings.Repeat("large", 200_000)
		s.queue("q", amqp.Table{"x-max-priority": 2}, "held", large)
		s.Send("", "q", amqp.Publishing{Body: []byte("urgent"), Priority: 2, Headers: amqp.Table{"n": int16(7)}})
		s.queue("empty", nil)
		s.delayingExchange("q")
		s.delay("pending", 3_600_000)
		due := s.page("later?kind=exchange").Messages[0].DueAt
		_, _, err := s.Get("q", false)
		s.Must(err)
		raw := s.api.Expect(http.StatusOK, "GET", "/api/backup", nil)

		other, n := alone(s.t)
		client.Equal(s.t, "summary", other.restore(http.StatusOK, raw), `{"queues":2,"messages":4}`)
		other.restore(http.StatusBadRequest, raw) // It would repeat them.
		n.Kill()
		n.Restart()
		other.Client, other.api.URL = client.Dial(s.t, n.URL()), n.HTTPURL()
		client.Equal(s.t, "due", other.shows("later?kind=exchange", "pending").Messages[0].DueAt, due)
		client.Equal(s.t, "headers", other.Holds("q", "urgent", "held", large)[0].Headers, amqp.Table{"n": int16(7)})
		other.Holds("empty")
	})
}

func TestABackupHasMessagesThatKeepChangingQueues(t *testing.T) {
	everywhere(t, func(s *site) {
		const count = 200
		s.queue("a", nil, numbered(count)...)
		s.queue("z", nil)
		for from, to := range map[string]string{"a": "z", "z": "a"} {
			relay := s.Sibling()
			s.Must(relay.Confirm(false))
			deliveries := relay.Subscribe(from, "", nil)
			go func() {
				for d := range deliveries {
					confirm, err := relay.PublishWithDeferredConfirm("", to, false, false, client.Text(string(d.Body)))
					if err != nil || !confirm.Wait() || d.Ack(false) != nil {
						return
					}
				}
			}()
		}
		other, _ := alone(s.t)
		for range 10 {
			other.restore(http.StatusOK, s.api.Expect(http.StatusOK, "GET", "/api/backup", nil))
			var bodies []string
			for _, name := range []string{"a", "z"} {
				for _, m := range other.page(name + "?count=500").Messages {
					bodies = append(bodies, m.Payload.Payload)
				}
				other.act(name+"/delete", client.Object{"all": true})
			}
			slices.Sort(bodies)
			client.Equal(s.t, "distinct messages", len(slices.Compact(bodies)), count)
		}
	})
}

func TestDamagedBackupsAreRefused(t *testing.T) {
	t.Parallel()
	s, _ := alone(t)
	s.queue("q", nil, numbered(3)...)
	raw := s.api.Expect(http.StatusOK, "GET", "/api/backup", nil)
	want, err := backup.Verify(bytes.NewReader(raw))
	s.Must(err)
	for at := range raw {
		if _, err := backup.Verify(bytes.NewReader(raw[:at])); err == nil {
			t.Fatalf("the first %d of %d bytes pass for a backup", at, len(raw))
		}
		flipped := bytes.Clone(raw)
		flipped[at] ^= 0x10
		// A few bits of the compression's header change nothing.
		if got, err := backup.Verify(bytes.NewReader(flipped)); err == nil && got != want {
			t.Fatalf("a flip at %d gives %+v", at, got)
		}
	}
	other, _ := alone(t)
	other.restore(http.StatusBadRequest, []byte(`{"queues":[]}`))
	other.restore(http.StatusBadRequest, raw[:len(raw)/2])
}
