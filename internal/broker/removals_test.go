package broker

import (
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/vfs/simfs"
)

type ackCounter struct{ acked atomic.Uint64 }

func (c *ackCounter) Confirmed(through uint64, nacks []Nack) {
	c.acked.Store(through - uint64(len(nacks)))
}

// A crash would bring the queue or its binding back, without the message.
func TestNoConfirmUntilARemovalIsDurable(t *testing.T) {
	binding := meta.Binding{VHost: "/", Source: "amq.direct", Destination: "q", RoutingKey: "q"}
	deleteQueue := func(s *Session) error {
		_, err := s.DeleteQueue(QueueDeletion{Name: "q"})
		return err
	}
	for name, c := range map[string]struct {
		exchange    string
		routedFirst bool
		remove      func(*Session) error
	}{
		"routed before its queue is deleted": {"", true, deleteQueue},
		"routed after its queue is deleted":  {"", false, deleteQueue},
		"routed after its binding is gone":   {"amq.direct", false, func(s *Session) error { return s.Unbind(binding) }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				disk := simfs.New(1)
				b, err := Open(Options{FS: disk, Dir: "/data", FirstBoot: []meta.Entity{
					&meta.VHost{Name: "/"}, &meta.User{Name: "u"}, &meta.Permission{VHost: "/", User: "u", Configure: ".*", Write: ".*", Read: ".*"},
					&meta.Queue{VHost: "/", Name: "q", Durable: true}, new(binding),
				}})
				if err != nil {
					t.Fatal(err)
				}
				defer func() { _ = b.Close() }()
				s, _ := b.Connect(b.Users.Principal("u"), "/", idleClient{})
				if _, err = s.DeclareQueue(QueueDeclaration{Name: "q", Durable: true}); err != nil {
					t.Fatal(err)
				}
				p, confirms, synced := s.NewPublisher(), new(ackCounter), make(chan struct{})
				p.Confirm(confirms)
				publish := func() {
					if _, err := p.Publish(&message.Message{Exchange: []byte(c.exchange), RoutingKey: []byte("q"), Properties: []byte{0, 0}}); err != nil {
						t.Error(err)
					}
				}
				disk.SetHook(func(op simfs.Op) error {
					if op.Kind == simfs.OpSync && strings.Contains(op.Path, "/metadata/") {
						<-synced
					}
					return nil
				})

				if c.routedFirst {
					publish()
				}
				go func() {
					if err := c.remove(s); err != nil {
						t.Error(err)
					}
				}()
				synctest.Wait()
				if !c.routedFirst {
					publish()
				}
				p.Flush()
				synctest.Wait()
				if confirms.acked.Load() != 0 {
					t.Error("it was confirmed before the removal was synced")
				}
				close(synced)
				p.Await()
				if confirms.acked.Load() != 1 {
					t.Error("it was not confirmed")
				}
			})
		})
	}
}
