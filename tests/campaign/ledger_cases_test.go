package campaign

import (
	"maps"
	"slices"
	"testing"
	"time"
)

// second returns a time in a made-up history, whose one message is sent at second 10.
func second(n int) time.Time { return time.Unix(1_000_000+int64(n), 0) }

func between(from, until int) *disturbance { return &disturbance{second(from), second(until)} }

func acksIn(queue string, seconds ...int) (acks []acked) {
	for _, n := range seconds {
		acks = append(acks, acked{queue, second(n)})
	}
	return acks
}

// ledgerCase is one message, and the faults around it.
type ledgerCase struct {
	// number gives it a trait, if it is not zero.
	number  int
	message publish
	nacked  bool
	faults  []*disturbance
	want    []breach
}

func (c ledgerCase) check(t *testing.T, name string) balance {
	t.Helper()
	h, found := newHistory(), findings{}
	c.message.sentAt, c.message.returnedAt = second(10), second(11)
	if !c.nacked {
		c.message.confirmedAt = second(10)
	}
	h.publishes[messageID{1, c.number}], h.disturbances = &c.message, c.faults
	b := h.checkLedger(found)
	if !slices.Equal(slices.Sorted(maps.Keys(found)), c.want) {
		t.Errorf("%s: found %v, want %v", name, found, c.want)
	}
	return b
}

var (
	toBoth   = &route{ends: []end{{roomyQueue}, {fullQueue}}, hops: 1}
	toEither = &route{ends: []end{{roomyQueue, farQueue}}, hops: 1}
)

func TestLedgerBoundsDuplicatesByTheFaultsThatMetTheMessage(t *testing.T) {
	// The full target takes the message long after the roomy one.
	fanned := func(roomy ...int) publish {
		return publish{route: toBoth, acks: append(acksIn(roomyQueue, roomy...), acksIn(fullQueue, 100)...)}
	}
	tooMany := []breach{duplicated}
	for name, c := range map[string]ledgerCase{
		"once each":                            {message: fanned(11)},
		"twice with no fault":                  {message: fanned(11, 12), want: tooMany},
		"twice though nacked":                  {message: fanned(11, 12), nacked: true, want: tooMany},
		"twice in a fault":                     {message: fanned(11, 12), faults: []*disturbance{between(5, 20)}},
		"twice in one that lasts":              {message: fanned(11, 12), faults: []*disturbance{{from: second(5)}}},
		"twice more from each of its two logs": {message: fanned(11, 12, 13, 14, 15), faults: []*disturbance{between(5, 20)}},
		"once more than that":                  {message: fanned(11, 12, 13, 14, 15, 16), faults: []*disturbance{between(5, 20)}, want: tooMany},
		"as often in two faults":               {message: fanned(11, 12, 13, 14, 15, 16), faults: []*disturbance{between(5, 20), between(10, 20)}},
		"a second fault that meets a repeat":   {message: fanned(11, 12, 13, 14, 30, 31), faults: []*disturbance{between(5, 20), between(30, 40)}},
		"a fault before it was sent":           {message: fanned(11, 12), faults: []*disturbance{between(5, 9)}, want: tooMany},
		"a fault before the sync":              {message: fanned(11, 30), faults: []*disturbance{between(12, 30)}},
		"a fault while it waits for the other target": {
			message: fanned(11, 30), faults: []*disturbance{between(20, 30)}, want: tooMany,
		},
		"twice in the target that it waited for": {
			message: publish{route: toBoth, acks: append(acksIn(roomyQueue, 11), acksIn(fullQueue, 100, 101)...)},
			faults:  []*disturbance{between(20, 30)},
		},
		"in both of two alternatives": {
			message: publish{route: toEither, acks: append(acksIn(roomyQueue, 11), acksIn(farQueue, 12)...)}, want: tooMany,
		},
	} {
		c.check(t, name)
	}
}

func TestLedgerAllowsOnlyTheDropsThatWereAskedFor(t *testing.T) {
	const poison, shortLived = 1, 3
	kept, gone := straightTo(poisonedQueue), []breach{lost}
	for name, c := range map[string]struct {
		ledgerCase
		dropped string
	}{
		"nacked":                     {ledgerCase{message: publish{route: toBoth}, nacked: true}, ""},
		"in one target of two":       {ledgerCase{message: publish{route: toBoth, acks: acksIn(roomyQueue, 11)}, want: gone}, ""},
		"in one alternative":         {ledgerCase{message: publish{route: toEither, acks: acksIn(farQueue, 11)}}, ""},
		"rejected into an exchange":  {ledgerCase{message: publish{route: toEither, rejected: true}, want: gone}, ""},
		"past the default limit":     {ledgerCase{number: poison, message: publish{route: kept, returns: 30}, want: gone}, ""},
		"for no reason":              {ledgerCase{message: publish{route: lossyRoute}, want: gone}, ""},
		"rejected":                   {ledgerCase{message: publish{route: lossyRoute, rejected: true}}, droppedRejected},
		"expired":                    {ledgerCase{number: shortLived, message: publish{route: lossyRoute}}, droppedExpired},
		"expired with no expiration": {ledgerCase{number: shortLived, message: publish{route: kept}, want: gone}, ""},
		"past its limit":             {ledgerCase{number: poison, message: publish{route: lossyRoute, returns: lossyLimit + 1}}, droppedAtLimit},
		"short of its limit":         {ledgerCase{number: poison, message: publish{route: lossyRoute, returns: lossyLimit}, want: gone}, ""},
		"past it with a lost connection": {ledgerCase{
			number: poison, message: publish{route: lossyRoute, returns: lossyLimit}, faults: []*disturbance{between(5, 20)},
		}, droppedAtLimit},
	} {
		b := c.check(t, name)
		if c.dropped == "" && len(b.dropped) > 0 || c.dropped != "" && b.dropped[c.dropped] != 1 {
			t.Errorf("%s: counted the drops %v, want %q", name, b.dropped, c.dropped)
		}
	}
}

func TestLedgerTellsCountersOfDropsThatNobodyAskedFor(t *testing.T) {
	for _, c := range []struct {
		queue, reason string
		asked         bool
	}{
		{lossyQueue, droppedExpired, true},
		{lossyQueue, "maxlen", false},
		{poisonedQueue, droppedAtLimit, false},
		{workQueue, "dead_letter_refused", false},
	} {
		found := findings{}
		checkDropCounters(found, c.queue, map[string]int{c.reason: 1})
		if (len(found[unasked]) == 0) != c.asked {
			t.Errorf("%+v: found %v", c, found)
		}
	}
}

func TestLedgerWantsExactCountersWhereNoFaultExcusesThem(t *testing.T) {
	b := balance{dropped: map[string]int{droppedRejected: 2}}
	for _, c := range []struct {
		counted int
		faults  []*disturbance
		sound   bool
	}{{2, nil, true}, {1, nil, false}, {3, nil, false}, {1, []*disturbance{between(1, 2)}, true}} {
		h, found := &history{disturbances: c.faults}, findings{}
		h.checkCountersAreExact(found, b, map[string]int{droppedRejected: c.counted})
		if (len(found[miscounted]) == 0) != c.sound {
			t.Errorf("%+v: found %v", c, found)
		}
	}
}
