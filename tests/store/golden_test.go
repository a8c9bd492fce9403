package store

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warrenmq/warren/segment"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func goldenDir(format int, name string) string {
	return filepath.Join("testdata", fmt.Sprint("format-", format), name)
}

// eachGolden checks a copy of every format's directory of that name.
func eachGolden(t *testing.T, name string, check func(*testing.T, tool)) {
	for format := 1; format <= segment.FormatVersion; format++ {
		t.Run(fmt.Sprint("format ", format), func(t *testing.T) {
			t.Parallel()
			w := tool{t: t, dir: t.TempDir()}
			must(t, os.CopyFS(w.dir, os.DirFS(goldenDir(format, name))))
			check(t, w)
		})
	}
}

func TestGoldenCleanStop(t *testing.T) {
	eachGolden(t, "clean", func(t *testing.T, w tool) {
		w.run(0, "verify").says("4 queues", "10 messages: all sound")
		// The delay runs out some day, so this one is read before the broker can release it.
		w.run(0, "export", "--queue", "later").says(`"ttl":4000000000`, base64.StdEncoding.EncodeToString([]byte("not yet")))
		n := node.Start(t, node.Options{DataDir: w.dir})
		c := client.Dial(t, "amqp://ada:lovelace@"+n.Address("amqp")+"/shop")
		c.Send("events", "order.new", client.Text("routed"))
		orders := c.Holds("orders", "returned", "waiting", "routed")
		client.Equal(t, "redelivered", []bool{orders[0].Redelivered, orders[1].Redelivered}, []bool{true, false})
		client.Equal(t, "deliveries", orders[0].Headers["x-delivery-count"], any(int64(1)))
		m := orders[1]
		client.Equal(t, "envelope", []string{m.Exchange, m.RoutingKey, m.ContentType, m.MessageId}, []string{"events", "order.paid", "text/plain", "m-3"})
		client.Equal(t, "header", m.Headers["region"], any("north"))
		c.Holds("ranked", "high", "middle", "low", "rejected")
		c.Holds("archive", strings.Repeat("b", 20_000), strings.Repeat("c", 20_000), strings.Repeat("large ", 50_000))

		api := client.API{T: t, URL: n.HTTPURL()}
		client.Equal(t, "policy", api.Get("/api/policies/shop/dead")["definition"], any(client.Object{"dead-letter-exchange": "", "dead-letter-routing-key": "ranked"}))
		client.Equal(t, "tags", api.Get("/api/users/ada")["tags"], any([]any{"monitoring"}))
		api.Expect(http.StatusOK, http.MethodGet, storageCheck, nil)
	})
}

func TestGoldenKill(t *testing.T) {
	eachGolden(t, "killed", func(t *testing.T, w tool) {
		w.run(0, "verify").says("12 queues", "24 messages: all sound")
		n := node.Start(t, node.Options{DataDir: w.dir})
		c := client.Dial(t, n.URL())
		for i := range 12 {
			c.Holds(fmt.Sprint("q", i), "early", "late")
		}
		client.API{T: t, URL: n.HTTPURL()}.Expect(http.StatusOK, http.MethodGet, storageCheck, nil)
	})
}
