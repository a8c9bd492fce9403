//go:build external

package browser

import (
	"net/http"
	"strings"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func TestOperatingLinks(t *testing.T) {
	n, far := node.Start(t, node.Options{}), node.Start(t, node.Options{})
	c, api := client.Dial(t, n.URL()), client.API{T: t, URL: n.HTTPURL()}
	c.Declare("orders", nil)
	c.Fill("orders", "first", "second")
	b := loggedIn(t, n, http.StatusBadRequest)
	b.press("Links")

	b.press("Add shovel")
	b.enter("Name", "incomplete")
	b.press("Save")
	b.sees("src-queue")
	b.press("Cancel")
	b.await("!document.querySelector('dialog')")
	b.submit("Add shovel", "Save", "Name", "to-archive", "Source queue", "orders", "Destination URI", far.URL(), "Destination queue", "archive")
	b.await(`/to-archive[^]*running\s+\S+\s+2\s/.test(document.querySelector('tbody').innerText)`)
	client.Dial(t, far.URL()).Holds("archive", "first", "second")

	wrong := strings.Replace(far.URL(), "guest:guest", "guest:hunter2", 1)
	b.submit("Add shovel", "Save", "Name", "from-branch", "Source URI", wrong, "Source queue", "returns", "Destination queue", "orders")
	b.submit("Add upstream", "Save", "Name", "branch", "URI", wrong)
	b.submit("Add upstream", "Save", "Name", "head-office", "URI", far.URL(), "Other keys (JSON)", `{"max-hops": 2}`)
	api.Put("/api/policies/%2F/federated", object{"pattern": `^amq\.topic$`, "definition": object{"federation-upstream-set": "all"}})
	b.sees("terminated", "max-hops 2")
	b.await(`/branch[^]*error[^]*head-office[^]*running/.test(document.querySelector('[data-key="Federation links"]').innerText)`)
	client.Equal(t, "a password is in the page", evaluate[bool](b, "/hunter2|guest:guest/.test(document.body.outerHTML)"), false)

	for _, name := range []string{"to-archive", "amq.topic from head-office"} {
		b.press("Restart " + name)
		b.sees("Restarted " + name)
	}
	b.submit("Delete from-branch", "Delete")
	b.submit("Delete branch", "Delete")
	b.awaitRows(3)
}

func TestEachTagSeesItsPartOfLinks(t *testing.T) {
	n := node.Start(t, node.Options{})
	api := client.API{T: t, URL: n.HTTPURL()}
	api.Put("/api/parameters/shovel/%2F/s", object{"value": object{"src-uri": "amqp://", "src-queue": "a", "dest-uri": "amqp://", "dest-queue": "b"}})
	for tag, want := range map[string]struct{ text, buttons string }{
		"monitoring": {"running", "Restart"}, "policymaker": {"src-queue a", "Add shovel,Delete,Add upstream"},
	} {
		api.Put("/api/users/"+tag, object{"password": "p", "tags": tag})
		api.Put("/api/permissions/%2F/"+tag, object{"configure": "", "write": "", "read": ""})
		b := openTab(t, n)
		b.logIn(tag, "p")
		b.press("Links")
		b.sees(want.text)
		client.Equal(t, "the buttons of "+tag, evaluate[string](b, "[...document.querySelectorAll('main button')].map((e) => e.textContent).join()"), want.buttons)
	}
}

func TestEveryNodeShowsAndRestartsALink(t *testing.T) {
	members := formCluster(t, 300_000)
	members[0].API().Put("/api/parameters/shovel/%2F/s", object{"value": object{"src-uri": "amqp://", "src-queue": "a", "dest-uri": "amqp://", "dest-queue": "b"}})
	for _, m := range members {
		b := loggedIn(t, m.Node)
		b.press("Links")
		b.sees("running", "warren-")
		b.awaitRows(1)
		b.press("Restart s")
		b.sees("Restarted s")
	}
}
