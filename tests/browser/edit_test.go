//go:build external

package browser

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/warrenmq/warren/tests/internal/client"
)

// This file is about forms: creating is not replacing, and an edit writes only what was edited, if the object has not changed.

func TestATakenNameIsRefused(t *testing.T) {
	s := newShop(t)
	s.declare("taken", nil)
	s.api.Put("/api/users/taken", object{"password": "p", "tags": "monitoring"})
	s.api.Put("/api/policies/shop/taken", object{"pattern": "x", "definition": object{"ha-mode": "all"}})
	s.api.Put("/api/parameters/federation-upstream/shop/taken", object{"value": object{"uri": "amqp://127.0.0.1:1"}})
	s.api.Put("/api/parameters/shovel/shop/taken", object{"value": object{"src-uri": "amqp:///shop", "src-queue": "taken", "dest-uri": "amqp:///shop", "dest-exchange": "amq.fanout"}})
	s.failOver()
	before := s.text("/api/definitions")
	for _, form := range [][]string{
		{"Users", "Add user", "Save", "Name", "taken", "Password", "other"},
		{"Virtual hosts", "Add virtual host", "Save", "Name", "shop", "Description", "other"},
		{"Policies", "Add policy", "Save", "Virtual host", "shop", "Name", "taken", "Pattern (a regular expression)", "y", "Other keys (JSON)", `{"max-length": 1}`},
		{"Links", "Add shovel", "Save", "Virtual host", "shop", "Name", "taken", "Source queue", "a", "Destination queue", "b"},
		{"Links", "Add upstream", "Save", "Virtual host", "shop", "Name", "taken", "URI", "amqp://127.0.0.1:2"},
		{"Queues", "Declare queue", "Declare", "Virtual host", "shop", "Name", "taken"},
	} {
		s.press(form[0])
		s.open(form[1], form[3:]...)
		s.refused(form[2], "That name is taken")
	}
	client.Equal(t, "the definitions", s.text("/api/definitions"), before)
}

func TestAStaleDialogIsAConflict(t *testing.T) {
	s := newShop(t)
	s.api.Put("/api/users/ann", object{"password": "old", "tags": "management"})
	s.press("Users")
	s.open("Edit ann")
	s.tick("monitoring")
	s.api.Put("/api/users/ann", object{"password": "new", "tags": "management"})
	s.failOver()
	s.refused("Save", "changed or replaced")
	s.open("Edit ann")
	s.tick("monitoring")
	s.confirm("Save")
	ann := client.API{T: t, URL: strings.Replace(s.api.URL, "guest:guest", "ann:new", 1)}
	client.Equal(t, "her tags", ann.Get("/api/whoami")["tags"], any([]any{"management", "monitoring"}))
	s.open("Edit ann")
	s.api.Delete("/api/users/ann")
	s.refused("Save", "has been deleted")
	s.api.Expect(http.StatusNotFound, "GET", "/api/users/ann", nil)
}

func TestFormsShowThePresentValues(t *testing.T) {
	s := newShop(t)
	s.api.Put("/api/users/ann", object{"password": "p", "tags": ""})
	s.api.Put("/api/permissions/shop/ann", object{"configure": "", "write": "^orders$", "read": "^a"})
	s.failOver()
	s.press("Users")
	s.open("Set permissions")
	s.choose("User", "ann")
	s.choose("Virtual host", "shop")
	s.sees("These are the present ones")
	s.enter("Read", "^b")
	s.confirm("Save")
	client.Equal(t, "her permissions", s.api.Get("/api/permissions/shop/ann"), object{"user": "ann", "vhost": "shop", "configure": "", "write": "^orders$", "read": "^b"})

	s.open("Set topic permissions")
	s.choose("Virtual host", "shop")
	s.enter("Write", "^ann")
	s.confirm("Save")
	s.submit("Edit ann in shop on amq.topic", "Save", "Read", "^r")
	client.Equal(t, "her topics", s.api.List("/api/topic-permissions"), []object{{"user": "ann", "vhost": "shop", "exchange": "amq.topic", "write": "^ann", "read": "^r"}})
	s.submit("Limits of ann", "Save", "Most channels", "7")
	client.Equal(t, "her limits", s.api.Get("/api/users/ann")["limits"], any(object{"max-channels": 7.0}))

	s.press("Virtual hosts")
	s.submit("Edit shop", "Save", "Description", "Orders")
	vhost := s.api.Get("/api/vhosts/shop")
	client.Equal(t, "the virtual host", []any{vhost["description"], vhost["inherits_queue_type"]}, []any{"Orders", true})
	s.submit("Limits of shop", "Save", "Most queues", "9")
	s.sees("9 queues")
	client.Equal(t, "its limits", s.api.List("/api/vhost-limits/shop")[0]["value"], any(object{"max-queues": 9.0}))
}

