package stream

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/wake"
)

const (
	// reportInterval is the longest that the leader holds a report before it answers.
	reportInterval = time.Second
	// turnLease is how long a member keeps its turn without an answer. The leader waits for memberExpiry.
	turnLease    = 5 * time.Second
	memberExpiry = turnLease + 2*reportInterval
	// newGroupPause lets the holder of an earlier leader's turn report before a newcomer gets it.
	newGroupPause = 250 * time.Millisecond
)

// Report is what a member tells the leader, again and again. A new leader learns the groups from these alone.
type Report struct {
	Group, Member string
	// Joined orders the members. Partition is the stream's place in a super stream, or negative.
	Joined    int64
	Partition int
	// Holds says that it has the turn, and Waited that some leader has told it that it has not.
	Holds, Waited bool
	Leaving       bool
}

// Groups gives one member of each group the turn to read. The zero value has none, and it is safe for concurrent use.
type Groups struct {
	mu sync.Mutex
	// epoch is the leadership that the groups are of.
	epoch  uint64
	byName map[string]*group
}

type group struct {
	// members are in the order that they joined.
	members []member
	holder  string
	// Nobody gets the turn before opensAt, unless a holder has given it up.
	opensAt time.Time
	changed wake.Signal
}

type member struct {
	Report
	heard time.Time
}

// Await takes a report, and returns whether the member is to have the turn. It waits a while for that to differ from what the member has.
func (gs *Groups) Await(epoch uint64, r Report) (holds bool) {
	g := gs.note(epoch, r)
	ask := func() bool {
		gs.mu.Lock()
		defer gs.mu.Unlock()
		holds = g.decide(r.Member, time.Now())
		return holds != r.Holds || r.Leaving
	}
	if !g.changed.Await(context.Background(), newGroupPause, ask) {
		g.changed.Await(context.Background(), reportInterval-newGroupPause, ask)
	}
	return holds
}

func (gs *Groups) note(epoch uint64, r Report) *group {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	now := time.Now()
	if gs.epoch != epoch || gs.byName == nil {
		gs.epoch, gs.byName = epoch, map[string]*group{}
	}
	g := gs.byName[r.Group]
	if g == nil {
		maps.DeleteFunc(gs.byName, func(_ string, other *group) bool {
			other.expire(now)
			return len(other.members) == 0
		})
		g = &group{opensAt: now.Add(newGroupPause)}
		gs.byName[r.Group] = g
	}
	g.note(r, now)
	return g
}

func (g *group) find(name string) int {
	return slices.IndexFunc(g.members, func(m member) bool { return m.Member == name })
}

func (g *group) note(r Report, now time.Time) {
	at, holder := g.find(r.Member), g.holder
	switch {
	case r.Leaving && at < 0:
	case r.Leaving:
		g.members = slices.Delete(g.members, at, at+1)
	case at >= 0:
		g.members[at].heard = now
	default:
		g.members = append(g.members, member{r, now})
		slices.SortFunc(g.members, func(a, b member) int { return cmp.Or(cmp.Compare(a.Joined, b.Joined), cmp.Compare(a.Member, b.Member)) })
		if r.Waited && now.Before(g.opensAt) {
			g.opensAt = now.Add(turnLease) // An earlier leader had a holder, who may be out of reach and still reading.
		}
	}
	switch {
	case g.holder == "" && r.Holds && !r.Leaving:
		g.holder, g.opensAt = r.Member, now
	case g.holder == r.Member && (r.Leaving || !r.Holds && g.chosen() != r.Member):
		g.holder = ""
	}
	if at < 0 || r.Leaving || g.holder != holder {
		g.changed.Raise()
	}
}

func (g *group) expire(now time.Time) {
	g.members = slices.DeleteFunc(g.members, func(m member) bool { return now.Sub(m.heard) > memberExpiry })
	if g.find(g.holder) < 0 {
		g.holder = ""
	}
}

// chosen spreads a super stream's partitions over the members, as RabbitMQ does. Otherwise a holder stays.
func (g *group) chosen() string {
	switch {
	case len(g.members) == 0:
		return ""
	case g.members[0].Partition >= 0:
		return g.members[g.members[0].Partition%len(g.members)].Member
	}
	return cmp.Or(g.holder, g.members[0].Member)
}

// decide gives the turn only to the member that asks, once the last holder has said that it has stopped.
func (g *group) decide(name string, now time.Time) (holds bool) {
	g.expire(now)
	if g.chosen() != name {
		return false
	}
	if g.holder == "" && !now.Before(g.opensAt) {
		g.holder = name
	}
	return g.holder == name
}
