package streamproto

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/streamproto/wire"
)

const (
	// partitionOrder is the argument of a super stream's binding that gives its stream's place.
	partitionOrder = "x-stream-partition-order"
	// maxStreams bounds those that one request names.
	maxStreams = 4096
)

// The arguments that a client may give a new stream, which are a queue's without "x-". RabbitMQ passes over any other.
var (
	textArguments   = []string{"max-age", "queue-leader-locator"}
	numberArguments = []string{"max-length-bytes", "stream-max-segment-size-bytes", "initial-cluster-size", "stream-filter-size-bytes"}
)

func argumentsOf(pairs []string) (message.Table, error) {
	arguments := message.Texts("x-queue-type", policy.Stream)
	for pair := range slices.Chunk(pairs, 2) {
		switch name, value := pair[0], pair[1]; {
		case slices.Contains(textArguments, name):
			arguments = arguments.With("x-"+name, message.String(value))
		case slices.Contains(numberArguments, name):
			n, err := strconv.ParseInt(value, 10, 64)
			if err != nil {
				return nil, wire.Errorf(wire.PreconditionFailed, "the argument %s is %.40q, and not a whole number", name, value)
			}
			arguments = arguments.With("x-"+name, message.Int64(n))
		}
	}
	return arguments, nil
}

func checkNewName(name string) error {
	if name == "" || strings.HasPrefix(name, "amq.") || strings.ContainsAny(name, "\r\n") {
		return wire.Errorf(wire.PreconditionFailed, "a stream cannot be named %.40q", name)
	}
	return checkNames(name)
}

func errExists(name string) error { return wire.Errorf(wire.StreamExists, "%q exists already", name) }

func createStream(c *connection, r *request) (wire.Fields, error) {
	name := r.Text()
	arguments, err := argumentsOf(r.Pairs())
	if err = cmp.Or(r.Err(), err); err != nil {
		return nil, err
	}
	return nil, c.create(name, arguments)
}

func (c *connection) create(name string, arguments message.Table) error {
	if err := checkNewName(name); err != nil {
		return err
	}
	info, err := c.client.Session.DeclareQueue(broker.QueueDeclaration{Name: name, Durable: true, Arguments: arguments})
	if err == nil && !info.Created {
		return errExists(name)
	}
	return err
}

func deleteStream(c *connection, r *request) (wire.Fields, error) { return nil, c.remove(r.Text()) }

func (c *connection) remove(name string) error {
	if _, err := c.topology.Stream(name, auth.Configure); err != nil {
		return err
	}
	_, err := c.client.Session.DeleteQueue(broker.QueueDeletion{Name: name})
	return err
}

// describeStream gives the offsets of messages where RabbitMQ gives those of chunks, and -1 for none.
func describeStream(c *connection, r *request) (wire.Fields, error) {
	s, err := c.topology.Stream(r.Text(), auth.Read)
	if err != nil {
		return wire.Fields{}.U32(0), err
	}
	first, next, err := s.Offsets()
	if first == next {
		first, next = math.MaxUint64, 0
	}
	fields := wire.Fields{}.U32(4).Text("first_chunk_id").U64(first)
	for _, name := range []string{"committed_chunk_id", "last_chunk_id", "committed_offset"} {
		fields = fields.Text(name).U64(next - 1)
	}
	return fields, leaderError(err)
}

// describeStreams answers a request for metadata, whose response has no code of its own.
func describeStreams(c *connection, r *request) error {
	correlation, names := r.U32(), r.Texts()
	if r.Err() != nil || len(names) > maxStreams {
		return cmp.Or(r.Err(), error(wire.Errorf(wire.FrameTooLarge, "a request names at most %d streams", maxStreams)))
	}
	book := addressBook{known: c.options.Endpoints()}
	book.known[c.options.NodeName] = c.options.Own
	streams := wire.Fields{}.U32(uint32(len(names)))
	for _, name := range names {
		streams = c.appendWhereabouts(streams.Text(name), name, &book)
	}
	fields := wire.Fields{}.U32(correlation).U32(uint32(len(book.listed)))
	for reference, endpoint := range book.listed {
		fields = fields.U16(uint16(reference)).Text(endpoint.Host).U32(uint32(endpoint.Port))
	}
	c.send(wire.Metadata|wire.Response, append(fields, streams...))
	return nil
}

// addressBook numbers the nodes that a response mentions.
type addressBook struct {
	known  map[string]Endpoint
	listed []Endpoint
}

func (b *addressBook) has(node string) bool { return b.known[node].Port != 0 }

func (b *addressBook) reference(node string) uint16 {
	if !slices.Contains(b.listed, b.known[node]) {
		b.listed = append(b.listed, b.known[node])
	}
	return uint16(slices.Index(b.listed, b.known[node]))
}

