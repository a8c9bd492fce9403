//go:build external

package campaign

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/faulty"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// fault is inflicted on a run, perhaps on top of others, and lasts until the run heals them all.
type fault struct {
	name    string
	inflict func(*run)
	// damages says that it destroys stored bytes, so every replicated queue must keep three copies throughout the run.
	damages bool
}

var faults = []fault{
	{name: "halves", inflict: (*run).cutInHalves},
	{name: "one-node", inflict: func(r *run) { r.isolate(r.aLeader()) }},
	{name: "bridge", inflict: (*run).cutAllButABridge},
	{name: "ring", inflict: (*run).cutIntoARing},
	{name: "one-way", inflict: (*run).cutOneWay},
	{name: "kill-leader", inflict: func(r *run) { r.kill(r.aLeader()) }},
	{name: "kill-majority", inflict: func(r *run) { r.kill(r.some(len(r.machines)/2 + 1)...) }},
	{name: "kill-all", inflict: func(r *run) { r.kill(r.machines...) }},
	{name: "power-cut", inflict: (*run).cutPower},
	{name: "pause", inflict: (*run).pauseSome},
	{name: "full-disk", inflict: onDisks("fill", func(o *faulty.Orders) { o.Full = true })},
	{name: "failing-disk", inflict: onDisks("fail some calls", func(o *faulty.Orders) { o.Failing = true })},
	{name: "slow-disk", inflict: onDisks("slow down", func(o *faulty.Orders) { o.SyncTime = 400 * time.Millisecond })},
	{name: "hung-syncs", inflict: onDisks("hang in syncs", func(o *faulty.Orders) { o.SyncsHang = true })},
	{name: "hung-disk", inflict: onDisks("hang", func(o *faulty.Orders) { o.SyncsHang, o.WritesHang = true, true })},
	{name: "flipped-bits", inflict: (*run).flipBits, damages: true},
	{name: "wipe", inflict: (*run).wipeVictims, damages: true},
	{name: "wipe-beside-a-laggard", inflict: (*run).wipeBesideALaggard, damages: true},
	{name: "clock-jump", inflict: (*run).jumpClocks},
	{name: "leave-and-join", inflict: (*run).removeANode},
	{name: "change-members", inflict: (*run).changeMembers},
	{name: "move-leader", inflict: (*run).moveLeader},
	{name: "convert", inflict: (*run).convert},
	{name: "catch-up", inflict: (*run).fallBehind},
	{name: "rolling-restart", inflict: (*run).restartInTurn},
	{name: "target-down", inflict: (*run).keepATargetDown},
	{name: "restore", inflict: (*run).restoreNoticed, damages: true},
	{name: "restore-unnoticed", inflict: (*run).restoreUnnoticed, damages: true},
	{name: "damaged-tails", inflict: (*run).damageTails, damages: true},
	{name: "damaged-metadata", inflict: (*run).damageState, damages: true},
	{name: "nth-call", inflict: (*run).failNthCall},
}

// some returns machines in a random order.
func (r *run) some(count int) []*machine {
	order := slices.Clone(r.machines)
	r.rng.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	return order[:count]
}

// aLeader returns the machine that led a queue, or the metadata, when the round began.
func (r *run) aLeader() *machine {
	return r.leaderOf(pick(r.rng, slices.Concat(r.allLogs(), []string{metadata})...))
}

func (r *run) leaderOf(queue string) *machine {
	name := r.leaders[queue]

	return r.machines[max(0, slices.IndexFunc(r.machines, func(m *machine) bool { return m.Name == name }))]
}

// targets returns a leader, and sometimes any number of others.
func (r *run) targets() []*machine {
	leader, others := r.aLeader(), r.some(pick(r.rng, 0, 0, 1, 1+r.rng.IntN(len(r.machines))))
	return append(slices.DeleteFunc(others, func(m *machine) bool { return m == leader }), leader)
}

// cut separates machines by their places in an order.
func (r *run) cut(what string, order []*machine, apart func(from, to int) bool) {
	how := pick(r.rng, node.BlackHole, node.BlackHole, node.Reset)
	r.note("%s: %v, by %s", what, order, how)
	place := func(member *node.Member) int {
		return slices.IndexFunc(order, func(m *machine) bool { return m.Member == member })
	}
	r.network.Cut(func(from, to *node.Member) bool { return apart(place(from), place(to)) }, how)
}

func (r *run) isolate(m *machine) {
	r.cut("cut off", []*machine{m}, func(from, to int) bool { return from != to })
}

