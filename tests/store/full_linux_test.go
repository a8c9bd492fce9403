//go:build external

package store

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sys/unix"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func smallDisk(t *testing.T) string {
	dir := t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=12m"); err != nil {
		t.Skipf("mounting a tmpfs needs root: %v", err)
	}
	t.Cleanup(func() { must(t, unix.Unmount(dir, 0)) })
	return dir
}

// fillDisk publishes until one is nacked or the publisher is blocked, and returns those that were confirmed.
func fillDisk(t *testing.T, n *node.Node, round int) (confirmed []string) {
	c, noise := client.Dial(t, n.URL()), rand.NewChaCha8([32]byte{byte(round)})
	blocked := c.Conn.NotifyBlocked(make(chan amqp.Blocking, 16))
	c.Must(c.Confirm(false))
	for {
		body := make([]byte, 30_000)
		_, _ = noise.Read(body)
		copy(body, fmt.Sprintf("%d/%d ", round, len(confirmed)))
		confirm, err := c.PublishWithDeferredConfirmWithContext(context.Background(), "", "q", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body})
		c.Must(err)
		select {
		case <-blocked:
			return confirmed
		case <-time.After(client.Patience):
			t.Fatal("neither confirmed, nacked nor blocked")
		case <-confirm.Done():
			if !confirm.Acked() {
				return confirmed
			}
		}
		confirmed = append(confirmed, string(body))
	}
}

func TestAFullFileSystem(t *testing.T) {
	// The default segment is larger than the whole disk.
	for _, size := range []string{"1MiB", "16MiB"} {
		t.Run(size, func(t *testing.T) {
			n := node.Start(t, node.Options{DataDir: smallDisk(t), Config: "disk_free_limit.absolute = 0\nsegment_size = " + size})
			client.Dial(t, n.URL()).Declare("q", nil)
			for round, killed := range []bool{false, false, true} {
				confirmed := fillDisk(t, n, round)
				client.Eventually(t, "the log to tell", func() bool { return strings.Count(n.Log(), "the disk is full: refusing") > round })
				if killed {
					n.Kill()
					n.Restart()
				}
				c := client.Dial(t, n.URL())
				if got := client.Bodies(c.Drain("q")); len(confirmed) < 200 || len(got) < len(confirmed) || !slices.Equal(got[:len(confirmed)], confirmed) {
					t.Fatalf("round %d: %d were confirmed, and %d delivered", round, len(confirmed), len(got))
				}
				client.Eventually(t, "publishing to resume", func() bool { return c.Offer("", "q", false, client.Text("resumed")) })
				client.Eventually(t, "the space to come back", func() bool {
					var disk unix.Statfs_t
					return unix.Statfs(n.DataDir(), &disk) == nil && disk.Bfree > disk.Blocks/2
				})
				c.Holds("q", "resumed")
			}
			n.Stop()
			tool{t: t, dir: n.DataDir()}.run(0, "verify").says("0 messages: all sound")
		})
	}
}
