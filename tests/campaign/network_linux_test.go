//go:build external

package campaign

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/warrenmq/warren/tests/internal/node"
)

// network joins the nodes of one run.
type network interface {
	// Cut drops what some nodes send to others, in place of any earlier cut.
	Cut(cuts func(from, to *node.Member) bool, how node.Fault)
}

// The main thread's namespace is the one that /proc/net shows, so it is kept from entering another.
func init() { runtime.LockOSThread() }

// namespace is a network namespace with no name, which lasts while its thread or a process is in it.
type namespace struct {
	thread  int
	calls   chan func()
	ended   <-chan struct{}
	address string
}

func newNamespace(ended <-chan struct{}) (*namespace, error) {
	ns, entered := &namespace{calls: make(chan func()), ended: ended}, make(chan error)
	go func() {
		runtime.LockOSThread()
		ns.thread = syscall.Gettid()
		home, err := os.Open("/proc/self/ns/net")
		if err == nil {
			defer func() { _ = home.Close() }()
			err = syscall.Unshare(syscall.CLONE_NEWNET)
		}
		if entered <- err; err == nil {
			ns.serve()
			if unix.Setns(int(home.Fd()), syscall.CLONE_NEWNET) != nil {
				return
			}
		}
		runtime.UnlockOSThread() // A thread that ended would take with it the nodes that it has ever started.
	}()
	return ns, <-entered
}

func (ns *namespace) serve() {
	for {
		select {
		case call := <-ns.calls:
			call()
		case <-ns.ended:
			return
		}
	}
}

// within makes a call whose sockets and processes are in the namespace.
func (ns *namespace) within(call func() error) error {
	outcome := make(chan error, 1)
	select {
	case ns.calls <- func() { outcome <- call() }:
		return <-outcome
	case <-ns.ended:
		return syscall.ENETDOWN
	}
}

// script feeds lines to ip or nft.
func (ns *namespace) script(program string, lines ...string) error {
	cmd := exec.Command(program, map[string]string{"ip": "-batch", "nft": "-f"}[program], "-")
	var output strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(strings.Join(lines, "\n")+"\n"), &output, &output
	err := ns.within(cmd.Start)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, &output)
	}
	return nil
}

// namespacesRefused says why this machine, or this user, cannot have them.
var namespacesRefused = sync.OnceValue(func() error {
	ended := make(chan struct{})
	defer close(ended)
	ns, err := newNamespace(ended)
	if err == nil {
		err = ns.script("ip", "link add lan type bridge", "link add one type veth peer name other")
	}
	if err == nil {
		err = ns.script("nft", "add table ip cuts")
	}
	return err
})

// lan has each node in a namespace of its own, and a bridge between them in another.
type lan struct {
	t     *testing.T
	hosts map[*node.Member]*namespace
}

func newLAN(t *testing.T, ended <-chan struct{}, members []*node.Member) *lan {
	l := &lan{t, map[*node.Member]*namespace{}}
	hub, err := newNamespace(ended)
	must(t, err)
	must(t, hub.script("ip", "link add lan up type bridge"))
	for i, m := range members {
		host, err := newNamespace(ended)
		must(t, err)
		host.address, l.hosts[m] = fmt.Sprintf("192.0.2.%d", i+1), host
		must(t, hub.script("ip", fmt.Sprintf("link add port%d master lan up type veth peer name wire netns %d", i, host.thread)))
		must(t, host.script("ip", "link set lo up", "address add "+host.address+"/24 dev wire", "link set wire up"))
		m.Listen = host.address + ":25672"
		m.Advertise, m.Options.Within = m.Listen, host.within
	}
	return l
}

func (l *lan) Cut(cuts func(from, to *node.Member) bool, how node.Fault) {
	verdict := map[node.Fault]string{node.BlackHole: "drop", node.Reset: "reject with tcp reset"}[how]
	for to, host := range l.hosts {
		rules := []string{"add table ip cuts", "flush table ip cuts", "add chain ip cuts input { type filter hook input priority 0; }"}
		for from, sender := range l.hosts {
			if from != to && cuts(from, to) {
				rules = append(rules, fmt.Sprintf("add rule ip cuts input ip saddr %s ip protocol tcp %s", sender.address, verdict))
			}
		}
		must(l.t, host.script("nft", rules...))
	}
}
