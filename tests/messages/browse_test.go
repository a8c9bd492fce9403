package messages

import (
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/tests/internal/client"
)

func TestBrowsingChangesNothing(t *testing.T) {
	everywhere(t, func(s *site) {
		s.queue("q", nil, numbered(12)...)
		held, _, err := s.Get("q", false)
		s.Must(err)
		first := s.shows("q?count=2", "m0", "m1")
		client.Equal(s.t, "states", []string{first.Messages[0].State, first.Messages[1].State}, []string{"unacked", "ready"})
		client.Equal(s.t, "total", first.Total, 12)
		s.shows("q?count=2&cursor="+first.Next, "m2", "m3")
		last := s.shows("q?offset=10", "m10", "m11")
		client.Equal(s.t, "position and next", []any{last.Messages[1].Position, last.Next}, []any{uint64(11), ""})
		s.shows("q?offset=12")
		s.shows("q?search=m1", "m1", "m10", "m11")
		s.Must(held.Ack(false))
		for _, d := range s.Holds("q", numbered(12)[1:]...) {
			client.Equal(s.t, "redelivered", d.Redelivered, false)
		}
	})
}

func TestPagesFollowPriorities(t *testing.T) {
	everywhere(t, func(s *site) {
		s.queue("q", amqp.Table{"x-max-priority": 3})
		for i, priority := range []uint8{0, 2, 1, 2, 0} {
			s.Send("", "q", amqp.Publishing{Body: []byte(numbered(5)[i]), Priority: priority})
		}
		page := s.shows("q?count=3", "m1", "m3", "m2")
		s.shows("q?cursor="+page.Next, "m0", "m4")
		s.shows("q?offset=1&count=3", "m3", "m2", "m0")
	})
}

func TestLongAndBinaryBodies(t *testing.T) {
	everywhere(t, func(s *site) {
		long := strings.Repeat("é", 300_000)
		s.queue("q", nil, long, "\xff\x00")
		page := s.shows("q?truncate=5", "éé", "/wA=")
		client.Equal(s.t, "size", page.Messages[0].PayloadBytes, len(long))
		whole := decode[admin.Message](s, s.api.Expect(http.StatusOK, "GET", "/api/messages/%2F/q?id="+page.Messages[0].ID, nil))
		client.Equal(s.t, "the whole body is there", whole.Payload.Payload == long, true)
		s.api.Expect(http.StatusNotFound, "GET", "/api/messages/%2F/q?id=0:999999", nil)
	})
}

func TestBadRequestsChangeNothing(t *testing.T) {
	t.Parallel()
	s, _ := alone(t)
	s.queue("q", nil, "m")
	for _, query := range []string{"count=501", "offset=-1", "cursor=x", "id=1", "kind=stream", "truncate=many", "cursor=65535:281474976710655"} {
		s.api.Expect(http.StatusBadRequest, "GET", "/api/messages/%2F/q?"+query, nil)
	}
	for verb, bodies := range map[string][]client.Object{
		"delete":    {{}, {"ids": []string{"0:0"}, "all": true}, {"ids": []string{"zero"}}},
		"move":      {{"all": true}, {"all": true, "queue": "q", "exchange": "amq.topic"}, {"all": true, "exchange": "", "routing_key": strings.Repeat("k", 256)}},
		"republish": {{"all": true, "queue": "q"}, {"ids": []string{"0:0"}, "queue": "q", "payload": "!", "payload_encoding": "base64"}},
	} {
		for _, body := range bodies {
			s.api.Expect(http.StatusBadRequest, "POST", "/api/messages/%2F/q/"+verb, body)
		}
	}
	s.api.Expect(http.StatusNotFound, "GET", "/api/messages/%2F/none", nil)
	s.api.Expect(http.StatusNotFound, "GET", "/api/messages/%2F/amq.topic?kind=exchange", nil)
	s.api.Expect(http.StatusNotFound, "POST", "/api/messages/%2F/q/move", client.Object{"all": true, "queue": "none"})
	s.api.Expect(http.StatusNotFound, "POST", "/api/messages/%2F/q/move", client.Object{"all": true, "exchange": "none"})
	s.Holds("q", "m")
}

func TestPermissionsHold(t *testing.T) {
	everywhere(t, func(s *site) {
		s.queue("open", nil, "m")
		s.queue("secret", nil, "m")
		s.api.Put("/api/users/reader", client.Object{"password": "p", "tags": "management"})
		s.api.Put("/api/permissions/%2F/reader", client.Object{"configure": "", "write": "", "read": "^open$"})
		reader := client.API{T: s.t, URL: strings.Replace(s.api.URL, "guest:guest", "reader:p", 1)}
		reader.Expect(http.StatusOK, "GET", "/api/messages/%2F/open", nil)
		reader.Expect(http.StatusUnauthorized, "GET", "/api/messages/%2F/secret", nil)
		reader.Expect(http.StatusUnauthorized, "POST", "/api/messages/%2F/secret/delete", client.Object{"all": true})
		reader.Expect(http.StatusUnauthorized, "POST", "/api/messages/%2F/open/move", client.Object{"all": true, "queue": "secret"})
		s.Holds("open", "m")
		s.Holds("secret", "m")
	})
}
