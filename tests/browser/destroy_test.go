//go:build external

package browser

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
)

// This file is about actions that destroy: each says what it will hit, and hits only that.

func TestPurgeAndDeleteNameTheirQueue(t *testing.T) {
	s := newShop(t)
	s.declare("orders", nil, "1", "2", "3")
	twinIsWhole := s.twin("orders")
	s.c.Must(s.c.Qos(1, 0, false))
	client.Receive(t, s.c.Subscribe("orders", "worker", nil))
	s.visit("queues?vhost=shop&filter=ord")
	s.press("orders")
	s.open("Purge")
	s.sees("Virtual host shop", "Messages to remove 2", "Consumers 1")
	s.confirm("Purge")
	s.c.AwaitReady("orders", 0)

	s.open("Delete")
	s.sees("Virtual host shop", "Messages 1", "Consumers 1")
	s.api.Delete("/api/queues/shop/orders")
	s.declare("orders", nil, "newer")
	s.refused("Delete", "changed or replaced")
	s.open("Delete")
	s.failOver()
	s.confirm("Delete")
	client.Equal(t, "the filter afterwards", s.value("Filter by name"), "ord")
	client.Equal(t, "it exists", s.c.Exists("orders"), false)
	twinIsWhole()
}

func TestRowsHoldStillUnderThePointer(t *testing.T) {
	s := newShop(t)
	s.declare("a", nil, "1")
	s.declare("b", nil)
	s.visit("queues?sort=messages&reverse=true")
	const rows = "[...document.querySelectorAll('tbody tr')].map((r) => r.cells[0].innerText + r.cells[7].innerText).join() === "
	s.await(rows + "'a1,b0'")
	x, y := s.centre("document.querySelector('tbody a')")
	s.do(chromedp.MouseEvent("mouseMoved", x, y))
	s.c.Fill("b", "1", "2")
	s.await(rows + "'a1,b2'")
	s.do(chromedp.MouseEvent("mouseMoved", 1, 1))
	s.await(rows + "'b2,a1'")
}

func TestAShovelStaysInItsVHostAndSaysWhatItsDeletionCosts(t *testing.T) {
	s := newShop(t)
	s.declare("orders", nil, "its own")
	s.declare("archive", nil)
	twinIsWhole := s.twin("orders")
	s.press("Links")
	s.open("Add shovel", "Name", "archiving", "Source queue", "orders", "Destination queue", "archive")
	s.choose("Virtual host", "shop")
	s.failOver()
	s.confirm("Save")
	s.c.Holds("archive", "its own")
	twinIsWhole()

	const nowhere = "amqp://127.0.0.1:1"
	s.api.Put("/api/users/ann", object{"password": "p", "tags": "policymaker"})
	s.api.Put("/api/permissions/shop/ann", everything)
	ann := client.API{T: t, URL: strings.Replace(s.api.URL, "guest:guest", "ann:p", 1)}
	ann.Put("/api/parameters/shovel/shop/stuck", object{"value": object{"src-uri": "amqp:///shop", "src-exchange": "amq.fanout", "dest-uri": nowhere, "dest-queue": "q"}})
	ann.Put("/api/parameters/federation-upstream/shop/branch", object{"value": object{"uri": nowhere}})
	ann.Put("/api/policies/shop/federated", object{"pattern": "^amq.topic$", "definition": object{"federation-upstream": "branch"}})
	s.sees("terminated", "amq.topic")
	s.c.Send("amq.fanout", "", client.Text("gathered"))
	s.press("Overview")
	s.sees("2 links are not moving messages", "stuck in vhost shop")
	s.press("Users")
	s.open("Delete ann")
	s.sees("Shovels that stop 1: stuck in shop", "Upstreams whose links stop 1: branch in shop", "Permissions that go 1")
	s.confirm("Cancel")
	s.press("Links")
	s.open("Delete branch")
	s.sees("Virtual host shop", "Links that stop 1: amq.topic")
	s.confirm("Delete")
	s.open("Delete stuck")
	s.sees("Virtual host shop", "From exchange amq.fanout", "Waiting at the source 1")
	s.tick("Delete those queues too, whatever they hold")
	s.confirm("Delete")
	client.Equal(t, "the queues that are left", len(s.api.List("/api/queues/shop")), 2)
}

func TestAPolicyShowsWhatItWillMatchAndDrop(t *testing.T) {
	s := newShop(t)
	s.declare("orders", nil, "1", "2", "3", "4", "5")
	s.declare("others", nil, "1", "2", "3")
	s.press("Policies")
	s.open("Add policy", "Name", "cap")
	s.choose("Virtual host", "shop")
	s.set("Maximum length", "2")
	s.press("Save")
	s.await("document.activeElement.name === 'pattern' && document.activeElement.validity.valueMissing")
	s.failOver()
	s.enter("Pattern (a regular expression)", ".*")
	s.sees("apply to 2 queues", "4 messages will be dropped at once, from orders, others")
	s.enter("Pattern (a regular expression)", "^orders$")
	s.sees("apply to 1 queue", "3 messages will be dropped at once")
	client.Equal(t, "what is ready before it is saved", s.c.Inspect("orders").Messages, 5)
	s.confirm("Save")
	s.c.Holds("orders", "4", "5")
	s.c.Holds("others", "1", "2", "3")
	s.open("Delete cap")
	s.sees("Virtual host shop", "Applies to 1 now. orders")
	s.confirm("Delete")
	client.Equal(t, "the policies", len(s.api.List("/api/policies")), 0)
}

func TestOtherDeletionsCountWhatGoes(t *testing.T) {
	s := newShop(t)
	s.declare("orders", nil, "1", "2")
	s.c.Must(s.c.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "topic"}))
	s.c.Bind("orders", "later", "kept")
	s.c.Bind("orders", "later", "gone")
	s.c.Send("later", "kept", amqp.Publishing{Headers: amqp.Table{"x-delay": 3_600_000}})
	s.failOver()
	s.show("exchange", "later")
	s.open("Unbind orders from later by gone")
	s.sees("Virtual host shop", "Routing key gone")
	s.confirm("Remove")
	client.Equal(t, "the binding that is left", s.api.List("/api/exchanges/shop/later/bindings/source")[0]["routing_key"], any("kept"))
	s.open("Delete")
	s.sees("Virtual host shop", "Bindings 1", "Delayed messages 1")
	s.confirm("Delete")
	s.press("Virtual hosts")
	s.open("Delete shop")
	s.sees("Queues 1", "Messages 2", "Connections that close 1")
	s.confirm("Delete")
	client.Equal(t, "the virtual hosts", len(s.api.List("/api/vhosts")), 1)
}

func TestADoubleClickOpensOneDialog(t *testing.T) {
	s := newShop(t)
	s.declare("orders", nil, "1")
	s.show("queue", "orders")
	x, y := s.centre("document.querySelector('[data-key=Purge]')")
	s.do(chromedp.MouseClickXY(x, y), chromedp.MouseClickXY(x, y, chromedp.ClickCount(2)))
	s.sees("Messages to remove 1")
	// Where the dialog's own button has come under the pointer, the second click must not press it.
	x, y = s.centre("document.querySelector('dialog .destroy')")
	s.do(chromedp.MouseClickXY(x, y, chromedp.ClickCount(2)))
	s.confirm("Cancel")
	s.c.Holds("orders", "1")
}
