package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/vfs/simfs"
)

// fixedAnswer resolves every name to the same addresses.
type fixedAnswer []string

func (a fixedAnswer) LookupNetIP(context.Context, string, string) (ips []netip.Addr, _ error) {
	for _, ip := range a {
		ips = append(ips, netip.MustParseAddr(ip))
	}
	return ips, nil
}

var threeHosts = fixedAnswer{"127.0.0.2", "127.0.0.3", "127.0.0.4"}

// bootTogether starts a node on each of threeHosts, on one port, which all join one name.
func bootTogether(t *testing.T, adjust func(host int, options *Options)) (nodes []*testNode) {
	cookie, err := mesh.ParseCookie("the-cookie-of-these-three-nodes")
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), testPatience)
	defer cancel()
	port := "0"
	for i, host := range threeHosts {
		listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
		if err != nil {
			t.Skip("this system has no more loopback addresses:", err)
		}
		_, port, _ = net.SplitHostPort(listener.Addr().String())
		n := &testNode{t: t, disk: simfs.New(uint64(i)), log: new(testLog)}
		options := Options{
			Name: fmt.Sprint("warren@host", i), Listener: listener, Address: listener.Addr().String(), Join: []string{"all.example:" + port},
			Resolver: threeHosts, Cookie: cookie, TickTime: time.Second, Logger: slog.New(slog.NewTextHandler(n.log, nil)),
		}
		adjust(i, &options)
		n.Node = New(ctx, options)
		nodes = append(nodes, n)
	}
	var booting sync.WaitGroup
	for _, n := range nodes {
		booting.Go(func() {
			served, err := broker.Open(broker.Options{FS: n.disk, Dir: dataDir, Cluster: n.Node, FirstBoot: []meta.Entity{&meta.VHost{Name: "/"}}})
			if err != nil {
				t.Error(err)
				return
			}
			n.close = sync.OnceFunc(func() { must(t, served.Close()) })
			t.Cleanup(n.close)
		})
	}
	booting.Wait()
	return nodes
}

func TestOneNameWithThreeAddressesFoundsOneCluster(t *testing.T) {
	for name, adjust := range map[string]func(int, *Options){
		"each gets its own address first": func(host int, o *Options) {
			o.Resolver = append(append(fixedAnswer{}, threeHosts[host:]...), threeHosts[:host]...)
		},
		"the name also has IPv6, on which none listens": func(_ int, o *Options) { o.Resolver = append(fixedAnswer{"::1"}, threeHosts...) },
		"one sees only itself, and a size is hinted": func(host int, o *Options) {
			if o.FoundingSize = 2; host == 0 {
				o.Resolver = &growingAnswer{}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			founders := 0
			for _, n := range bootTogether(t, adjust) {
				founders += n.log.count("founding a cluster")
			}
			if founders != 1 {
				t.Errorf("%d nodes founded a cluster", founders)
			}
		})
	}
}

// growingAnswer has only the first host for its first few answers.
type growingAnswer struct {
	mu    sync.Mutex
	asked int
}

func (a *growingAnswer) LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.asked++; a.asked < 5 {
		return threeHosts[:1].LookupNetIP(ctx, network, host)
	}
	return threeHosts.LookupNetIP(ctx, network, host)
}

func TestANodeFoundsOnlyOnceTheOthersChooseIt(t *testing.T) {
	n := New(t.Context(), Options{})
	n.greeter.update(func(g *greeting) { g.ID = "b" })
	f := formation{options: &n.options, greeter: n.greeter}
	for choice, want := range map[string]string{"": "has yet to see", "a": "has yet to see", "b": ""} {
		seen := []probed{{greeting: greeting{ID: "b"}}, {greeting: greeting{ID: "c", Founder: choice}}}
		if obstacle, err := f.electFounder(seen); err != nil || !strings.Contains(obstacle, want) || (obstacle == "") != (want == "") {
			t.Errorf("the other chooses %q: got %q, %v", choice, obstacle, err)
		}
	}
}

func TestPauseIfAllDown(t *testing.T) {
	lists := [][]string{{"rabbit@host0"}, {"rabbit@host0", "warren@host2"}, {"rabbit@unknown"}}
	nodes := bootTogether(t, func(host int, o *Options) { o.PauseIfAllDown = lists[(host+2)%3] })
	first, second, third := nodes[0], nodes[1], nodes[2]
	eventually(t, "all to serve", func() bool {
		return first.Status().Survives == 1 && !first.Paused() && !second.Paused() && !third.Paused()
	})
	first.close()
	eventually(t, "a pause, though in the majority", second.Paused)
	second.close()
	eventually(t, "a minority", third.parts.quorum.inMinority)
	if third.Paused() {
		t.Error("a listed node has paused")
	}
	eventually(t, "a list that names no member to pause in a minority", first.Paused)
}
