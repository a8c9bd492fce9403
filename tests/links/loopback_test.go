package links

import (
	"net"
	"strings"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
	"github.com/warrenmq/warren/tests/internal/proxy"
)

// shop returns the vhost of that name, as its administrator and as a policymaker who has no other.
func (s *site) shop() (shop, maker *site) {
	shop = s.tenant(s.t, "shop")
	stock(s, shop, "guarded")
	return shop, shop.addUser("maker", "policymaker")
}

// refusesLogin checks that a shovel from a URI does not get in, and removes it.
func (s *site) refusesLogin(maker *site, uri string) {
	s.t.Helper()
	maker.shovel(between(uri, s.localURI()))
	s.awaitTrouble("ACCESS_REFUSED")
	s.api.Delete(s.shovelPath())
	client.Eventually(s.t, "its status to go", func() bool { return len(s.statuses()) == 0 })
}

func TestAPolicymakersLinkIsNoLoopbackClient(t *testing.T) {
	t.Parallel()
	root := start(t)
	shop, maker := root.shop()
	_, port, _ := net.SplitHostPort(root.address)
	for _, address := range []string{
		root.address, "localhost:" + port, ":" + port, "[::ffff:127.0.0.1]:" + port, proxy.Start(t, root.address).Address(),
	} {
		shop.refusesLogin(maker, "amqp://"+address+"/%2F")
	}
	shop.refusesLogin(maker, "amqp://"+root.address+"?auth_mechanism=amqplain")
	shop.Holds("in")

	root.addUser("reader", "")
	maker.shovel(between(root.uriAs("reader", "reader-password"), shop.localURI()))
	shop.Holds("in", "guarded")
}

func TestAPolicymakersLinkIsNoLoopbackClientOverIPv6(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skip("this machine has no IPv6 loopback")
	}
	_ = listener.Close()
	n := node.Start(t, node.Options{Flags: []string{"--amqp-listen", "[::1]:0"}})
	root := visit(t, n, n.Address("amqp"))
	shop, maker := root.shop()
	shop.refusesLogin(maker, root.uri())
}

func TestAPolicymakersLinkIsNoLoopbackClientOfAnyNode(t *testing.T) {
	t.Parallel()
	members := node.NewMembers(t, "a", "b", "c")
	node.Form(members...)
	shop, maker := visitMember(t, members[0]).shop()
	for _, m := range members {
		shop.refusesLogin(maker, "amqp://"+m.Address("amqp")+"/%2F")
	}
}

func TestALinkStopsBeingALoopbackClientWithItsUsersTag(t *testing.T) {
	t.Parallel()
	root := start(t)
	shop, _ := root.shop()
	shop.addUser("boss", "administrator").shovel(between(root.uri(), shop.localURI()))
	shop.Holds("in", "guarded")
	shop.addUser("boss", "policymaker")
	shop.awaitTrouble("ACCESS_REFUSED")
}

func TestAPolicymakerCannotFederateWhatTheyCannotRead(t *testing.T) {
	t.Parallel()
	type roles struct{ upstream, set, policy bool }
	for name, byMaker := range map[string]roles{"upstream": {upstream: true}, "set": {set: true}, "policy": {policy: true}} {
		for _, over := range []string{"a socket", "no socket"} {
			t.Run(name+" over "+over, func(t *testing.T) {
				t.Parallel()
				root := start(t)
				shop, maker := root.shop()
				as := map[bool]*site{false: shop, true: maker}
				uri := map[string]string{"a socket": root.uri(), "no socket": root.localURI()}[over]
				shop.Declare("out", nil)
				deliveries := shop.Subscribe("out", "", nil)
				federate := func(by roles) {
					as[by.upstream].api.Put(client.Path("parameters", "federation-upstream", "shop", "root"), keys{"value": keys{"uri": uri}})
					as[by.set].api.Put(client.Path("parameters", "federation-upstream-set", "shop", "set"), keys{"value": []keys{{"upstream": "root", "max-hops": 2}}})
					as[by.policy].api.Put(client.Path("policies", "shop", "take"), keys{"pattern": "^out$", "definition": keys{"federation-upstream-set": "set"}})
				}
				federate(byMaker)
				client.Await(t, "a refusal", func() ([]client.Object, bool) {
					links := shop.api.List("/api/federation-links")
					if len(links) == 0 {
						return nil, false
					}
					reason, _ := links[0]["error"].(string)
					return links, strings.Contains(reason, "refused")
				})
				client.Equal(t, "messages left", root.Inspect("out").Messages, 1)
				federate(roles{})
				shop.Expect(deliveries, "guarded")
			})
		}
	}
}
