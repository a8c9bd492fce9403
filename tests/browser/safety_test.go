//go:build external

package browser

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

const markup = `"><img id=made src=x onerror=alert(1)><script>alert(2)</script>&amp;/?#%2F`

func TestNamesAndBodiesStayText(t *testing.T) {
	n := node.Start(t, node.Options{})
	c, api := client.Dial(t, n.URL()), client.API{T: t, URL: n.HTTPURL()}
	c.Declare(markup, nil)
	c.Must(c.ExchangeDeclare(markup, "direct", true, false, false, false, amqp.Table{markup: markup}))
	c.Bind(markup, markup, markup)
	c.Send(markup, markup, amqp.Publishing{Body: []byte("body" + markup), Headers: amqp.Table{
		markup: markup, "x-death": []any{amqp.Table{"reason": amqp.Table{"toString": markup}}},
	}})
	c.Subscribe(markup, markup, nil)
	api.Put(client.Path("vhosts", markup), object{"description": markup})
	api.Put(client.Path("users", markup), object{"password": "p", "tags": markup})
	api.Put(client.Path("policies", "/", markup), object{"pattern": "img", "definition": object{"dead-letter-exchange": markup}})
	api.Put(client.Path("parameters", "shovel", "/", markup), object{"value": object{
		"src-uri": "amqp://", "src-queue": "idle" + markup, "dest-uri": "amqp://", "dest-exchange": markup,
	}})

	b := loggedIn(t, n)
	staysText := func() {
		t.Helper()
		b.sees(markup)
		client.Equal(t, "elements made", evaluate[int](b, "document.querySelectorAll('#made, body script').length"), 0)
	}
	for _, page := range []string{"queues", about("queue", markup), "exchanges", about("exchange", markup), "links", "policies", "users", "vhosts", "audit", about("messages", markup)} {
		b.visit(page)
		staysText()
	}
	b.press("View message 1")
	b.sees("Properties", "body"+markup)
	staysText()
}

// A browser would turn the path that purges "." into the one that deletes "contents".
func TestDotNamesAreRefused(t *testing.T) {
	b := loggedIn(t, node.Start(t, node.Options{}))
	evaluate[chromedp.Void](b, "location.hash = "+quote("#/"+about("queue", ".")))
	b.sees(`cannot address the name "."`)
}

func TestCrossSitePostIsRefused(t *testing.T) {
	n := node.Start(t, node.Options{})
	c, b := client.Dial(t, n.URL()), loggedIn(t, n, http.StatusForbidden, http.StatusNotFound)
	c.Declare("q", nil)
	c.Fill("q", "kept")
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `<!doctype html><form method=post enctype=text/plain action="%s/api/messages/%%2F/q/delete">
			<input type=hidden name='{"all":true,"pad":"' value='"}'><button>Send</button></form>`, n.HTTPURL())
	}))
	defer other.Close()
	b.do(chromedp.Navigate(strings.Replace(other.URL, "127.0.0.1", "localhost", 1)))
	b.press("Send")
	b.sees("Cross-site request refused")
	c.Holds("q", "kept")
}
