package replication_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/bodytransfer"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/queue"
	"github.com/warrenmq/warren/internal/queue/fsm"
	"github.com/warrenmq/warren/internal/stats"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/replication"
	"github.com/warrenmq/warren/segment"
)

var (
	patience = flag.Duration("patience", 20*time.Second, "how long a test waits for a condition")
	stacks   = flag.Bool("stacks", false, "print every goroutine when a wait fails")
	logID    = segment.LogID{1}
	everyone = []string{"a", "b", "c"}
)

// TestMain runs more tests at once than there are cores, as they mostly wait for the replicas' timers.
func TestMain(m *testing.M) {
	if !slices.ContainsFunc(os.Args, func(arg string) bool { return strings.HasPrefix(arg, "-test.fuzz") }) {
		_ = flag.Set("test.parallel", "8")
	}
	os.Exit(m.Run())
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %.300v, want %.300v", what, got, want)
	}
}

// setup is what stays the same throughout a test.
type setup struct {
	seed         uint64
	segmentBytes int64
	config       fsm.Config
	// stallTime and sleepAfter are an hour unless set.
	stallTime, sleepAfter time.Duration
}

// placement is the cluster's record of the log.
type placement struct {
	holders, wanted []string
	version         uint64
}

// cluster is three nodes that keep one queue, the network between them, and their metadata.
type cluster struct {
	setup
	t       testing.TB
	journal journal
	// resent counts the calls of confirmAnywhere.
	resent int
	// leaving counts the work of shutting nodes down.
	leaving sync.WaitGroup

	mu sync.Mutex
	network
	nodes  map[string]*node
	record placement
	// views has the record as each node last heard it, and tombstones the nodes that have a copy to delete.
	views      map[string]placement
	tombstones map[string]bool
}

// node is one run of a process, from its boot to its crash.
type node struct {
	*cluster
	name  string
	disk  *simfs.FS
	store *segment.Store
	owner *msglog.Store
	host  *replication.Manager
	mux   mesh.Mux
	slot  atomic.Pointer[queue.Slot]
	// Nothing that a dead node does counts. Remains is its disk as the crash left it.
	dead    atomic.Bool
	remains *simfs.FS
	// situating orders the changes to its copy.
	situating sync.Mutex
}

// journal is the nodes' log lines and the test's own, for a failure to show.
type journal struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(line)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

func (c *cluster) note(format string, args ...any) {
	_, _ = fmt.Fprintf(&c.journal, "%s %s\n", time.Now().Format("05.000"), fmt.Sprintf(format, args...))
}

// newCluster has no node running yet. Node a holds the queue, which is wanted on all three.
func newCluster(t testing.TB, s setup) *cluster {
	c := &cluster{
		setup: s, t: t, nodes: map[string]*node{}, views: map[string]placement{}, tombstones: map[string]bool{},
		record: placement{holders: []string{"a"}, wanted: everyone}, network: network{links: map[pair]*link{}, severed: map[pair]bool{}},
	}
	t.Cleanup(c.close)
	return c
}

// start returns a cluster whose three replicas vote and are equal, and in which a leads.
func start(t testing.TB, s setup) *cluster {
	t.Helper()
	c := newCluster(t, s)
	for i, name := range everyone {
		c.boot(name, simfs.New(s.seed*3+uint64(i)))
	}
	c.converge()
	equal(t, "the first leader", c.leader().name, "a")
	return c
}

func (c *cluster) close() {
	for _, name := range everyone {
		if n := c.node(name); n != nil {
			n.crash((*simfs.FS).Kill)
		}
	}
	var left atomic.Bool
	go func() {
		c.leaving.Wait()
		left.Store(true)
	}()
	if !holdsInTime(left.Load) {
		c.t.Error("the nodes do not shut down")
	}
	if c.t.Failed() {
		c.t.Log("\n" + c.journal.String())
	}
}

func holdsInTime(holds func() bool) bool {
	for deadline := time.Now().Add(*patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			if *stacks {
				_ = pprof.Lookup("goroutine").WriteTo(os.Stderr, 1)
			}
			return false
		}
	}
	return true
}

func (c *cluster) eventually(what string, holds func() bool) {
	c.t.Helper()
	if !holdsInTime(holds) {
		for _, n := range c.running() {
			c.note("%s holds %v: %+v", n.name, n.view(), n.status())
		}
		c.t.Fatalf("gave up waiting for %s", what)
	}
}

func (c *cluster) node(name string) *node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nodes[name]
}

