package messages

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

var streaming = amqp.Table{"x-queue-type": "stream"}

// read starts a reader, which has a stored position if it has a name.
func read(c *client.Client, name string, offset any, prefetch int) <-chan amqp.Delivery {
	c.T.Helper()
	c = c.Sibling()
	c.Must(c.Qos(prefetch, 0, false))
	return c.Subscribe("s", name, amqp.Table{"x-stream-offset": offset, "x-stream-automatic-offset-tracking": name != ""})
}

// follow acks the messages from one offset up to another, whose bodies are numbered by their offsets.
func follow(t *testing.T, deliveries <-chan amqp.Delivery, first, next int64) {
	t.Helper()
	for offset := first; offset < next; offset++ {
		d := client.Receive(t, deliveries)
		if d.Headers["x-stream-offset"] != offset || string(d.Body) != fmt.Sprint("m", offset) || d.Ack(false) != nil {
			t.Fatalf("got %q with %v, want offset %d", d.Body, d.Headers, offset)
		}
	}
}

func (s *site) awaitStream(what string, holds func(*admin.Stream) bool) {
	s.t.Helper()
	client.Await(s.t, what, func() (admin.Stream, bool) {
		stream := decode[admin.Stream](s, s.api.Expect(http.StatusOK, "GET", "/api/queues/%2F/s", nil))
		return stream, holds(&stream)
	})
}

func (s *site) awaitPosition(want admin.Reader) {
	s.t.Helper()
	s.awaitStream(fmt.Sprintf("%+v", want), func(stream *admin.Stream) bool {
		return slices.ContainsFunc(stream.ReaderDetails, func(r admin.Reader) bool {
			return r.Stored && r.Name == want.Name && r.Offset == want.Offset && r.Lag == want.Lag
		})
	})
}

func TestEachNodeServesItsOwnReadersAcrossAFailover(t *testing.T) {
	t.Parallel()
	s, members := clustered(t)
	bodies := numbered(3000)
	s.queue("s", streaming)
	s.flood("s", bodies[:2000])
	b, c := read(members[1].Dial(), "", "first", 10), read(members[2].Dial(), "audit", "first", 10)
	follow(t, b, 0, 500)
	follow(t, c, 0, 1500)
	s.awaitStream("a reader on each follower", func(stream *admin.Stream) bool {
		return maps.Equal(stream.Readers, map[string]int{"a": 0, "b": 1, "c": 1})
	})
	s.awaitPosition(admin.Reader{Name: "audit", Offset: 1500, Lag: 500})

	members[0].Kill()
	s.Client = members[1].Dial()
	s.flood("s", bodies[2000:])
	follow(t, b, 500, 3000)

	members[0].Restart()
	members[2].Kill()
	follow(t, read(members[0].Dial(), "audit", "first", 10), 1500, 3000)
}

func TestANodeWithNoReplicaReadsFromTheLeader(t *testing.T) {
	t.Parallel()
	s, members := clustered(t)
	bodies := numbered(5000)
	s.queue("s", amqp.Table{"x-queue-type": "stream", "x-initial-cluster-size": 1})
	s.flood("s", bodies[:4000])
	far := members[2].Dial()
	deliveries := read(far, "", 1000, 7)
	follow(t, deliveries, 1000, 2000)
	s.awaitStream("a reader on the leader", func(stream *admin.Stream) bool { return maps.Equal(stream.Readers, map[string]int{"a": 1}) })

	members[0].Restart()
	s.Client = members[0].Dial()
	s.flood("s", bodies[4000:])
	follow(t, deliveries, 2000, 4500)

	s.api.Succeed("POST", "/api/queues/quorum/%2F/s/replicas/add", client.Object{"node": "c"})
	s.awaitStream("a reader on its own node", func(stream *admin.Stream) bool { return stream.Readers["c"] == 1 && stream.Readers["a"] == 0 })
	follow(t, deliveries, 4500, 5000)

	large := strings.Repeat("large", 1<<20)
	s.Fill("s", large, "small")
	s.Expect(read(members[1].Dial(), "", 5000, 2), large, "small")
}

