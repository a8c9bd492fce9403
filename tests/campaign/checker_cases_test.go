package campaign

import (
	"maps"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestCheckerTellsEachBreach(t *testing.T) {
	one, two, unsent := messageID{1, 1}, messageID{1, 2}, messageID{1, 3}
	start := time.Now()
	early, other := &consumer{queue: "q", since: start}, &consumer{queue: "q", since: start}
	late, alone := &consumer{queue: "q", since: start.Add(time.Hour)}, &consumer{queue: "q", since: start, alone: true}
	first := func(id messageID, to *consumer) delivery { return delivery{id: id, to: to, at: start, intact: true} }
	flagged := func(id messageID, to *consumer) delivery { return delivery{id, to, start, true, true} }
	for name, c := range map[string]struct {
		deliveries []delivery
		want       []breach
	}{
		"sound":                          {[]delivery{first(one, early), first(two, early), flagged(one, other)}, nil},
		"a late first delivery":          {[]delivery{flagged(one, other), first(one, early), first(two, early)}, nil},
		"a flagged one out of turn":      {[]delivery{first(two, early), flagged(one, early)}, nil},
		"missing":                        {[]delivery{first(one, early)}, []breach{lost}},
		"never sent":                     {[]delivery{first(one, early), first(two, early), first(unsent, early)}, []breach{invented}},
		"from another queue":             {[]delivery{first(one, early), first(two, &consumer{queue: "other"})}, []breach{invented}},
		"changed":                        {[]delivery{first(one, early), {id: two, to: early}}, []breach{altered}},
		"swapped":                        {[]delivery{first(two, early), first(one, early)}, []breach{reordered}},
		"swapped for a lone consumer":    {[]delivery{flagged(two, alone), flagged(one, alone)}, []breach{reordered}},
		"first twice":                    {[]delivery{first(one, early), first(two, early), first(one, other)}, []breach{unflagged}},
		"first to one that came later":   {[]delivery{flagged(one, early), first(two, early), first(one, late)}, []breach{unflagged}},
		"first after its flagged repeat": {[]delivery{flagged(one, early), first(one, early), first(two, early)}, []breach{unflagged}},
	} {
		h, found := newHistory(), findings{}
		for _, id := range []messageID{one, two} {
			h.sent(id, straightTo("q"), "a")
			h.confirmed(id)
		}
		for _, d := range c.deliveries {
			h.settled(d.id, "q", ack)
		}
		h.disturbances = []*disturbance{{}} // It excuses one repeat.
		h.deliveries = c.deliveries
		if h.checkMessages(found); !slices.Equal(slices.Sorted(maps.Keys(found)), c.want) {
			t.Errorf("%s: found %v, want %v", name, found, c.want)
		}
	}
}

func TestAnyChangeToAMessageShows(t *testing.T) {
	id := messageID{7, 9}
	for name, change := range map[string]func(*amqp.Delivery){
		"nothing":    func(*amqp.Delivery) {},
		"a bit":      func(d *amqp.Delivery) { d.Body[len(d.Body)/2] ^= 1 },
		"its length": func(d *amqp.Delivery) { d.Body = d.Body[1:] },
		"a header":   func(d *amqp.Delivery) { d.Headers = nil },
		"its ID":     func(d *amqp.Delivery) { d.MessageId = "7/8" },
	} {
		sent := id.content()
		d := &amqp.Delivery{MessageId: sent.MessageId, Headers: sent.Headers, DeliveryMode: sent.DeliveryMode, Body: sent.Body}
		change(d)
		if _, intact := identify(d); intact != (name == "nothing") {
			t.Errorf("with %s changed, intact is %v", name, intact)
		}
	}
}

func TestCheckerKnowsALinearizableHistory(t *testing.T) {
	type step struct {
		verb          verb
		value, answer string
	}
	for name, c := range map[string]struct {
		steps []step
		sound bool
	}{
		"in turn":                  {[]step{{declare, "1", done}, {declare, "2", refused}, {remove, "", done}, {probe, "", absent}}, true},
		"a late effect":            {[]step{{put, "1", unknown}, {put, "2", done}, {read, "", "1"}}, true},
		"a stale read":             {[]step{{put, "1", done}, {put, "2", done}, {read, "", "1"}}, false},
		"one put with two effects": {[]step{{put, "1", unknown}, {read, "", "1"}, {put, "2", done}, {read, "", "1"}}, false},
		"two winners":              {[]step{{declare, "1", done}, {declare, "2", done}}, false},
	} {
		h, found := newHistory(), findings{}
		for i, s := range c.steps {
			h.answered(request{verb: s.verb, value: s.value}, time.Unix(int64(2*i), 0), s.answer)
			if last := &h.operations[i]; s.answer != unknown {
				last.Return = last.Call + 1
			}
		}
		if h.checkMetadata(found); (len(found) == 0) != c.sound {
			t.Errorf("%s: found %v", name, found)
		}
	}
}
