// Package httpauth asks a web service who may log in and what they may do, as RabbitMQ's HTTP backend does.
package httpauth

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/config"
)

const (
	maxConnections = 64
	maxAnswerBytes = 4 << 10
)

// Backend is an auth.Backend.
type Backend struct {
	settings *config.HTTPBackend
	client   *http.Client
	logger   *slog.Logger
}

// New does not reach the service.
func New(settings *config.HTTPBackend, secure *tls.Config, logger *slog.Logger) *Backend {
	transport := &http.Transport{TLSClientConfig: secure, MaxConnsPerHost: maxConnections, MaxIdleConnsPerHost: maxConnections, IdleConnTimeout: time.Minute}
	// A redirection could take a password to another host.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Backend{settings, &http.Client{Transport: transport, Timeout: settings.Timeout, CheckRedirect: stay}, logger}
}

// Authenticate implements auth.Backend. A certified user comes with no password.
func (b *Backend) Authenticate(c auth.Credentials) (*auth.Principal, error) {
	if c.User == "" {
		return nil, fmt.Errorf("http: %w: no user", auth.ErrRefused) // It is a token, and not this service's business.
	}
	form := url.Values{"username": {c.User}}
	if !c.Certified {
		form.Set("password", c.Password)
	}
	allowed, tags, err := b.call(b.settings.UserURL, form)
	if err == nil && !allowed {
		err = auth.ErrRefused
	}
	if err != nil {
		return nil, fmt.Errorf("http: user %q: %w", c.User, err)
	}
	user := asker{b, c.User, c.Address, strings.Join(tags, " ")}
	return auth.NewPrincipal(c.User, auth.Asked(tags, user.ask, b.logger), time.Time{}), nil
}

// asker puts one login's questions.
type asker struct {
	backend             *Backend
	name, address, tags string
}

func (a asker) ask(q auth.Question) (bool, error) {
	settings := a.backend.settings
	address, form := settings.ResourceURL, url.Values{"username": {a.name}, "vhost": {q.VHost}, "tags": {a.tags}}
	if q.Kind == auth.KindVHost {
		address = settings.VHostURL
		form.Set("ip", a.address)
	} else {
		form.Set("resource", q.Kind)
		form.Set("name", q.Name)
		form.Set("permission", q.Right.String())
	}
	if q.Kind == auth.KindTopic {
		address = settings.TopicURL
		form.Set("routing_key", q.Key)
		form.Set("variable_map.username", a.name)
		form.Set("variable_map.vhost", q.VHost)
	}
	if address == "" {
		return false, fmt.Errorf("auth_http has no path for a %s", q.Kind)
	}
	allowed, _, err := a.backend.call(address, form)
	return allowed, err
}

// call returns the verdict, and the words after it.
func (b *Backend) call(address string, form url.Values) (allowed bool, words []string, err error) {
	response, err := b.send(address, form)
	if failure, is := errors.AsType[*url.Error](err); is {
		return false, nil, fmt.Errorf("the service does not answer: %w", failure.Err) // The address may have the password.
	} else if err != nil {
		return false, nil, err
	}
	defer func() { _ = response.Body.Close() }() // It has been read.
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	switch words = strings.Fields(string(body)); {
	case err != nil:
		return false, nil, err
	case response.StatusCode != http.StatusOK && response.StatusCode != http.StatusCreated:
		return false, nil, fmt.Errorf("the service answers %s", response.Status)
	case len(words) == 0 || !strings.EqualFold(words[0], "allow") && !strings.EqualFold(words[0], "deny"):
		return false, nil, errors.New("the service answers neither allow nor deny")
	}
	return strings.EqualFold(words[0], "allow"), words[1:], nil
}

func (b *Backend) send(address string, form url.Values) (*http.Response, error) {
	if b.settings.Method == "post" {
		return b.client.PostForm(address, form)
	}
	if strings.Contains(address, "?") {
		return b.client.Get(address + "&" + form.Encode())
	}
	return b.client.Get(address + "?" + form.Encode())
}
