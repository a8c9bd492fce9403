//go:build external

package browser

import (
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

func startProvider(t *testing.T, address string, n *node.Node) {
	provider := exec.CommandContext(t.Context(), "node", "testdata/provider.mjs", address, "http://"+n.Address("http"))
	if err := provider.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = provider.Wait() }) // It is killed.
	client.Eventually(t, "the provider listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}

func TestSingleSignOn(t *testing.T) {
	t.Parallel()
	address := node.ReserveAddress(t)
	n := node.Start(t, node.Options{Config: `auth_backends.1 = oauth2
		auth_oauth2.resource_server_id = rabbitmq
		management.oauth_enabled = true
		management.oauth_disable_basic_auth = true
		management.oauth_client_id = warren-ui
		management.oauth_client_secret = secret
		management.oauth_scopes = openid rabbitmq.tag:management rabbitmq.read:*/*
		auth_oauth2.issuer = http://` + address})
	b := openTab(t, n, http.StatusBadGateway, http.StatusNotFound)
	b.press("Log in with single sign-on")
	b.sees("does not answer")
	b.await("!document.querySelector('input')")

	startProvider(t, address, n)
	b.do(chromedp.Navigate(b.origin + "/js/oidc-oauth/login-callback.html?code=planted&state=guessed"))
	b.sees("did not begin in this tab")
	b.do(chromedp.Navigate(b.origin + "/#/queues"))
	b.press("Log in with single sign-on")
	b.await("(document.querySelector('[name=login]').value = 'ann') && (document.querySelector('[name=password]').focus(), true)")
	b.do(chromedp.KeyEvent("any" + kb.Enter))
	b.press("Continue")
	b.await("location.hash === '#/queues' && document.body.innerText.includes('ann')")

	token := strings.TrimPrefix(evaluate[string](b, "sessionStorage.getItem('warren.authorization')"), "Bearer ")
	client.Dial(t, (&url.URL{Scheme: "amqp", User: url.UserPassword("", token), Host: n.Address("amqp")}).String())
}
