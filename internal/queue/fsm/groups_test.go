package fsm

import (
	"slices"
	"testing"

	"github.com/warrenmq/warren/index"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/segment"
)

// drainByKey has one consumer ack a backlog. It returns the order, how many messages were surveyed, and the most runs that were known.
func drainByKey(t *testing.T, count int, keyOf func(id int) uint64) (order []segment.MessageID, surveyed, mostRuns int) {
	var state State
	var out Effects
	state.addLive(index.Run{Next: segment.MessageID(count)})
	m, consumer := New(&state, Config{Transient: true, Keys: Keys{Group: message.KeySource{Header: "k"}, Concurrency: 1}}), new(Consumer)
	var held []Held
	for events := []Event{new(Resumed), &Subscribed{consumer}, &Started{consumer, 1000}}; state.live.Len() > 0; {
		m.Step(1, events, &out)
		for i := range out.Commands.Len() {
			_ = state.applyCommand(out.Commands.At(i)) // What it refuses never drains.
		}
		events, mostRuns = nil, max(mostRuns, m.contents.gate.runs)
		if out.AwaitRecorded != 0 {
			events = append(events, &Recorded{out.AwaitRecorded})
		}
		switch {
		case out.Survey.IDs != nil:
			answer := &Surveyed{Next: out.Survey.Within.Next}
			for id := range new(out.Survey.IDs.Take(out.Survey.Within.First, RoundMessages+1)).IDs() {
				if id >= answer.Next || len(answer.Runs) == RoundMessages {
					answer.Next = min(answer.Next, id)
					break
				}
				answer.Runs = append(answer.Runs, GroupRun{index.One(id), keyOf(int(id))})
			}
			events, surveyed = append(events, answer), surveyed+len(answer.Runs)
		case len(out.Offers) > 0:
			for i := range out.Offers {
				offer := &out.Offers[i]
				for id := offer.Run.First; id < offer.Run.Next; id++ {
					order, held, offer.Taken = append(order, id), append(held, Held{ID: id}), offer.Taken+1
				}
			}
			events = append(events, &Offered{Offers: out.Offers})
		case len(held) > 0:
			events, held = append(events, &Settled{consumer, held, Ack}), nil
		case events == nil && state.live.Len() > 0:
			t.Fatalf("it stalls with %d messages", state.live.Len())
		}
	}
	return order, surveyed, mostRuns
}

// The backlogs are deeper than what the keys may know of, or have more keys than may take turns.
func TestKeysKeepTheirOrderInBoundedMemory(t *testing.T) {
	const count = 3 * knownRuns
	for name, keyOf := range map[string]func(int) uint64{
		"in rotation":   func(id int) uint64 { return 1 + uint64(id)%1000 },
		"all different": func(id int) uint64 { return 1 + uint64(id) },
		"skewed": func(id int) uint64 {
			mixed := uint64(id) * 0x9e3779b97f4a7c15
			return 1 + (mixed>>54)*(mixed>>20%1024)/1024
		},
	} {
		order, surveyed, mostRuns := drainByKey(t, count, keyOf)
		latest := map[uint64]segment.MessageID{}
		for _, id := range order {
			if before, seen := latest[keyOf(int(id))]; seen && before >= id {
				t.Fatalf("%s: message %s came after %s", name, id, before)
			}
			latest[keyOf(int(id))] = id
		}
		if len(order) != count || mostRuns > 2*knownRuns || surveyed > 10*count {
			t.Errorf("%s: %d were delivered and %d surveyed, and it knew of %d runs", name, len(order), surveyed, mostRuns)
		}
	}
}

func TestAKeyIsNotHeldUpByAnothersBacklog(t *testing.T) {
	const backlog = 20_000
	order, _, _ := drainByKey(t, backlog+1, func(id int) uint64 { return 1 + uint64(id/backlog) })
	if place := slices.Index(order, backlog); place > 1 {
		t.Errorf("the second key's message came after %d others", place)
	}
}
