package links

import (
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/proxy"
)

// through returns the route with its remote end behind a proxy.
func (r route) through(t *testing.T) (*proxy.Proxy, keys) {
	far, key := r.destination, "dest-uri"
	if r.placement == pulled {
		far, key = r.source, "src-uri"
	}
	network := proxy.Start(t, far.address)
	return network, keys{key: far.uriAt(network.Address()) + "?heartbeat=1"}
}

func TestDeletedSourceQueue(t *testing.T) { eachWay(t, surviveDeletedSource) }

func surviveDeletedSource(t *testing.T, r route) {
	stock(r.source, r.destination)
	owner := r.shovel()
	owner.awaitRunning()
	_, err := r.source.QueueDelete("out", false, false, false)
	r.source.Must(err)
	owner.await("the deletion to show", func(now status) bool { return now.LastError != "" })
	client.Eventually(t, "the shovel to declare its queue again", func() bool { return r.source.Exists("out") })
	r.source.Fill("out", "after")
	r.destination.Holds("in", "after")
	owner.awaitRunning()
}

func TestSilentlyCutLink(t *testing.T) {
	eachWay(t, func(t *testing.T, r route) {
		stock(r.source, r.destination)
		network, uri := r.through(t)
		owner := r.shovel(uri)
		owner.awaitRunning()
		network.Stall()
		network.Silence()
		r.source.Fill("out", "meanwhile")
		owner.awaitTrouble("")
		network.Resume()
		r.destination.Holds("in", "meanwhile")
		owner.awaitRunning()
	})
}

func TestFarEndThatIsDownAtFirst(t *testing.T) {
	source, destination := pair(t)
	stock(source, destination, "waiting")
	destination.node.Kill()
	source.shovel(between(local, destination.uri()))
	source.awaitTrouble(destination.address)
	destination.restart()
	destination.Holds("in", "waiting")
	source.awaitRunning()
}
