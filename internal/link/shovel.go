package link

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/policy"
	"github.com/warrenmq/warren/internal/stats"
)

const (
	shovelComponent = "shovel"
	// rebindInterval is how often a shovel from an exchange restores its binding, whose loss nothing else would show.
	rebindInterval = 2 * time.Second
)

// StaticShovel is a shovel of the configuration file.
type StaticShovel struct {
	// VHost is that of its URIs that name neither a host nor a virtual host.
	Name, VHost string
	// Definition has the keys of a dynamic shovel.
	Definition message.Table
}

// CheckStatic refuses a bad shovel with a [KeyErrors].
func (l Limits) CheckStatic(s StaticShovel) error {
	_, err := l.parseShovel(s.Definition, true)
	return err
}

func (l Limits) checkShovel(p *meta.Parameter, administrator bool) error {
	_, err := l.parseShovelJSON(p.JSON, administrator)
	return err
}

func (l Limits) parseShovelJSON(text string, administrator bool) (*shovelDefinition, error) {
	if !json.Valid([]byte(text)) || !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return nil, errors.New("a shovel's value is an object, with at least src-uri, dest-uri, and src-queue or src-exchange")
	}
	var table definitions.Table
	if err := table.UnmarshalJSON([]byte(text)); err != nil {
		return nil, err
	}
	return l.parseShovel(message.Table(table), administrator)
}

// shovelSpecs lists the static and the dynamic shovels. Who may name a file was settled when they were set.
func (l Limits) shovelSpecs(b *broker.Broker, static []StaticShovel) (specs []spec) {
	for _, configured := range static {
		s := &shovel{id: stats.LinkID{Kind: stats.StaticShovel, VHost: configured.VHost, Name: configured.Name}}
		s.shovelDefinition, s.invalid = l.parseShovel(configured.Definition, true)
		specs = append(specs, s.spec(b))
	}
	for _, entity := range b.Definitions.List(meta.KindParameter) {
		if p := entity.(*meta.Parameter); p.Component == shovelComponent {
			s := &shovel{id: stats.LinkID{Kind: stats.Shovel, VHost: p.VHost, Name: p.Name}, parameter: p}
			s.shovelDefinition, s.invalid = l.parseShovelJSON(p.JSON, true)
			specs = append(specs, s.spec(b))
		}
	}
	return specs
}

// shovel is a definition, and what lasts from one attempt at it to the next.
type shovel struct {
	id stats.LinkID
	// parameter is nil for a static shovel.
	parameter *meta.Parameter
	*shovelDefinition
	// invalid is why a stored definition cannot run, as when the allowed hosts have changed since.
	invalid error
	// bufferName is set for a shovel from an exchange.
	bufferName string
	quota      quota
	place      Place
}

// These keys of a shovel's details name the queue that it consumes, if that is on this broker.
const LocalSourceVHost, LocalSourceQueue = "local_source_vhost", "local_source_queue"

func (s *shovel) spec(b *broker.Broker) spec {
	described := spec{LinkID: s.id, owner: ownerOf(b, ""), fault: s.invalid, run: s.run}
	if p := s.parameter; p != nil {
		described.definedBy, described.fingerprint, described.owner = p.Key(), p.JSON, ownerOf(b, p.User)
		if p.Stopped {
			described.fault = errStopped
		}
	}
	if s.invalid != nil {
		return described
	}
	described.reconnectDelay = s.reconnectDelay
	described.Details = map[string]string{
		"src_protocol": s.source.protocol, "dest_protocol": s.destination.protocol, "ack_mode": s.ackMode,
		"src_uri": s.source.uris[0].String(), "dest_uri": s.destination.uris[0].String(),
	}
	s.describeEnds(func(key, text string) { described.Details[strings.ReplaceAll(key, "-", "_")] = text })
	if s.source.exchange != nil {
		s.bufferName = s.nameBuffer(b, described.unnamedVHost())
		described.buffer = &buffer{id: s.bufferName, uris: s.source.uris, name: func(Conn) string { return s.bufferName }, detach: s.detachBuffer}
	}
	if from := s.source.uris[0]; from.Local {
		described.Details[LocalSourceVHost] = cmp.Or(from.VHost, described.unnamedVHost())
		described.Details[LocalSourceQueue] = cmp.Or(s.bufferName, described.Details["src_queue"])
	}
	return described
}

func (s *shovel) run(ctx context.Context, a *attempt) error {
	for {
		if err := s.move(ctx, a); err != nil || !s.quota.met() || s.parameter == nil {
			return err
		}
		if err := s.undefine(a.broker); err != nil {
			return fmt.Errorf("deleting the finished shovel: %w", err)
		}
		s.quota, s.place = quota{}, Place{}
		a.closeAll()
		if !s.awaitRedefinition(ctx, a) {
			return nil
		}
	}
}

