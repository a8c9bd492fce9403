//go:build external

package browser

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// numbered returns bodies whose padding does not compress, and so takes time to sync.
func numbered(n, padding int) (bodies []string) {
	for i := range n {
		noise := make([]byte, padding)
		_, _ = rand.Read(noise)
		bodies = append(bodies, fmt.Sprintf("body-%04d%s", i+1, noise))
	}
	return bodies
}

func TestOperatingACluster(t *testing.T) {
	members := formCluster(t, 300_000)
	c, b := members[0].Dial(), loggedIn(t, members[1].Node)
	b.sees("warren-1", "warren-2", "warren-3", "survives 1 failure")

	b.press("Queues")
	b.submit("Declare queue", "Declare", "Name", "orders")
	b.submit("Declare queue", "Declare", "Name", "parked")
	b.press("orders")
	for _, body := range []string{"first", "second", "third"} {
		b.submit("Publish", "Publish", "Payload", body)
	}
	b.press("Browse messages")
	b.sees("first", "second", "third")
	b.tick("Select message 2")
	b.submit("Move", "Move", "Named", "parked")
	b.sees("1 message moved.")
	b.awaitRows(2)
	c.Holds("parked", "second")
	c.Holds("orders", "first", "third")

	c.Fill("orders", numbered(2000, 1000)...)
	b.press("Policies")
	b.submit("Add policy", "Save", "Name", "mirrored", "Pattern (a regular expression)", "^orders$",
		"Other keys (JSON)", `{"ha-mode": "all", "ha-sync-batch-size": 20}`)
	b.visit(about("queue", "orders"))
	b.await("document.body.innerText.match(/Unsynchronised/g)?.length === 2")
	b.press("Sync")
	b.await(`[...document.querySelectorAll('progress')].some((p) => p.value > 0 && p.value < 1 && p.parentNode.innerText.includes('left'))`)
	b.sees("survives 1 failure")
	client.Equal(t, "failures survived", members[2].API().Get("/api/replicas/%2F/orders")["survives"], 1.0)

	c.Declare("stranded", nil)
	members[0].Kill()
	b.press("Overview")
	b.sees("1 node is down", "stranded in vhost /")
	b.visit(about("queue", "stranded"))
	b.sees("its depth is unknown")
}

func TestBrowsingMessages(t *testing.T) {
	n := node.Start(t, node.Options{})
	c, b := client.Dial(t, n.URL()), loggedIn(t, n)
	c.Declare("dead", nil)
	c.Declare("work", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	c.Fill("work", numbered(120, 0)...)

	b.visit(about("messages", "work"))
	b.press("Next")
	b.sees("body-0051", "body-0100")
	b.enter("Position", "111"+kb.Enter)
	b.awaitRows(10)
	b.press("Previous")
	b.sees("body-0061", "body-0110")
	b.enter("Search messages", "body-007"+kb.Enter)
	b.sees("10 found in 120 searched")
	b.tick("Select this page")
	b.submit("Delete", "Delete")
	b.sees("No message matches.")
	c.AwaitReady("work", 110)

	c.Must(c.Take("work").Reject(false))
	c.Must(c.Take("work").Reject(false))
	c.AwaitReady("dead", 2)
	b.visit(about("messages", "dead"))
	b.sees("rejected")
	b.press("View message 1")
	b.sees("x-death")
	b.submit("Edit and republish", "Republish", "Payload", "mended")
	b.awaitRows(1)
	b.submit("Return all…", "Return")
	b.sees("No messages here.")
	bodies := client.Bodies(c.Drain("work"))
	client.Equal(t, "the tail", bodies[107:], []string{"body-0120", "mended", "body-0002"})
}

func TestExchangesBindingsAndDelayedMessages(t *testing.T) {
	n := node.Start(t, node.Options{})
	c, b := client.Dial(t, n.URL()), loggedIn(t, n)
	c.Declare("q", nil)
	b.press("Exchanges")
	b.submit("Declare exchange", "Declare", "Name", "later", "Type", "x-d", "Other keys (JSON)", `{"x-delayed-type": "topic"}`)
	b.press("later")
	b.submit("Add binding", "Bind", "Named", "q", "Routing key", "a.#")
	b.submit("Publish", "Publish", "Routing key", "a.b", "Payload", "now")
	c.Holds("q", "now")
	c.Send("later", "a.b", amqp.Publishing{Body: []byte("tomorrow"), Headers: amqp.Table{"x-delay": 86_400_000}})
	b.submit("Unbind q from later by a.#", "Remove")
	b.sees("No bindings.")
	b.press("Delayed messages")
	b.sees("tomorrow")
	b.submit("Delete all…", "Delete")
	b.sees("No messages here.")

	c.Fill("q", "doomed")
	b.visit(about("queue", "q"))
	b.submit("Purge", "Purge")
	c.AwaitReady("q", 0)
	b.press("Connections")
	b.submit("Close "+c.Conn.LocalAddr().String()+" -> "+n.Address("amqp"), "Close")
	client.Eventually(t, "the connection closes", c.Conn.IsClosed)
}

func TestUsersAndLogins(t *testing.T) {
	b := loggedIn(t, node.Start(t, node.Options{}), http.StatusUnauthorized)
	b.press("Virtual hosts")
	b.submit("Add virtual host", "Save", "Name", "shop")
	b.press("Users")
	b.submit("Add user", "Save", "Name", "app", "Password", "pässword")
	b.submit("Edit app", "Save", "management", " ")
	b.submit("Set permissions", "Save", "User", "app", "Virtual host", "shop")
	b.press("Log out")
	b.logIn("app", "wrong")
	b.sees("Login refused")
	b.logIn("app", "pässword")
	b.sees("Message rates")
	client.Equal(t, "offers users", evaluate[bool](b, "document.querySelector('nav').innerText.includes('Users')"), false)
	b.press("Queues")
	b.submit("Declare queue", "Declare", "Name", "mine")
	b.awaitRows(1)
	b.sees("mine")
}

func TestListsPageSortFilterAndKeepFocus(t *testing.T) {
	n := node.Start(t, node.Options{})
	c, b := client.Dial(t, n.URL()), loggedIn(t, n)
	for i := range 60 {
		c.Declare(fmt.Sprintf("q%02d", i), nil)
	}
	c.Fill("q42", "m")
	b.press("Queues")
	b.press("Next")
	b.sees("51–60 of 60")
	b.press("Ready")
	const firstRow = "document.querySelector('tbody a').textContent === "
	b.await(firstRow + "'q42'")

	b.focus("q17")
	c.Fill("q17", "m", "m")
	b.sees("60 queues, with 3 messages")
	client.Equal(t, "the first row, and the focus", evaluate[string](b, "document.querySelector('tbody a').textContent + document.activeElement.textContent"), "q42q17")

	b.focus("Columns")
	b.await(firstRow + "'q17'")
	b.do(chromedp.KeyEvent("/"))
	b.await("document.activeElement.type === 'search'")
	b.enter("Filter by name", "q55")
	b.awaitRows(1)
	b.press("q55")
	b.submit("Delete", "Delete")
	b.sees("No queues match this filter.")
	client.Equal(t, "it exists", c.Exists("q55"), false)
}
