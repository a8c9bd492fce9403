//go:build external

package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/warrenmq/warren/tests/internal/node"
)

const patience = 20 * time.Second

// scope is what a user can reach: the open dialog, or else the page.
const scope = `(document.querySelector('dialog[open]') ?? document.body)`

// tab is a browser showing one node's interface. Whatever it logs fails the
// test, CSP violations included, but for the HTTP statuses that the test allows.
type tab struct {
	t      testing.TB
	ctx    context.Context
	origin string
}

func openTab(t testing.TB, n *node.Node, allowedStatuses ...int) *tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.NoSandbox, chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"))
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	b := &tab{t, ctx, "http://" + n.Address("http")}
	messages := chromedp.Console(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.Type != "debug" && !reportsStatus(message.Text, allowedStatuses) {
				t.Errorf("the console has: %s (%s:%d)", message.Text, message.URL, message.Line+1)
			}
		}
	})
	t.Cleanup(func() { cancel(); release(); watcher.Wait() })
	b.do(chromedp.EmulateViewport(1360, 860), chromedp.Navigate(b.origin))
	return b
}

func reportsStatus(text string, statuses []int) bool {
	for _, status := range statuses {
		if strings.Contains(text, fmt.Sprint("responded with a status of ", status)) {
			return true
		}
	}
	return false
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func evaluate[T any](b *tab, script string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
	if err != nil {
		b.t.Fatalf("%s: %v", script, err)
	}
	return value
}

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

// await waits until a script's value is truthy. It may fail meanwhile, as during a navigation.
func (b *tab) await(script string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if holds, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+script+")")); holds {
			return
		}
	}
	b.t.Fatalf("never true: %s\nthe page says:\n%.2000s", script, evaluate[string](b, scope+`.innerText.replace(/\s+/g, ' ')`))
}

func (b *tab) awaitRows(n int) {
	b.t.Helper()
	b.await(fmt.Sprint("document.querySelectorAll('tbody tr').length === ", n))
}

// focus finds a control by the name that a screen reader gives it.
func (b *tab) focus(name string) {
	b.t.Helper()
	b.await(`[...` + scope + `.querySelectorAll('a, button, input, select, textarea')].filter((e) =>
		(e.ariaLabel ?? (e.labels?.[0]?.querySelector('span') ?? e.labels?.[0] ?? e).textContent) === ` + quote(name) + `)
		.some((e) => (e.focus(), e.select?.(), document.activeElement === e))`)
}

// press, tick and enter use the keyboard, so every test also shows that no mouse is needed.
func (b *tab) press(name string) {
	b.t.Helper()
	b.focus(name)
	b.do(chromedp.KeyEvent(kb.Enter))
}

func (b *tab) tick(name string) {
	b.t.Helper()
	b.enter(name, " ")
}

func (b *tab) enter(name, text string) {
	b.t.Helper()
	b.focus(name)
	b.do(chromedp.KeyEvent(text))
}

// choose picks the option of a list whose text begins so.
func (b *tab) choose(name, option string) {
	b.t.Helper()
	b.focus(name)
	evaluate[chromedp.Void](b, `{ const list = document.activeElement;
		list.value = [...list.options].find((o) => o.text.startsWith(`+quote(option)+`)).value;
		for (const type of ['input', 'change']) list.dispatchEvent(new Event(type, { bubbles: true })) }`)
}

// value is what a control holds.
func (b *tab) value(name string) string {
	b.t.Helper()
	b.focus(name)
	return evaluate[string](b, "document.activeElement.value")
}

// set adds one of a form's known settings, and types its value.
func (b *tab) set(label, text string) {
	b.t.Helper()
	b.choose("Setting to add", label)
	b.press("Add setting")
	b.do(chromedp.KeyEvent(text))
}

// open opens a dialog, and fills in pairs of label and text.
func (b *tab) open(opener string, fields ...string) {
	b.t.Helper()
	b.press(opener)
	b.await("document.querySelector('dialog[open] form')")
	for i := 0; i < len(fields); i += 2 {
		b.enter(fields[i], fields[i+1])
	}
}

// confirm presses a dialog's button, and waits for it to close.
func (b *tab) confirm(name string) {
	b.t.Helper()
	b.press(name)
	b.await("!document.querySelector('dialog')")
}

// refused presses a dialog's button, sees why that fails, and cancels.
func (b *tab) refused(name, reason string) {
	b.t.Helper()
	b.press(name)
	b.await("document.querySelector('dialog .problem').textContent.includes(" + quote(reason) + ")")
	b.confirm("Cancel")
}

// sees waits for a text, whatever space or lines lie between its words.
func (b *tab) sees(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.await(scope + `.innerText.replace(/\s+/g, ' ').includes(` + quote(text) + ")")
	}
}

// submit opens a dialog, fills in pairs of label and text, confirms, and waits for it to close.
func (b *tab) submit(opener, confirm string, fields ...string) {
	b.t.Helper()
	b.open(opener, fields...)
	b.confirm(confirm)
}

func (b *tab) logIn(user, password string) {
	b.t.Helper()
	b.enter("Username", user)
	b.enter("Password", password+kb.Enter)
}

func loggedIn(t testing.TB, n *node.Node, allowedStatuses ...int) *tab {
	b := openTab(t, n, allowedStatuses...)
	address, _ := url.Parse(n.HTTPURL())
	password, _ := address.User.Password()
	b.logIn(address.User.Username(), password)
	b.sees("Message rates")
	return b
}

// visit goes to another page, and waits until it is drawn.
func (b *tab) visit(page string) {
	b.t.Helper()
	evaluate[chromedp.Void](b, "document.querySelector('main').replaceChildren(); location.hash = "+quote("#/"+page))
	b.await("document.querySelector('main h1')")
}

func about(page, name string) string { return aboutIn("/", page, name) }

func aboutIn(vhost, page, name string) string {
	return page + "?" + url.Values{"vhost": {vhost}, "name": {name}}.Encode()
}
