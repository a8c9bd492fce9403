package repair

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

const (
	latin1  = "caf\xe9"
	delayer = "later"
	// packedSettled messages of the queue "packed" are settled and compacted away.
	packedSettled = 4
)

var spilledBody = strings.Repeat("spill ", 50_000)

// running is a real broker with one session.
type running struct {
	*broker.Broker
	t         testing.TB
	session   *broker.Session
	publisher *broker.Publisher
}

func (*running) Disconnect(*broker.Error) {}
func (*running) AlarmChanged()            {}

func (r *running) Confirmed(_ uint64, nacks []broker.Nack) {
	if len(nacks) > 0 {
		r.t.Errorf("nacked: %v", nacks)
	}
}

func brokerOn(disk *simfs.FS) broker.Options {
	return broker.Options{
		FS: disk, Dir: dataDir, Store: smallSegments, Queues: msglog.Options{UpkeepEvery: time.Hour},
		FirstBoot: []meta.Entity{
			&meta.VHost{Name: "/"}, &meta.User{Name: "u"},
			&meta.Permission{VHost: "/", User: "u", Configure: ".*", Write: ".*", Read: ".*"},
		},
	}
}

func boot(t testing.TB, options broker.Options) *running {
	t.Helper()
	b, err := broker.Open(options)
	must(t, err)
	r := &running{Broker: b, t: t}
	r.session, err = b.Connect(b.Users.Principal("u"), "/", r)
	must(t, err)
	r.publisher = r.session.NewPublisher()
	r.publisher.Confirm(r)
	return r
}

func (r *running) stop() {
	r.session.Close()
	must(r.t, r.Close())
}

func (r *running) declare(name string, arguments ...message.Field) {
	must(r.t, r.Definitions.Define(&meta.Queue{VHost: "/", Name: name, Durable: true, Arguments: arguments}))
}

func (r *running) stage(exchange, key string, p message.Properties, bodies ...string) {
	p.Flags, p.DeliveryMode = p.Flags|message.FlagDeliveryMode, message.Persistent
	for _, body := range bodies {
		_, err := r.publisher.Publish(&message.Message{
			Time: time.Now().UnixMilli(), Exchange: []byte(exchange), RoutingKey: []byte(key), Properties: p.Append(nil), Body: []byte(body),
		})
		must(r.t, err)
	}
}

// send stores bodies in one record.
func (r *running) send(name string, bodies ...string) {
	r.stage("", name, message.Properties{}, bodies...)
	r.publisher.Await()
}

func (r *running) take(name string, limit int) (bodies []string) {
	for found := true; found && len(bodies) < limit; {
		var err error
		found, err = r.session.Get(name, true, r.session.NewMeter(), func(_ *broker.Queue, d *queue.Delivery, _ int) {
			m := d.Message
			must(r.t, m.Load())
			bodies = append(bodies, string(m.Body))
		})
		must(r.t, err)
	}
	return bodies
}

// serves boots a copy of the disk, drains it, and returns what the broker found damaged.
func serves(t testing.TB, disk *simfs.FS, want contents) []msglog.Damage {
	t.Helper()
	r := boot(t, brokerOn(disk.Kill()))
	defer r.stop()
	for _, entity := range r.Definitions.List(meta.KindQueue) {
		name := entity.Key().Name
		equal(t, "deliveries from "+name, r.take(name, 1<<20), want[name])
	}
	for name := range want {
		if r.Definitions.Lookup(meta.QueueKey("/", name)) == nil && r.Definitions.Lookup(meta.ExchangeKey("/", name)) == nil {
			t.Fatalf("%q is not declared", name)
		}
	}
	return r.Reporter.Damage()
}

func numbered(prefix string, from, to, padding int) (bodies []string) {
	for i := from; i < to; i++ {
		bodies = append(bodies, fmt.Sprintf("%s-%02d%s", prefix, i, strings.Repeat(".", padding)))
	}
	return bodies
}

// stocked is what sample holds.
var stocked = contents{
	"plain":  numbered("plain", 3, 14, 90),
	"ranked": {"high-a", "high-b", "low"},
	latin1:   {"\x00\xff", ""},
	"packed": append(numbered("packed", packedSettled, 8, 600), spilledBody),
	delayer:  {"in an hour"},
}

