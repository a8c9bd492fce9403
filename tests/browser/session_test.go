//go:build external

package browser

import (
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/warrenmq/warren/tests/internal/node"
)

func TestALoginEndsAfterItsTimeout(t *testing.T) {
	b := loggedIn(t, node.Start(t, node.Options{Config: "management.login_session_timeout = 5\n"}))
	evaluate[chromedp.Void](b, "{ const later = Date.now() + 5 * 60_000; Date.now = () => later }")
	b.sees("Log in to Warren")
}