func (c *cluster) running() (nodes []*node) {
	for _, name := range everyone {
		if n := c.node(name); n != nil && !n.dead.Load() {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func (c *cluster) boot(name string, disk *simfs.FS) *node {
	c.t.Helper()
	c.note("%s boots", name)
	n := &node{cluster: c, name: name, disk: disk}
	logger := slog.New(slog.NewTextHandler(nodeJournal{n}, &slog.HandlerOptions{Level: slog.LevelDebug, ReplaceAttr: withoutTime}))
	var err error
	n.store, err = segment.OpenStore(disk, "/data", segment.Options{SegmentBytes: cmp.Or(c.segmentBytes, 1<<20), ReserveBytes: 4 << 10, Logger: logger})
	check(c.t, err)
	n.owner = msglog.NewStore(n.store, msglog.Options{UpkeepEvery: 20 * time.Millisecond, CompactAfter: 60 * time.Millisecond, Logger: logger})
	n.host, err = replication.NewManager(replication.Options{
		Store: n.store, Network: n, Mux: &n.mux, Bodies: bodytransfer.New(n.store, &n.mux), Logger: logger, StallTime: cmp.Or(c.stallTime, time.Hour), SleepAfter: cmp.Or(c.sleepAfter, time.Hour),
		LocalEpoch: func(segment.LogID) uint64 { return 0 }, OnLeaderChange: func(segment.LogID) {},
	})
	check(c.t, err)
	c.rewire(func() { c.nodes[name] = n })
	n.situate()
	return n
}

type nodeJournal struct{ *node }

func (j nodeJournal) Write(line []byte) (int, error) {
	if !j.dead.Load() {
		j.note("%s: %s", j.name, bytes.TrimSpace(line))
	}
	return len(line), nil
}

func withoutTime(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return a
}

// crash ends the node with a kill or a power cut. It does not block, so a disk's hook may call it.
func (n *node) crash(how func(*simfs.FS) *simfs.FS) {
	n.rewire(func() {
		if !n.dead.Swap(true) {
			n.note("%s crashes", n.name)
			n.remains = how(n.disk)
			n.leaving.Go(n.shutDown)
		}
	})
}

func (n *node) powerCut() { n.crash((*simfs.FS).PowerCut) }

// shutDown only frees what a dead node holds, so its errors mean nothing.
func (n *node) shutDown() {
	n.situating.Lock()
	defer n.situating.Unlock()
	_ = n.host.Close()
	if slot := n.slot.Load(); slot != nil {
		_ = slot.Close()
	}
	_ = n.store.Close()
}

func (n *node) reboot() *node {
	n.t.Helper()
	n.mu.Lock()
	remains := n.remains
	n.mu.Unlock()
	return n.boot(n.name, remains)
}

// view returns the record as the node knows it. One that is cut off from the majority learns nothing new.
func (n *node) view() placement {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.views[n.name]
}

// situate takes up or deletes the node's copy, as the record says.
func (n *node) situate() {
	n.situating.Lock()
	defer n.situating.Unlock()
	n.mu.Lock()
	if n.hasMajority() {
		n.views[n.name] = n.record
	}
	view, bury := n.views[n.name], n.hasMajority() && n.tombstones[n.name]
	n.mu.Unlock()
	switch {
	case n.dead.Load():
	case bury:
		n.bury()
	case slices.Contains(view.holders, n.name):
		if n.slot.Load() == nil {
			stored, _ := n.store.Logs(segment.Durable)
			spec := msglog.Spec{ID: logID, Stored: len(stored) > 0, Clustered: true, Follows: len(view.holders) > 1, Declaration: n}
			n.slot.Store(queue.NewSlot(n.owner, spec, n.config, n))
		}
		n.host.Start(logID, n.slot.Load(), n)
	}
}

func (n *node) bury() {
	n.host.Stop(logID)
	var err error
	if slot := n.slot.Swap(nil); slot != nil {
		slot.End(queue.ErrMoved)
		err = slot.Destroy()
	} else {
		err = n.store.DeleteLog(segment.Durable, logID)
	}
	n.host.Forget(logID)
	n.note("%s has deleted its copy: %v", n.name, err)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.tombstones[n.name] = err != nil || n.dead.Load()
}

// want changes the policy.
func (c *cluster) want(nodes ...string) {
	c.note("wanted on %v", nodes)
	c.rewire(func() { c.record.wanted = nodes })
}

func (*node) Route([]queue.Letter)     {}
func (*node) RoutesVersion() uint64    { return 1 }
func (*node) Count(stats.Exit, uint64) {}
func (*node) Label() string            { return "test" }
func (*node) Descriptor() []byte       { return nil }
func (*node) OnLeaderReady()           {}

func (n *node) Plan([]string) replication.Plan {
	n.mu.Lock()
	defer n.mu.Unlock()
	view := n.views[n.name]
	return replication.Plan{
		Holders: view.holders, Version: view.version, Wanted: view.wanted, Size: len(view.wanted),
		NeedsMajority: len(view.wanted) > 1, BatchSize: 16, Current: n.hasMajority(),
	}
}

func (n *node) SetHolders(version uint64, holders []string) (err error) {
	n.rewire(func() {
		switch {
		case !n.hasMajority():
			err = errors.New("the metadata has no majority")
		case version != n.record.version || slices.ContainsFunc(holders, func(name string) bool { return n.tombstones[name] }):
			err = replication.ErrMoved
		default:
			for _, name := range n.record.holders {
				n.tombstones[name] = !slices.Contains(holders, name)
			}
			n.note("%s records the holders %v", n.name, holders)
			n.record.holders, n.record.version = holders, version+1
			n.views[n.name] = n.record
		}
	})
	return err
}

func (n *node) status() replication.Status {
	return n.host.Probe(context.Background(), logID, []string{n.name})[n.name]
}

// serving returns the node's queue if clients may be sent to it.
func (n *node) serving() *queue.Queue {
	if slot := n.slot.Load(); slot != nil && slot.LeaderEpoch() != 0 {
		if q := slot.Current(); q.LeaderEpoch() != 0 && n.status().LeaderEpoch == q.LeaderEpoch() {
			return q
		}
	}
	return nil
}

// leader waits until a node serves, other than the given ones.
func (c *cluster) leader(except ...*node) (leader *node) {
	c.t.Helper()
	c.eventually("a leader", func() bool {
		return slices.ContainsFunc(c.running(), func(n *node) bool {
			leader = n
			return !slices.Contains(except, n) && n.serving() != nil
		})
	})
	return leader
}

func (c *cluster) handOverTo(successor *node) {
	c.t.Helper()
	c.eventually("the hand-over", func() bool {
		// The leader may not know yet that the successor has caught up.
		_ = successor.host.Command(c.t.Context(), logID, c.leader().name, replication.HandOver, successor.name)
		return successor.serving() != nil
	})
}

// converged reports whether just the wanted nodes hold the log, all of it, and vote.
func (c *cluster) converged() bool {
	c.mu.Lock()
	record := c.record
	c.mu.Unlock()
	var statuses []replication.Status
	var serving int
	for _, name := range record.wanted {
		s := c.node(name).status()
		if statuses = append(statuses, s); s.LeaderEpoch != 0 {
			serving++
		}
	}
	if serving != 1 || len(record.holders) != len(record.wanted) {
		return false
	} else if len(statuses) == 1 {
		return !statuses[0].Intact
	}
	return !slices.ContainsFunc(statuses, func(s replication.Status) bool {
		return !s.Member.Voter || s.Missing > 0 || s.Membership.Voters() != len(statuses) || replication.CompareLogs(s, statuses[0]) != 0 || s.Committed < s.Last
	})
}

// converge waits for the replicas to agree, and returns the messages that each then has.
func (c *cluster) converge() (messages []message) {
	c.t.Helper()
	c.eventually("the replicas to converge", c.converged)
	for i, name := range c.node("a").view().wanted {
		var own []message
		c.eventually(name+"'s messages", func() bool {
			var err error
			own, err = c.node(name).contents()
			return err == nil
		})
		if i > 0 && !slices.Equal(own, messages) {
			c.t.Fatalf("the replicas differ: %s has\n%v\nand the one before it\n%v", name, own, messages)
		}
		messages = own
	}
	return messages
}

// expect checks the words of all the messages, on every replica.
func (c *cluster) expect(want string) {
	c.t.Helper()
	var words []string
	for _, m := range c.converge() {
		words = append(words, m.word)
	}
	equal(c.t, "the messages", strings.Join(words, " "), want)
}

// holdSyncs blocks the syncs of the node's queue until release is called. Waiting says that one is blocked.
func (n *node) holdSyncs() (waiting func() bool, release func()) {
	var blocked atomic.Bool
	held, release := context.WithCancel(n.t.Context())
	n.disk.SetHook(func(op simfs.Op) error {
		if op.Kind == simfs.OpSync && strings.HasPrefix(op.Path, "/data/queues/") {
			blocked.Store(true)
			<-held.Done()
		}
		return nil
	})
	return blocked.Load, release
}