var built struct {
	sync.Mutex
	disk *simfs.FS
}

// sample returns a copy of a small store that a broker has closed cleanly.
func sample(t testing.TB) *simfs.FS {
	built.Lock()
	defer built.Unlock()
	if built.disk == nil {
		disk := simfs.New(1)
		stockCompressed(t, disk)
		stockAppended(t, disk)
		removeAll(t, disk, filesLike(disk, "", segment.ParityExtension)...) // Most tests are of what repair does with none.
		built.disk = disk
	}
	return built.disk.Kill()
}

func stockCompressed(t testing.TB, disk *simfs.FS) {
	options := brokerOn(disk)
	r := boot(t, options)
	r.declare("packed")
	r.send("packed", numbered("packed", 0, 8, 600)...)
	r.send("packed", spilledBody)
	r.take("packed", packedSettled)
	r.stop()
	options.Queues = msglog.Options{UpkeepEvery: time.Millisecond, CompactAfter: time.Millisecond, CompressAfter: time.Millisecond}
	options.ScrubEvery = time.Millisecond // It wakes the queue.
	r = boot(t, options)
	for deadline := time.Now().Add(20 * time.Second); segmentBytes(disk) > 6000; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("not compressed: %d bytes in %v", segmentBytes(disk), disk.Files())
		}
	}
	r.stop()
}

func segmentBytes(disk *simfs.FS) (total int64) {
	for _, file := range filesLike(disk, "queues", segment.Extension) {
		size, _ := disk.Size(file) // It may have just been removed.
		total += size
	}
	return total
}

func stockAppended(t testing.TB, disk *simfs.FS) {
	r := boot(t, brokerOn(disk))
	defer r.stop()
	r.declare("plain")
	r.declare("unused")
	r.declare(latin1)
	r.declare("ranked", message.Field{Name: "x-max-priority", Value: message.Int32(5)})
	must(t, r.Definitions.Define(&meta.Exchange{
		VHost: "/", Name: delayer, Type: "x-delayed-message", Durable: true,
		Arguments: message.Table{{Name: "x-delayed-type", Value: message.String("fanout")}},
	}))
	for pair := range slices.Chunk(numbered("plain", 0, 14, 90), 2) {
		r.send("plain", pair...)
	}
	r.take("plain", 3)
	r.send(latin1, stocked[latin1]...)
	r.send("ranked", "low")
	r.stage("", "ranked", message.Properties{Flags: message.FlagPriority | message.FlagExpiration, Priority: 9, Expiration: []byte("86400000")}, "high-a", "high-b")
	headers := message.AppendTable(nil, message.Table{{Name: "x-delay", Value: message.Int32(3_600_000)}})
	r.stage(delayer, latin1, message.Properties{Flags: message.FlagHeaders, Headers: headers}, "in an hour")
	r.publisher.Await()
}

// directories maps each queue's name to its directory.
func directories(t testing.TB, disk *simfs.FS) map[string]string {
	queues, err := Inspect(on(disk))
	must(t, err)
	found := map[string]string{}
	for _, q := range queues {
		found[string(q.Queue)] = q.Directory
	}
	return found
}

func TestTheSampleHasEveryKindOfRecord(t *testing.T) {
	disk, kinds := sample(t), map[string]bool{}
	for _, file := range filesLike(disk, "", ".seg") {
		for _, r := range recordsOf(t, disk, file) {
			if kinds[r.Kind.String()] = true; r.Flags&segment.FlagCompressed != 0 {
				kinds["compressed "+r.Kind.String()] = true
			}
		}
	}
	equal(t, "kinds", slices.Sorted(maps.Keys(kinds)),
		[]string{"checkpoint", "chunk", "command", "compressed chunk", "compressed publish", "end", "header", "publish", "seal"})
	unchanged(t, disk, func() { equal(t, "findings", mend(t, disk, stocked).Findings, []Finding{}) })
	equal(t, "damage", len(serves(t, disk, stocked)), 0)
	t.Logf("%d bytes in %d files", disk.UsedBytes(), len(disk.Files()))
}