// move runs the shovel until its quota is met, ctx ends or something fails.
func (s *shovel) move(ctx context.Context, a *attempt) error {
	if s.quota.met() {
		return nil
	}
	// The source comes first, so that an exchange's messages are kept while the destination is down.
	from, err := a.dial(s.source.uris)
	if err != nil {
		return fmt.Errorf("source: %w", err)
	}
	queue, isExclusive, err := s.declareSource(from)
	if err != nil {
		return fmt.Errorf("source: %w", err)
	}
	s.quota.begin(s.deleteAfter, int64(queue.Messages))
	if s.quota.met() {
		return nil
	}
	pump := Pump{
		From: from, Queue: queue.Name, Prefetch: s.prefetch, Arguments: s.consumerArguments, Target: s.target(), Meter: a.meter,
		Redial: a.redialer(func() (Conn, error) { return s.connect(a) }), KeepsSource: isExclusive,
		Repair: func(to Conn) { _ = s.declareDestination(to) }, // The status already says that messages are refused.
	}
	pump.Place = s.placeIn(queue)
	pump.To, err = s.connect(a)
	if err != nil && isExclusive && pump.Redial != nil {
		kept, stop := keepQueue(ctx, from, queue.Name)
		pump.To, err = pump.Redial(kept, err)
		stop()
	}
	if err != nil {
		return err
	}
	a.running()
	pump.Rewrite = s.rewriter(s.hop(a.broker.ClusterName(), from.URI(), pump.To.URI()))
	return s.pump(ctx, pump)
}

// placeIn returns nil unless the source is known to be a stream. AMQP does not say, so a remote one needs an argument that does.
func (s *shovel) placeIn(source broker.QueueInfo) *Place {
	_, hasOffset := s.consumerArguments.Get(message.OffsetHeader)
	queueType, _ := s.source.queueArguments.Text("x-queue-type")
	if !source.IsStream && !hasOffset && queueType != policy.Stream {
		return nil
	}
	// One that deletes itself may be set again, to copy the same messages.
	if s.deleteAfter == deleteNever {
		s.place.Name = "shovel " + s.id.Name
	}
	return &s.place
}

// connect dials the destination, and declares its queue.
func (s *shovel) connect(a *attempt) (Conn, error) {
	to, err := a.dial(s.destination.uris)
	if err != nil {
		return nil, fmt.Errorf("destination: %w", err)
	}
	if err = s.declareDestination(to); err != nil {
		a.hangUp(to)
		return nil, fmt.Errorf("destination: %w", err)
	}
	return to, nil
}

// pump runs a flow, and counts what it moves against the quota.
func (s *shovel) pump(ctx context.Context, pump Pump) error {
	flow, err := pump.Start(ctx)
	if err != nil {
		return err
	}
	before := pump.Meter.Moved()
	moved := func() int64 { return pump.Meter.Moved() - before }
	for err == nil && ctx.Err() == nil && moved() < s.quota.limit() {
		err = flow.Run(ctx, Allowance{Messages: s.quota.limit() - moved(), Bytes: math.MaxInt64}, rebindInterval)
		if err == nil && ctx.Err() == nil {
			err = s.rebind(pump)
		}
	}
	unsure := flow.Close()
	s.quota.count(moved())
	if unsure != nil && s.deleteAfter == deleteQueueLength {
		s.quota.doubtful += min(moved(), int64(s.prefetch))
		return cmp.Or(err, unsure)
	}
	return err
}

func (s *shovel) rebind(pump Pump) error {
	if s.source.exchange == nil {
		return nil
	}
	if err := pump.From.Bind(s.bindingOf(pump.Queue)); err != nil {
		return fmt.Errorf("source: %w", err)
	}
	return nil
}

// stored returns the shovel's parameter as it is now, or nil.
func (s *shovel) stored(b *broker.Broker) *meta.Parameter {
	p, _ := b.Definitions.Lookup(s.parameter.Key()).(*meta.Parameter)
	return p
}

func (s *shovel) isStored(b *broker.Broker) bool {
	p := s.stored(b)
	return p != nil && *p == *s.parameter
}

// undefine deletes the parameter, unless it has been replaced.
func (s *shovel) undefine(b *broker.Broker) (err error) {
	if s.isStored(b) {
		_, err = b.Definitions.Undefine(s.parameter.Key())
	}
	return err
}

// awaitRedefinition reports whether the same shovel was set again before the manager saw that it had gone.
func (s *shovel) awaitRedefinition(ctx context.Context, a *attempt) bool {
	for ctx.Err() == nil {
		changed := a.changed()
		if s.isStored(a.broker) {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.conns = nil
			return true
		}
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
	return false
}