func TestOnlyWhatAMajorityHasIsRead(t *testing.T) {
	t.Parallel()
	s, members := clustered(t)
	s.queue("s", streaming, "m0")
	deliveries := read(s.Client, "", "first", 10)
	follow(t, deliveries, 0, 1)
	node.KillAll(members[1], members[2])
	s.Must(s.Sibling().Publish("", "s", false, false, client.Text("m1")))
	s.api = members[0].API()
	client.Eventually(t, "the stream to be down", func() bool { return s.api.Get("/api/queues/%2F/s")["state"] != "running" })
	client.Equal(t, "deliveries with no majority", len(deliveries), 0)
	members[1].Restart()
	follow(t, deliveries, 1, 2)
}

func TestAnOvertakenReaderGoesOnAndIsCounted(t *testing.T) {
	everywhere(t, func(s *site) {
		s.api.Put("/api/policies/%2F/short", client.Object{"pattern": "", "apply-to": "streams", "definition": client.Object{
			"max-length-bytes": 1000, "stream-max-segment-size-bytes": 300,
		}})
		bodies := numbered(100)
		s.queue("s", streaming, bodies[0])
		deliveries := read(s.Client, "", "first", 1)
		held := client.Receive(s.t, deliveries)
		s.Fill("s", bodies[1:]...)
		first := 100 - s.page("s").Total
		s.Must(held.Ack(false))
		follow(s.t, deliveries, int64(first), 100)
		s.awaitStream("the count", func(stream *admin.Stream) bool {
			return first > 50 && stream.FirstOffset == first && stream.NextOffset == 100 && stream.Overtaken == first-1
		})
	})
}

func TestAStreamIsRestoredAtItsOffsets(t *testing.T) {
	everywhere(t, func(s *site) {
		bodies := numbered(110)
		s.queue("s", streaming)
		s.api.Succeed("POST", "/api/streams/%2F/s/start", client.Object{"offset": 100})
		s.Fill("s", bodies[100:105]...)
		s.api.Expect(http.StatusBadRequest, "POST", "/api/streams/%2F/s/start", client.Object{"offset": 200})
		follow(s.t, read(s.Client, "audit", "first", 1), 100, 102)
		s.awaitPosition(admin.Reader{Name: "audit", Offset: 102, Lag: 3})

		other, n := alone(s.t)
		other.restore(http.StatusOK, s.api.Expect(http.StatusOK, "GET", "/api/backup", nil))
		n.Kill()
		n.Restart()
		other.Client, other.api.URL = client.Dial(s.t, n.URL()), n.HTTPURL()
		other.Fill("s", bodies[105:]...)
		follow(s.t, read(other.Client, "", "first", 10), 100, 110)
		follow(s.t, read(other.Client, "audit", "first", 10), 102, 110)
	})
}

func TestOperatorsSeeLagAndReplayFromAStream(t *testing.T) {
	t.Parallel()
	s, _ := alone(t)
	s.queue("s", streaming, numbered(5)...)
	s.queue("q", nil)
	follow(t, read(s.Client, "audit", "first", 1), 0, 2)
	s.awaitPosition(admin.Reader{Name: "audit", Offset: 2, Lag: 3})
	metrics := string(s.api.Expect(http.StatusOK, "GET", "/metrics/per-object", nil))
	for _, want := range []string{
		`warren_stream_reader_lag_messages{queue="s",reader="audit",vhost="/"} 2`, `warren_stream_position_lag_messages{queue="s",reader="audit",vhost="/"} 3`,
	} {
		if !strings.Contains(metrics, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
	if listed := strings.Fields(s.command("queues", "readers", "s")); !strings.Contains(strings.Join(listed, " "), "audit stored 2 3") {
		t.Errorf("the readers are %q", listed)
	}
	s.command("queues", "forget-reader", "s", "audit")
	s.api.Expect(http.StatusNotFound, "DELETE", "/api/streams/%2F/s/readers/audit", nil)

	s.api.Expect(http.StatusBadRequest, "POST", "/api/messages/%2F/s/delete", client.Object{"all": true})
	s.api.Expect(http.StatusBadRequest, "POST", "/api/messages/%2F/s/replay", client.Object{})
	s.act("s/replay", client.Object{"search": "m3", "queue": "q"})
	s.Holds("q", "m3")
	s.shows("s", numbered(5)...)
}
