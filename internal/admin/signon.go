package admin

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
)

// SignOn is OAuth 2's authorization code flow with PKCE. The browser keeps the state between its two steps, so any node can take each.
type SignOn interface {
	// Begin returns where to send the browser, and the verifier that Finish needs.
	Begin(ctx context.Context, redirect, state string) (address, verifier string, err error)
	// Finish returns the access token for a code.
	Finish(ctx context.Context, redirect, code, verifier string) (token string, err error)
}

// openRoutes need no login. They are by method and path.
var openRoutes = map[string]func(*call) error{
	"GET /login/options": loginOptions,
	"POST /login/begin":  signOnStep(beginSignOn),
	"POST /login/finish": signOnStep(finishSignOn),
}

func loginOptions(c *call) error {
	return reply(c.response, http.StatusOK, map[string]bool{"sign_on": c.options.SignOn != nil, "passwords": !c.options.NoPasswords})
}

// signOnRequest has Code and Verifier only in the second step.
type signOnRequest struct{ Redirect, Code, Verifier string }

func signOnStep(step func(context.Context, SignOn, signOnRequest) (map[string]string, error)) func(*call) error {
	const maxBytes = 16 << 10
	return func(c *call) error {
		if c.options.SignOn == nil {
			return errNotFound
		}
		var request signOnRequest
		if err := json.NewDecoder(http.MaxBytesReader(c.response.writer, c.request.Body, maxBytes)).Decode(&request); err != nil {
			return bodyError(err)
		}
		answer, err := step(c.request.Context(), c.options.SignOn, request)
		if err != nil {
			c.options.Logger.Warn("single sign-on failed", "client", c.request.RemoteAddr, "error", err)
			return &Error{http.StatusBadGateway, "bad_gateway", "The identity provider refused, or does not answer. The broker's log has the cause"}
		}
		return reply(c.response, http.StatusOK, answer)
	}
}

func beginSignOn(ctx context.Context, s SignOn, request signOnRequest) (map[string]string, error) {
	state := rand.Text()
	address, verifier, err := s.Begin(ctx, request.Redirect, state)
	return map[string]string{"address": address, "state": state, "verifier": verifier}, err
}

func finishSignOn(ctx context.Context, s SignOn, request signOnRequest) (map[string]string, error) {
	token, err := s.Finish(ctx, request.Redirect, request.Code, request.Verifier)
	return map[string]string{"token": token}, err
}