// appendWhereabouts names this node for a leader that takes no such clients, as it can pass their messages on.
func (c *connection) appendWhereabouts(fields wire.Fields, name string, book *addressBook) wire.Fields {
	const noLeader = math.MaxUint16
	if declared, _ := c.topology.Queue(name); declared == nil || declared.Type != policy.Stream {
		return fields.U16(wire.NoStream).U16(noLeader).U32(0)
	}
	leader, holders, err := c.topology.Whereabouts(name)
	if err != nil {
		return fields.U16(wire.NotAvailable).U16(noLeader).U32(0)
	}
	if !book.has(leader) {
		leader = c.options.NodeName
	}
	replicas := slices.DeleteFunc(holders, func(node string) bool { return node == leader || !book.has(node) })
	fields = fields.U16(wire.OK).U16(book.reference(leader)).U32(uint32(len(replicas)))
	for _, node := range replicas {
		fields = fields.U16(book.reference(node))
	}
	return fields
}

func findRoute(c *connection, r *request) (wire.Fields, error) {
	key, super := r.Text(), r.Text()
	streams, err := c.topology.Route(super, key)
	return wire.Fields{}.Texts(streams...), err
}

func listPartitions(c *connection, r *request) (wire.Fields, error) {
	streams, err := c.partitionsOf(r.Text())
	return wire.Fields{}.Texts(streams...), err
}

// partitionsOf returns the streams that are bound to a super stream's exchange, in order.
func (c *connection) partitionsOf(super string) (streams []string, err error) {
	bindings, err := c.topology.Bindings(super)
	orderOf := func(b *meta.Binding) int64 {
		value, _ := b.Arguments.Get(partitionOrder)
		order, _ := strconv.ParseInt(value.String(), 10, 64) // It may be a number or its digits, and otherwise the name decides.
		return order
	}
	slices.SortFunc(bindings, func(a, b *meta.Binding) int {
		return cmp.Or(cmp.Compare(orderOf(a), orderOf(b)), cmp.Compare(a.Destination, b.Destination))
	})
	for _, b := range bindings {
		if declared, _ := c.topology.Queue(b.Destination); !b.ToExchange && declared != nil && declared.Type == policy.Stream {
			streams = append(streams, b.Destination)
		}
	}
	return slices.Compact(streams), err
}

// checkSuperStream refuses a session that could do only some of the steps.
func (c *connection) checkSuperStream(name string, partitions []string) error {
	check := c.topology.Check
	err := cmp.Or(check(auth.Configure, meta.KindExchange, name), check(auth.Read, meta.KindExchange, name))
	for _, partition := range partitions {
		err = cmp.Or(err, check(auth.Configure, meta.KindQueue, partition), check(auth.Write, meta.KindQueue, partition))
	}
	return err
}

func createSuperStream(c *connection, r *request) (wire.Fields, error) {
	name, partitions, keys := r.Text(), r.Texts(), r.Texts()
	arguments, err := argumentsOf(append([]string{"queue-leader-locator", "balanced"}, r.Pairs()...))
	if len(partitions) != len(keys) || len(partitions) > maxStreams || len(slices.Compact(slices.Sorted(slices.Values(partitions)))) != len(keys) {
		err = wire.Errorf(wire.PreconditionFailed, "a super stream has at most %d partitions, each with a name of its own and one key", maxStreams)
	}
	if err = cmp.Or(r.Err(), err, checkNewName(name), checkNames(keys...)); err != nil {
		return nil, err
	}
	if err = c.checkSuperStream(name, partitions); err != nil {
		return nil, err
	}
	if _, err = c.topology.Bindings(name); err == nil {
		return nil, errExists(name)
	}
	for _, partition := range partitions {
		if declared, _ := c.topology.Queue(partition); declared != nil {
			return nil, errExists(partition)
		}
	}
	created, err := c.createPartitions(name, partitions, keys, arguments)
	if err != nil {
		err = errors.Join(err, c.removeSuperStream(name, created))
	}
	return nil, err
}

// createPartitions returns those that it has made, even with an error.
func (c *connection) createPartitions(super string, partitions, keys []string, arguments message.Table) (created []string, err error) {
	session := c.client.Session
	err = session.DeclareExchange(broker.ExchangeDeclaration{
		Name: super, Type: "direct", Durable: true, Arguments: message.Table{}.With("x-super-stream", message.Bool(true)),
	})
	for i := 0; err == nil && i < len(partitions); i++ {
		if err = c.create(partitions[i], arguments); err == nil {
			created = append(created, partitions[i])
			order := message.Table{}.With(partitionOrder, message.Int64(int64(i)))
			err = session.Bind(meta.Binding{Source: super, Destination: partitions[i], RoutingKey: keys[i], Arguments: order})
		}
	}
	return created, err
}

func deleteSuperStream(c *connection, r *request) (wire.Fields, error) {
	name := r.Text()
	partitions, err := c.partitionsOf(name)
	if strings.HasPrefix(name, "amq.") {
		err = checkNewName(name) // Its streams would go, and then the exchange would be refused.
	}
	if err = cmp.Or(r.Err(), c.checkSuperStream(name, partitions), err); err != nil {
		return nil, err
	}
	return nil, c.removeSuperStream(name, partitions)
}

// removeSuperStream keeps the exchange until all its streams have gone, so that it can be asked again.
func (c *connection) removeSuperStream(name string, partitions []string) error {
	for _, partition := range partitions {
		if err := c.remove(partition); err != nil {
			return err
		}
	}
	return c.client.Session.DeleteExchange(broker.ExchangeDeletion{Name: name})
}
