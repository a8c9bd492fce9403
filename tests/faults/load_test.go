package faults

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"testing"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/socket"
)

// Real clients publish and consume over loopback while the power is cut. Each
// round boots on what the last one left.
func TestPowerCutsUnderLoadLoseNothingConfirmed(t *testing.T) {
	rounds := 100
	if testing.Short() {
		rounds = 10
	}
	s := &simulation{seed: *firstSeed}
	n := s.fresh(s.seed)
	for round := range rounds {
		if err := n.serveUntilCut(50 + n.rng.IntN(250)); err != nil {
			t.Fatalf("seed %d, round %d: %v", s.seed, round, err)
		}
		left := n.taken[0]
		n = s.start(left)
		left.disk = left.disk.Kill() // A copy, as the audit writes.
		check(t, s.simulate(t, mode{name: "load", run: func(s *simulation) error { return s.audit(left) }}))
	}
	t.Logf("%d messages were published", len(n.entries))
}

// serveUntilCut takes an image of a power cut once so many more messages are confirmed.
func (n *node) serveUntilCut(confirms int) error {
	options := brokerOptions(n.disk)
	options.Store.SegmentBytes *= 4
	b, err := broker.Open(options)
	if err != nil {
		return fmt.Errorf("the boot failed: %w", err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return errors.Join(err, b.Close())
	}
	server := socket.NewServer(b, socket.DefaultOptions())
	server.Serve(socket.Listener{Listener: listener, Greet: amqp.Greeter(amqp.DefaultOptions())})

	confirmed, failed, cut := make(chan struct{}), make(chan error, 6), make(chan struct{})
	var clients sync.WaitGroup
	for _, name := range []string{plain, work, temporary} {
		for _, role := range []func(*amqp091.Channel, string, chan<- struct{}, <-chan struct{}) error{n.publishOver, n.consumeOver} {
			clients.Go(func() {
				failed <- withChannel(listener.Addr(), name, func(ch *amqp091.Channel) error { return role(ch, name, confirmed, cut) })
			})
		}
	}
	for ; confirms > 0 && err == nil; confirms-- {
		select {
		case <-confirmed:
		case err = <-failed:
		}
	}
	n.take(n.disk.PowerCut, "power cut under load")
	close(cut)
	server.Shutdown()
	clients.Wait()
	return errors.Join(err, n.wrong, b.Close())
}

func withChannel(address net.Addr, name string, use func(*amqp091.Channel) error) error {
	connection, err := amqp091.Dial(fmt.Sprintf("amqp://%s:%s@%s/", user, user, address))
	if err != nil {
		return err
	}
	defer func() { _ = connection.Close() }() // The server has usually closed it.
	ch, err := connection.Channel()
	if err == nil {
		_, err = ch.QueueDeclare(name, true, false, false, false, nil)
	}
	if err != nil {
		return err
	}
	return errors.Join(use(ch), errors.New("a client stopped"))
}

func (n *node) publishOver(ch *amqp091.Channel, name string, confirmed chan<- struct{}, cut <-chan struct{}) error {
	const inFlight = 20
	type pending struct {
		id      int
		confirm *amqp091.DeferredConfirmation
	}
	var window []pending
	for err := ch.Confirm(false); ; {
		// The properties are a delivery mode of 2, in wire form.
		m := n.add(message{home: name, persistent: true, properties: []byte{0x10, 0, 2}}, 200)
		var confirm *amqp091.DeferredConfirmation
		if err == nil {
			confirm, err = ch.PublishWithDeferredConfirmWithContext(context.Background(), "", name, false, false,
				amqp091.Publishing{DeliveryMode: amqp091.Persistent, Body: m.body})
		}
		if err != nil {
			return err
		}
		if window = append(window, pending{m.id, confirm}); len(window) < inFlight {
			continue
		}
		select {
		case <-window[0].confirm.Done():
		case <-cut:
			return nil
		}
		if !window[0].confirm.Acked() {
			return errors.New("a publish was nacked")
		}
		n.update(func() { n.entries[window[0].id].confirmed = true })
		window = window[1:]
		select {
		case confirmed <- struct{}{}:
		case <-cut:
			return nil
		}
	}
}

func (n *node) consumeOver(ch *amqp091.Channel, name string, _ chan<- struct{}, _ <-chan struct{}) error {
	deliveries, err := ch.Consume(name, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	last := -1
	for d := range deliveries {
		n.update(func() {
			e, err := n.identify(name, d.Body)
			if err == nil {
				if e.id <= last || e.delivered && !d.Redelivered {
					err = fmt.Errorf("%s came after %d, with redelivered %t", e, last, d.Redelivered)
				}
				last, e.delivered, e.released = e.id, true, true
			}
			n.wrong = errors.Join(n.wrong, err)
		})
		if err = d.Ack(false); err != nil {
			return err
		}
	}
	return nil
}
