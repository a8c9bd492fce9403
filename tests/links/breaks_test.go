package links

import (
	"encoding/binary"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/proxy"
	"github.com/warrenmq/warren/tests/internal/raw"
)

const (
	bodyBytes = 64
	// wireBytes is a little less than what a message takes on the wire, so that every break comes before the end.
	wireBytes = bodyBytes + 50
)

// ordeal is a backlog that crosses a link, which breaks at even intervals.
type ordeal struct{ messages, breaks, prefetch int }

// mishap is a way to break a link.
type mishap struct {
	name   string
	happen func(route, *proxy.Proxy)
}

var mishaps = []mishap{
	{"cut", func(_ route, network *proxy.Proxy) { network.Cut() }},
	{"source killed", func(r route, _ *proxy.Proxy) { r.source.crash() }},
	{"stalled", func(_ route, network *proxy.Proxy) { network.Silence() }},
	{"destination killed", func(r route, _ *proxy.Proxy) { r.destination.crash() }},
}

func (s *site) crash() {
	s.node.Kill()
	s.restart()
}

func TestShovelLosesNothingThroughBreaks(t *testing.T) {
	eachWay(t, func(t *testing.T, r route) {
		o := shovelOrdeal
		stock(r.source, r.destination)
		network, uri := r.through(t)
		o.publish(r.source, "", "out")
		first := network.Allow(o.bytesBetweenBreaks())
		r.shovel(uri, keys{"src-prefetch-count": o.prefetch})
		o.endure(t, r, network, first, "out")
	})
}

func TestFederatedExchangeLosesNothingThroughBreaks(t *testing.T) {
	upstream, downstream := pair(t)
	o, r := federationOrdeal, route{pulled, upstream, downstream}
	network, uri := r.through(t)
	for _, s := range []*site{upstream, downstream} {
		s.Must(s.ExchangeDeclare("news", "direct", true, false, false, false, nil))
	}
	downstream.Declare("in", nil)
	downstream.Bind("in", "news", "key")
	downstream.api.Put(client.Path("parameters", "federation-upstream", "/", "far"),
		keys{"value": keys{"uri": uri["src-uri"], "prefetch-count": o.prefetch, "reconnect-delay": 1}})
	downstream.api.Put(client.Path("policies", "/", "federate"), keys{"pattern": "^news$", "definition": keys{"federation-upstream": "far"}})
	client.Eventually(t, "the link and its binding", func() bool {
		links := downstream.api.List("/api/federation-links")
		return len(links) == 1 && links[0]["status"] == "running" && len(upstream.api.List("/api/exchanges/%2F/news/bindings/source")) > 0
	})
	buffer := fmt.Sprint(upstream.api.List("/api/queues")[0]["name"])
	first := network.Allow(o.bytesBetweenBreaks())
	o.publish(upstream, "news", "key")
	o.endure(t, r, network, first, buffer)
}

func (o ordeal) bytesBetweenBreaks() int64 { return int64(o.messages / (o.breaks + 1) * wireBytes) }

// publish sends the numbered messages, and waits for the last one's confirm.
func (o ordeal) publish(s *site, exchange, key string) {
	c := raw.Dial(s.t, s.uri(), raw.Options{})
	properties := (&message.Properties{Flags: message.FlagDeliveryMode, DeliveryMode: 2}).Append(nil)
	var frames []byte
	body := make([]byte, bodyBytes)
	for number := range o.messages {
		if number == o.messages-1 {
			frames = wire.AppendMethod(frames, 1, &wire.ConfirmSelect{NoWait: true})
		}
		binary.BigEndian.PutUint64(body, uint64(number))
		frames = wire.AppendMethod(frames, 1, &wire.BasicPublish{Exchange: exchange, RoutingKey: key})
		frames = wire.AppendBody(wire.AppendContentHeader(frames, 1, bodyBytes, properties), 1, body, c.FrameMax)
		if len(frames) > 64<<10 || number == o.messages-1 {
			c.Write(frames)
			frames = frames[:0]
		}
	}
	raw.Expect[*wire.BasicAck](c)
}

// endure breaks the link each time that enough has crossed it, and then checks what arrived.
func (o ordeal) endure(t *testing.T, r route, network *proxy.Proxy, due <-chan struct{}, sourceQueue string) {
	depths := make([]int, o.breaks)
	for i := range depths {
		select {
		case <-due:
		case <-time.After(client.Patience):
			t.Fatalf("the link did not come back after %d breaks, with %d messages across", i, r.destination.Inspect("in").Messages)
		}
		depths[i] = r.destination.Inspect("in").Messages
		mishaps[i%len(mishaps)].happen(r, network)
		due = network.Allow(o.bytesBetweenBreaks())
	}
	network.Resume()
	client.Await(t, "the source to be empty", func() (string, bool) {
		left := fmt.Sprint(r.source.api.Get(client.Path("queues", "/", sourceQueue))["messages"])
		return left, left == "0"
	})
	o.audit(t, r.destination, depths)
}

// audit reads the destination, and charges each duplicate to the break nearest to its first copy.
func (o ordeal) audit(t *testing.T, destination *site, depths []int) {
	arrived := destination.Inspect("in").Messages
	firstCopy, duplicates, distinct := slices.Repeat([]int{-1}, o.messages), make([]int, o.breaks), 0
	c := raw.Dial(t, destination.uri(), raw.Options{})
	raw.Call[*wire.BasicConsumeOk](c, &wire.BasicConsume{Queue: "in", NoAck: true})
	for position := range arrived {
		raw.Expect[*wire.BasicDeliver](c)
		_, body := c.Content()
		if number := binary.BigEndian.Uint64(body); firstCopy[number] < 0 {
			firstCopy[number] = position
			distinct++
		} else {
			duplicates[nearest(depths, firstCopy[number])]++
		}
	}
	t.Logf("%d sent, %d lost, %d duplicates; by break, with prefetch %d: %v", o.messages, o.messages-distinct, arrived-distinct, o.prefetch, duplicates)
	if distinct < o.messages {
		t.Errorf("%d messages were lost, from number %d; the breaks were at %v", o.messages-distinct, slices.Index(firstCopy, -1), depths)
	}
	for i, count := range duplicates {
		if count > o.prefetch {
			t.Errorf("break %d (%s) made %d duplicates", i+1, mishaps[i%len(mishaps)].name, count)
		}
	}
}

func nearest(positions []int, to int) int {
	i, _ := slices.BinarySearch(positions, to)
	if i == len(positions) || (i > 0 && to-positions[i-1] < positions[i]-to) {
		return i - 1
	}
	return i
}
