package remote

import (
	"errors"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/bodytransfer"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/mesh"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/segment"
)

// Broker is this node's queues, as other nodes' clients use them.
type Broker interface {
	// LocalQueue returns this node's copy of a queue with its leader epoch, or nil.
	LocalQueue(log segment.LogID) (broker.QueueHandle, uint64)
	Reply(vhost, name string, m *message.Message) bool
	Listening(vhost, name string) bool
}

// Metadata tells a queue that is gone from one that is elsewhere, or that this node has yet to hear of.
type Metadata interface {
	// HasDurableLog reports whether this node knows of a durable queue with that log.
	HasDurableLog(log segment.LogID) bool
	// Barrier returns once this node has every change that was answered before.
	Barrier() error
}

// Links has a client and a server for each of a node's links.
type Links struct {
	metadata    Metadata
	bodies      *bodytransfer.Service
	callTimeout time.Duration
	// serving closes once broker is set.
	serving chan struct{}
	broker  Broker

	mu      sync.RWMutex
	clients map[string]*Client
}

// NewLinks returns a table with no links. A link on which a call has no answer within
// callTimeout is closed: a node whose disk hangs goes on sending heartbeats, and never answers.
func NewLinks(metadata Metadata, bodies *bodytransfer.Service, callTimeout time.Duration) *Links {
	return &Links{metadata: metadata, bodies: bodies, callTimeout: callTimeout, serving: make(chan struct{}), clients: map[string]*Client{}}
}

// Serve lets the other nodes use a broker's queues. Their calls wait until then.
func (ls *Links) Serve(b Broker) {
	ls.broker = b
	close(ls.serving)
}

// Attach implements mesh.Service.
func (ls *Links) Attach(link *mesh.Link) (run func()) {
	outgoing, incoming := link.QueueStreams()
	client := newClient(outgoing, link, ls.bodies, ls.callTimeout)
	ls.mu.Lock()
	ls.clients[link.ID] = client
	ls.mu.Unlock()
	return func() {
		var serving sync.WaitGroup
		serving.Go(func() {
			select {
			case <-ls.serving:
				link.Close(newServer(incoming, ls.broker, ls.metadata, newLender(ls.bodies, link)).run())
			case <-link.Done():
			}
		})
		link.Close(client.run())
		ls.detach(link.ID, client)
		serving.Wait()
	}
}

func (ls *Links) detach(node string, client *Client) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.clients[node] == client {
		delete(ls.clients, node)
	}
}

// Client returns that of the present link to a node, or nil if the node is down.
func (ls *Links) Client(node string) *Client {
	ls.mu.RLock()
	defer ls.mu.RUnlock()
	return ls.clients[node]
}

// Queue returns a queue that stays on one node, over whichever link to that there is.
func (ls *Links) Queue(node string, log segment.LogID) *Queue {
	return &Queue{target: target{Log: log}, client: func() *Client { return ls.Client(node) }}
}

var errNoAnswer = errors.New("a call on a queue got no answer")