func (r *run) cutInHalves() {
	r.cut("cut off", r.some(len(r.machines)/2), func(from, to int) bool { return (from < 0) != (to < 0) })
}

func (r *run) cutAllButABridge() {
	middle := len(r.machines) / 2
	r.cut("only the middle one reaches both sides", r.some(len(r.machines)), func(from, to int) bool { return (from-middle)*(to-middle) < 0 })
}

// cutIntoARing leaves each node its two neighbours. Three nodes are all neighbours, so they lose a direction instead.
func (r *run) cutIntoARing() {
	size := len(r.machines)
	r.cut("a ring", r.some(size), func(from, to int) bool {
		ahead := (to - from + size) % size
		return ahead > 1 && (ahead < size-1 || size == 3)
	})
}

func (r *run) cutOneWay() {
	if leader := []*machine{r.aLeader()}; r.rng.IntN(2) == 0 {
		r.cut("mute", leader, func(from, _ int) bool { return from == 0 })
	} else {
		r.cut("deaf", leader, func(_, to int) bool { return to == 0 })
	}
}

func (r *run) heal() { r.network.Cut(func(_, _ *node.Member) bool { return false }, node.BlackHole) }

func (r *run) kill(machines ...*machine) {
	r.note("kill -9 %v", machines)
	var all []*node.Member
	for _, m := range machines {
		m.reap()
		all, m.paused = append(all, m.Member), false
	}
	node.KillAll(all...)
}

func (r *run) cutPower() {
	const notice = 300 * time.Millisecond
	at, syncTime := time.Now().Add(notice), pick(r.rng, time.Millisecond, 100*time.Millisecond)
	r.note("the power fails at %s", stamp(at))
	for _, m := range r.machines {
		m.order(func(o *faulty.Orders) { o.CutAt, o.SyncTime = at, max(o.SyncTime, syncTime) })
		m.pause(false)
	}
	for _, m := range r.machines {
		client.Eventually(r.t, m.Name+" to lose power", func() bool { m.reap(); return !m.Running() })
		m.order(func(o *faulty.Orders) { o.CutAt = time.Time{} })
	}
}

func (r *run) pauseSome() {
	for _, m := range r.targets() {
		r.note("pause %s", m)
		m.pause(true)
	}
}

func onDisks(what string, change func(*faulty.Orders)) func(*run) {
	return func(r *run) {
		for _, m := range r.targets() {
			r.note("the disk of %s is to %s", m, what)
			m.order(change)
			r.writesFailed = r.writesFailed || m.orders.Full || m.orders.Failing
		}
	}
}

func (r *run) jumpClocks() {
	for _, m := range r.targets() {
		offset := pick(r.rng, 5*time.Second, time.Hour, 400*24*time.Hour)
		offset = pick(r.rng, -offset, offset)

		r.note("the clock of %s jumps by %v", m, offset)
		m.order(func(o *faulty.Orders) { o.ClockOffset = offset })
	}
}

// flipBits damages the victims' files, while they run or while they are down.
func (r *run) flipBits() {
	if r.rng.IntN(2) == 0 {
		r.kill(r.victims...)
	}
	for _, m := range r.victims {
		var paths []string
		// Files come and go during the walk.
		_ = filepath.WalkDir(m.DataDir(), func(path string, _ fs.DirEntry, _ error) error {
			if kind := filepath.Ext(path); kind == ".seg" || kind == ".idx" {
				paths = append(paths, path)
			}
			return nil
		})
		for range min(len(paths), 12) {
			path := paths[r.luck.IntN(len(paths))]
			if at, err := r.flipABit(path); err == nil {
				r.note("flipped a bit on %s: %s at %d", m, path[len(m.DataDir()):], at)
			}
		}
	}
}

func (r *run) flipABit(path string) (at int64, err error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer func() { must(r.t, file.Close()) }()
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	at = r.luck.Int64N(max(1, info.Size()))
	var content [1]byte
	if _, err = file.ReadAt(content[:], at); err == nil {
		_, err = file.WriteAt([]byte{content[0] ^ 1<<r.luck.IntN(8)}, at)
	}
	return at, err
}

func (r *run) wipeVictims() {
	r.wipe(pick(r.rng, []string{"."}, []string{"."}, []string{"queues"}, []string{"replicas"}, []string{"queues", "replicas"}))
}

func (r *run) wipe(directories []string) {
	r.kill(r.victims...)
	for _, m := range r.victims {
		r.note("wipe %v on %s", directories, m)
		m.wipe(directories...)
	}
}

