package broker

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
)

func TestASessionEndsWhenItsPrincipalExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, client := startNode(t, durableQueue("q")), new(recordingClient)
		principal := auth.NewPrincipal("u", n.Users.Principal("u"), time.Now().Add(time.Minute))
		s, err := n.Connect(principal, "/", client)
		check(t, err)
		defer s.Close()
		defer subscribe(t, s, "q", client).Cancel()
		p, m := s.NewPublisher(), &message.Message{RoutingKey: []byte("q"), Properties: new(message.Properties).Append(nil)}
		check(t, p.Check(m))

		time.Sleep(time.Minute)
		synctest.Wait()
		wantKind(t, client.disconnected.Load(), Disconnected)
		wantKind(t, p.Check(m), AccessDenied)
		_, err = n.Connect(principal, "/", client)
		wantKind(t, err, NotAdmitted)
		other := n.connect("/")
		check(t, fill(other, "q", 1))
		wantDepth(t, other, "q", 1)
	})
}

func TestARevokedConsumerGetsNothingBeforeItsClientCancels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, client := startNode(t, durableQueue("q")), new(recordingClient)
		s := n.connect("/")
		defer subscribe(t, s, "q", client).Cancel()
		check(t, fill(s, "q", 1))
		synctest.Wait()
		check(t, n.Definitions.Define(&meta.Permission{VHost: "/", User: "u", Write: ".*"}))
		check(t, fill(s, "q", 1))
		synctest.Wait()
		if !client.cancelled.Load() || client.delivered.Load() != 1 {
			t.Fatalf("cancelled: %t; delivered: %d, want only the first", client.cancelled.Load(), client.delivered.Load())
		}
	})
}

func TestClientsThatRaceDoNotPassALimitOnOneNode(t *testing.T) {
	const limit = 3
	value := fmt.Sprintf(`{"max-queues":%d,"max-connections":%d}`, limit, limit)
	n := startNode(t, &meta.Parameter{VHost: "/", Component: meta.VHostLimitsComponent, Name: "limits", JSON: value})
	var sessions, queues atomic.Int64
	var clients sync.WaitGroup
	for range 10 * limit {
		clients.Go(func() {
			s, err := n.Connect(n.Users.Principal("u"), "/", idleClient{})
			if err != nil {
				return
			}
			sessions.Add(1)
			for range limit {
				if _, err = s.DeclareQueue(QueueDeclaration{Durable: true}); err == nil {
					queues.Add(1)
				}
			}
		})
	}
	clients.Wait()
	if sessions.Load() != limit || queues.Load() != limit {
		t.Fatalf("%d sessions made %d queues, want %d of each", sessions.Load(), queues.Load(), limit)
	}
}

func TestCheckDefinitionsRefusesWhatANewNodeDoes(t *testing.T) {
	for name, build := range map[string]func() meta.Entity{
		"a sound queue":     func() meta.Entity { return durableQueue("q") },
		"a missing parent":  func() meta.Entity { return &meta.Binding{VHost: "/", Source: "amq.topic", Destination: "q"} },
		"an unknown type":   func() meta.Entity { return &meta.Exchange{VHost: "/", Name: "x", Type: "x-other"} },
		"an invalid policy": func() meta.Entity { return lengthPolicy("(", 1) },
	} {
		checked := CheckDefinitions(&meta.VHost{Name: "/"}, build())
		defined := startNode(t).Definitions.Define(build())
		if fmt.Sprint(checked) != fmt.Sprint(defined) || (checked == nil) != (name == "a sound queue") {
			t.Errorf("%s: the check gave %v, and the node %v", name, checked, defined)
		}
	}
}
