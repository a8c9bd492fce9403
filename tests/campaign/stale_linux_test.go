//go:build external

package campaign

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/faulty"
	"github.com/warrenmq/warren/segment"
)

// These faults take from the victims what they had confirmed together with a majority, while another node lacks it too.

// noticeTime is long enough for the others to learn that a node has lived past a moment.
const noticeTime = 2 * time.Second

// bootOrders has every order of the victims, the laggard and the rest.
var bootOrders = [][3]int{{0, 1, 2}, {1, 0, 2}, {0, 2, 1}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}}

// stateLogs are the directories of the metadata and the votes.
var stateLogs = []string{"metadata", "cluster", "replicas", "peers"}

// leaveOneBehind cuts off or kills a node that is no victim, and returns it.
func (r *run) leaveOneBehind() *machine {
	laggard := slices.DeleteFunc(r.some(len(r.machines)), r.isVictim)[0]
	if r.rng.IntN(2) == 0 {
		r.isolate(laggard)
	} else {
		r.kill(laggard)
	}
	return laggard
}

func (r *run) isVictim(m *machine) bool { return slices.Contains(r.victims, m) }

// crashAndHarm lets the others get ahead of a laggard, kills every node, harms the victims' files, and boots them all in the next order.
func (r *run) crashAndHarm(laggard *machine, harm func(*machine)) {
	r.wait(2 * time.Second)
	r.history.disturb() // The kill is a fault of its own, and so is each boot.
	r.kill(r.machines...)
	for _, m := range r.victims {
		harm(m)
	}
	r.heal()
	rest := slices.DeleteFunc(slices.Clone(r.machines), func(m *machine) bool { return m == laggard || r.isVictim(m) })
	groups := [3][]*machine{r.victims, {laggard}, rest}
	order := bootOrders[(r.seed+r.crashes)%uint64(len(bootOrders))]
	r.crashes++
	for i, group := range order {
		r.history.disturb()
		r.note("boot %v", groups[group])
		for _, m := range groups[group] {
			m.boot()
		}
		// The first two have time to elect a leader by themselves, if they will.
		r.wait([3]time.Duration{300 * time.Millisecond, 3 * time.Second, 0}[i])
	}
}

// restoreNoticed has the laggard know of a later moment than the victims' copies do.
func (r *run) restoreNoticed() {
	// Another fault may keep that from it.
	if len(r.round) > 1 {
		r.history.mayFork(r.roundBegan)
	}
	r.copyVictims()
	r.wait(noticeTime)
	r.crashAndHarm(r.leaveOneBehind(), r.restore)
}

// restoreUnnoticed leaves the victims and the laggard no way to tell that they have missed anything.
func (r *run) restoreUnnoticed() {
	r.history.mayFork(r.roundBegan)
	laggard := r.leaveOneBehind()
	r.wait(time.Second)
	r.copyVictims()
	r.crashAndHarm(laggard, r.restore)
}

func (m *machine) copyDir() string { return m.DataDir() + ".copy" }

// copyVictims takes a snapshot of each one's disk.
func (r *run) copyVictims() {
	for _, m := range r.victims {
		r.note("copy the disk of %s", m)
		m.reap()
		wasPaused := m.paused
		m.pause(true)
		m.awaitPause()
		must(r.t, os.MkdirAll(m.DataDir(), 0o700))
		must(r.t, os.CopyFS(m.copyDir(), os.DirFS(m.DataDir())))
		m.pause(wasPaused)
	}
}

func (r *run) restore(m *machine) {
	r.note("restore %s from its copy", m)
	m.wipe(".")
	must(r.t, os.Rename(m.copyDir(), m.DataDir()))
}

// damageTails harms the newest record of each queue, and half the time the proof that it was synced.
func (r *run) damageTails() {
	r.crashAndHarm(r.leaveOneBehind(), func(m *machine) {
		logs, _ := filepath.Glob(filepath.Join(m.DataDir(), "queues", "*")) // The pattern is well formed.
		for _, log := range logs {
			r.damageRecord(m, log, 0)
		}
		if r.rng.IntN(2) == 0 {
			r.note("wipe the witness on %s", m)
			m.wipe("witness")
		}
	})
}

// damageState harms one of the newest records of the metadata and the votes, in one copy or in both.
func (r *run) damageState() {
	r.crashAndHarm(r.leaveOneBehind(), func(m *machine) {
		for _, log := range stateLogs {
			fromEnd := pick(r.rng, 0, 0, r.rng.IntN(20))
			for _, copyDir := range pick(r.rng, []string{"."}, []string{"mirror"}, []string{".", "mirror"}) {
				r.damageRecord(m, filepath.Join(m.DataDir(), log, copyDir), fromEnd)
			}
		}
	})
}

// damageRecord flips a bit in a record of a log's newest file, or zeroes its end as a torn write does.
func (r *run) damageRecord(m *machine, log string, fromEnd int) {
	// Fetched files, whose numbers start with a 9, are not the newest.
	paths, _ := filepath.Glob(filepath.Join(log, "0*.seg")) // The pattern is well formed.
	if len(paths) == 0 {
		return
	}
	path := paths[len(paths)-1]
	raw, err := os.ReadFile(path)
	must(r.t, err)
	records := r.recordsIn(path, raw)
	if len(records) == 0 {
		return
	}
	record := records[max(0, len(records)-1-fromEnd)]
	at := record.Offset + r.luck.Int64N(record.End-record.Offset)
	if r.luck.IntN(3) == 0 {
		r.note("zeroed a record's end on %s: %s from %d", m, path[len(m.DataDir()):], at)
		clear(raw[at:record.End])
	} else {
		r.note("flipped a bit on %s: %s at %d", m, path[len(m.DataDir()):], at)
		raw[at] ^= 1 << r.luck.IntN(8)
	}
	must(r.t, os.WriteFile(path, raw, 0o600))
}

func (r *run) recordsIn(path string, raw []byte) (records []segment.Record) {
	name := strings.TrimSuffix(path, ".seg")
	seed, err := strconv.ParseUint(name[strings.LastIndex(name, "-")+1:], 16, 64)
	must(r.t, err)
	for offset := int64(0); ; {
		record, err := segment.DecodeRecord(raw[offset:], seed, offset)
		if err != nil || record.Kind == segment.KindEnd {
			return records
		}
		records = append(records, record)
		offset = record.End
	}
}

// failNthCall fails one call of one node's, among all or among those of one log of the metadata and the votes.
// A change of leader follows half the time, so that the call may be one that cuts a log or stores a vote.
func (r *run) failNthCall() {
	m, under := r.aLeader(), pick(r.rng, "", "", "metadata", "cluster", "cluster", "replicas")
	failure := faulty.Failure{Under: filepath.Join(m.DataDir(), under), Call: 1 + r.rng.Int64N(12)}
	if under == "" {
		failure.Call = 1 + r.rng.Int64N(300)
	}
	if r.rng.IntN(2) == 0 {
		r.isolate(m)
		r.wait(r.tick)
		r.history.disturb()
		defer r.heal()
	}
	r.note("call %d under %q is to fail on %s", failure.Call, under, m)
	m.order(func(o *faulty.Orders) { o.Failure = failure })
	r.writesFailed = true
	r.wait(100 * time.Millisecond) // It reads its orders meanwhile.
}