// wipeBesideALaggard leaves running only nodes that missed confirmed messages, and nodes that have forgotten them.
func (r *run) wipeBesideALaggard() {
	spared := slices.DeleteFunc(r.some(len(r.machines)), r.isVictim)
	r.isolate(spared[0])
	r.wait(2 * time.Second)
	r.history.disturb() // The kill is a fault of its own.
	r.kill(spared[1:]...)
	r.wipe([]string{"queues", "replicas"})
	r.note("boot %v, and heal the network", r.victims)
	for _, m := range r.victims {
		m.boot()
	}
	r.heal()
	r.wait(2 * time.Second)
}

// ask has some node carry out an operator's request, beside whatever else goes on. It may well be refused.
func (r *run) ask(method, path, body string) {
	m := pick(r.rng, r.machines...)
	r.note("ask %s to %s %s %s", m, method, path, body)
	r.requests.Go(func() {
		ctx, cancel := context.WithTimeout(r.t.Context(), 30*time.Second)
		defer cancel()
		_, err := m.call(ctx, method, path, body)
		r.note("%s answers %s: %v", m, path, err)
	})
}

func naming(m *machine) string { return fmt.Sprintf(`{"node": %q}`, m.Name) }

// removeANode has a victim leave. It then stops, and is started again on an empty directory.
func (r *run) removeANode() {
	r.ask(http.MethodDelete, client.Path("cluster", "nodes", r.victims[0].Name), "")
}

func (r *run) changeMembers() {
	path, m := client.Path("queues", "quorum", "/", pick(r.rng, quorumQueue, sparseQueue), "replicas"), pick(r.rng, r.machines...)
	if !r.damaging {
		r.ask(http.MethodDelete, path+"/delete", naming(m))
		r.wait(upTo(r.rng, time.Second))
	}
	r.ask(http.MethodPost, path+"/add", naming(pick(r.rng, m, m, pick(r.rng, r.machines...))))
}

func (r *run) moveLeader() {
	for _, name := range r.allLogs() {
		r.ask(http.MethodPost, replicasPath(name, "leader"), naming(pick(r.rng, r.machines...)))
	}
}

// convert gives one queue other nodes, or none but one, a few times in quick succession.
func (r *run) convert() {
	for range 1 + r.rng.IntN(3) {
		count := pick(r.rng, 0, 0, 1, 3, len(r.machines))
		if r.damaging {
			count = max(count, r.copies)
		}
		if count == 0 {
			r.ask(http.MethodDelete, policyPath(convertedQueue), "")
		} else {
			r.ask(http.MethodPut, policyPath(convertedQueue), mirroring(convertedQueue, r.some(count)))
		}
		r.wait(upTo(r.rng, 500*time.Millisecond))
	}
}

func policyPath(queue string) string { return client.Path("policies", "/", queue) }

func mirroring(queue string, on []*machine) string {
	var names []string
	for _, m := range on {
		names = append(names, m.Name)
	}
	list, _ := json.Marshal(names) // Strings always encode.
	return fmt.Sprintf(`{"pattern": "^%s$", "definition": {"ha-mode": "nodes", "ha-params": %s, "ha-sync-mode": "automatic", "ha-sync-batch-size": 16}}`, queue, list)
}

// fallBehind keeps a node down until it needs a checkpoint, and returns as it starts to catch up.
func (r *run) fallBehind() {
	m := pick(r.rng, r.machines...)
	r.kill(m)
	r.wait(4 * time.Second)
	r.note("boot %s", m)
	m.boot()
}

// keepATargetDown kills the node that has farQueue. Once the others have taken over, that it is
// down explains no duplicate, and it stays down until the next messages are out of the healing's reach.
func (r *run) keepATargetDown() {
	own := r.history.disturbances[len(r.history.disturbances)-1]
	r.kill(r.machines[0])
	r.wait(r.tick)
	r.history.calm(own)
	r.wait(syncLag + 2*time.Second)
}

// restartInTurn stops each node that can stop cleanly, and kills the others.
func (r *run) restartInTurn() {
	for i, m := range r.some(len(r.machines)) {
		if i > 0 {
			r.history.disturb() // Each restart is a fault of its own.
		}
		m.reap()
		if _, err := fetch[struct{}](r.t.Context(), m, "/api/cluster"); err == nil && m.hasSoundDisk() {
			r.note("stop %s", m)
			m.Stop()
		} else {
			r.kill(m)
		}
		m.boot()
		r.wait(300*time.Millisecond + upTo(r.rng, time.Second))
	}
}
