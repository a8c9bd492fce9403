package link

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/warrenmq/warren/amqp/wire"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/definitions"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/stats"
)

const shovelComponent = "shovel"

// StaticShovel is a shovel of the configuration file.
type StaticShovel struct {
	// VHost is that of its URIs that name neither a host nor a virtual host.
	Name, VHost string
	// Definition has the keys of a dynamic shovel.
	Definition wire.Table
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
	return l.parseShovel(wire.Table(table), administrator)
}

// shovelSpecs lists the static and the dynamic shovels. Who may name a file was settled when they were set.
func (l Limits) shovelSpecs(b *broker.Broker, static []StaticShovel) (specs []spec) {
	for _, configured := range static {
		s := &shovel{id: stats.LinkID{Kind: stats.StaticShovel, VHost: configured.VHost, Name: configured.Name}}
		s.shovelDefinition, s.invalid = l.parseShovel(configured.Definition, true)
		specs = append(specs, s.spec())
	}
	for _, entity := range b.List(meta.KindParameter) {
		if p := entity.(*meta.Parameter); p.Component == shovelComponent {
			s := &shovel{id: stats.LinkID{Kind: stats.Shovel, VHost: p.VHost, Name: p.Name}, parameter: p}
			s.shovelDefinition, s.invalid = l.parseShovelJSON(p.JSON, true)
			specs = append(specs, s.spec())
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
	quota   quota
}

func (s *shovel) spec() spec {
	described := spec{LinkID: s.id, reconnectDelay: -1, run: s.run}
	if s.parameter != nil {
		described.fingerprint, described.user = s.parameter.JSON, s.parameter.User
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
		described.removed = s.removeBuffer
	}
	return described
}

func (s *shovel) run(ctx context.Context, a *attempt) error {
	if s.invalid != nil {
		return s.invalid
	}
	for {
		if err := s.move(ctx, a); err != nil || !s.quota.met() || s.parameter == nil {
			return err
		}
		if err := s.undefine(a.broker); err != nil {
			return fmt.Errorf("deleting the finished shovel: %w", err)
		}
		s.quota = quota{}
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
	queue, err := s.declareSource(a.broker, from)
	if err != nil {
		return fmt.Errorf("source: %w", err)
	}
	defer s.dropSupersededBuffer(a.broker, from)
	if s.quota.begin(s.deleteAfter, int64(queue.MessageCount)); s.quota.met() {
		return nil
	}
	to, err := a.dial(s.destination.uris)
	if err == nil {
		err = s.declareDestination(to)
	}
	if err != nil {
		return fmt.Errorf("destination: %w", err)
	}
	a.running()
	before := a.meter.Moved()
	err = s.runTended(ctx, Pump{
		From: from, To: to, Queue: queue.Queue, Prefetch: s.prefetch, AckMode: ackModes[s.ackMode],
		Arguments: s.consumerArguments, Limit: s.quota.left, Mandatory: true, Meter: a.meter,
		Rewrite: s.rewriter(s.hop(a.broker.ClusterName(), from.URI(), to.URI())),
	})
	moved := a.meter.Moved() - before
	s.quota.count(moved)
	if from.Err() != nil && !from.URI().Local && s.deleteAfter == deleteQueueLength {
		s.quota.doubtful += min(moved, int64(s.prefetch))
		return cmp.Or(err, from.Err())
	}
	return err
}

// stored returns the shovel's parameter as it is now, or nil.
func (s *shovel) stored(b *broker.Broker) *meta.Parameter {
	p, _ := b.Lookup(s.parameter.Key()).(*meta.Parameter)
	return p
}

func (s *shovel) isStored(b *broker.Broker) bool {
	p := s.stored(b)
	return p != nil && *p == *s.parameter
}

// undefine deletes the parameter, unless it has been replaced.
func (s *shovel) undefine(b *broker.Broker) (err error) {
	if s.isStored(b) {
		_, err = b.Undefine(s.parameter.Key())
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