func TestTheLastAdministratorStays(t *testing.T) {
	s := newShop(t)
	s.press("Users")
	s.open("Edit guest")
	s.tick("administrator")
	s.refused("Save", "only administrator")
	s.open("Delete guest")
	s.refused("Delete", "only administrator")
	client.Equal(t, "the tags", s.api.Get("/api/users/guest")["tags"], any([]any{"administrator"}))
}

func TestAPolicyKeepsItsLargeNumbers(t *testing.T) {
	s := newShop(t)
	const definition = `"definition":{"ha-mode":"nodes","ha-params":["warren-2"],"max-length":9007199254740993,"max-length-bytes":9007199254740995`
	s.api.Put("/api/policies/shop/big", `{"pattern":"^none$","priority":9007199254740997,`+definition+`}}`)
	s.failOver()
	s.press("Policies")
	s.sees("max-length 9007199254740993", "9007199254740997")
	s.open("Edit big", "Pattern (a regular expression)", "^other$")
	s.set("Time to live of messages", "5")
	s.choose("Unit of Time to live of messages", "minutes")
	s.confirm("Save")
	if got := s.text("/api/policies/shop/big"); !strings.Contains(got, definition+`,"message-ttl":300000},"priority":9007199254740997`) {
		t.Error(got)
	}
}

func TestARefusalIsPlainAndNamesItsField(t *testing.T) {
	s := newShop(t)
	s.press("Queues")
	s.open("Declare queue", "Name", "q")
	s.set("Maximum length", "10")
	s.set("Time to live of messages", "-1")
	s.press("Declare")
	s.sees("Time to live of messages: Invalid argument 'x-message-ttl'", "value negative: -1000")
	s.await("document.activeElement.ariaInvalid && document.activeElement.value === '-1'")
	s.enter("Time to live of messages", "90")
	s.confirm("Declare")
	client.Equal(t, "its arguments", s.api.Get("/api/queues/%2F/q")["arguments"], any(object{"x-max-length": 10.0, "x-message-ttl": 90_000.0, "x-queue-type": "classic"}))
}

func TestOnlyWhatTheUserMayDoIsOffered(t *testing.T) {
	s := newShop(t)
	s.declare("orders", nil)
	s.api.Put("/api/users/ann", object{"password": "p", "tags": "monitoring"})
	s.api.Put("/api/permissions/shop/ann", object{"configure": "", "write": "", "read": "^orders$"})
	s.press("Log out")
	s.logIn("ann", "p")
	s.sees("Message rates")
	for page, want := range map[string]string{
		aboutIn("shop", "queue", "orders"): "Browse messages,Purge", aboutIn("shop", "exchange", "amq.topic"): "Try", "node?name=warren-1": "",
	} {
		s.visit(page)
		client.Equal(t, page, evaluate[string](s.tab, "[...document.querySelectorAll('main :is(button, .button)')].map((e) => e.textContent).join()"), want)
	}
	s.visit("connections")
	s.sees("guest")
	client.Equal(t, "it offers to close another's", evaluate[bool](s.tab, "Boolean(document.querySelector('tbody button'))"), false)
}

func TestDefinitionsGoOutAndComeBack(t *testing.T) {
	s := newShop(t)
	s.api.Put("/api/policies/shop/big", `{"pattern":"^none$","definition":{"max-length":9007199254740993}}`)
	s.declare("orders", nil)
	before := s.text("/api/definitions/shop")
	s.press("Definitions")
	evaluate[chromedp.Void](s.tab, "{ const make = URL.createObjectURL; URL.createObjectURL = (blob) => make(globalThis.saved = blob) }")
	s.submit("Export…", "Export", "Of", "shop")
	s.api.Delete("/api/policies/shop/big")
	s.api.Delete("/api/queues/shop/orders")
	s.failOver()
	s.open("Import…", "Into", "shop")
	evaluate[chromedp.Void](s.tab, `{ const files = new DataTransfer(), input = document.querySelector('[type=file]');
		files.items.add(new File([saved], 'shop.json')); input.files = files.files; input.dispatchEvent(new Event('input', { bubbles: true })) }`)
	s.sees("queues 1", "Its policies replace those of the same names in shop")
	s.confirm("Import")
	client.Equal(t, "the definitions", s.text("/api/definitions/shop"), before)
}
