package logins

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// service knows one user, who may use the names and keys that begin with "a". While it hangs, it says so for each request.
type service struct {
	*httptest.Server
	logins atomic.Int64
	hangs  atomic.Bool
	hung   chan struct{}
}

const servicePassword = "p&ss word"

func startService(t *testing.T) *service {
	s := &service{hung: make(chan struct{}, 100)}
	s.Server = httptest.NewServer(s)
	t.Cleanup(s.Close)
	return s
}

func (s *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, isOwn := r.FormValue("name"), r.FormValue("username") == "ann"
	if s.hangs.Load() {
		s.hung <- struct{}{}
		<-r.Context().Done()
		return
	}
	verdict := "deny"
	switch path := r.URL.Path; {
	case path == "/user" && s.logins.Add(1) > 0 && isOwn && r.FormValue("password") == servicePassword:
		verdict = "allow management\n"
	case path == "/vhost" && r.FormValue("vhost") == "/" && r.FormValue("ip") == "127.0.0.1" && r.FormValue("tags") == "management",
		path == "/resource" && strings.HasPrefix(name, "a") && (r.FormValue("resource") == "queue" || r.FormValue("permission") == "write"),
		path == "/topic" && name == "amq.topic" && strings.HasPrefix(r.FormValue("routing_key"), "a"):
		verdict = "ALLOW"
	}
	_, _ = fmt.Fprint(w, verdict)
}

func (s *service) config() string {
	return fmt.Sprintf("auth_http.user_path = %s/user\nauth_http.vhost_path = %[1]s/vhost\n"+
		"auth_http.resource_path = %[1]s/resource\nauth_http.topic_path = %[1]s/topic\n", s.URL)
}

func TestAServiceDecides(t *testing.T) {
	t.Parallel()
	for _, method := range []string{"get", "post"} {
		s := startService(t)
		n := node.Start(t, node.Options{Config: s.config() + "auth_backends.1 = http\nauth_http.http_method = " + method})
		client.Equal(t, "a wrong password, and a stored user", logsIn(n.URL(), "ann", "x") || logsIn(n.URL(), "guest", "guest"), false)
		c := client.Dial(t, as(n.URL(), "ann", servicePassword))
		got := []bool{allowed(c, declaring("a")), allowed(c, declaring("b")), allowed(c, publishing("amq.topic", "a")), allowed(c, publishing("amq.topic", "b"))}
		client.Equal(t, "her rights", got, []bool{true, false, true, false})
		client.API{T: t, URL: as(n.HTTPURL(), "ann", servicePassword)}.Get(client.Path("messages", "/", "a"))
		s.Close()
		client.Equal(t, "a login while it is down", logsIn(n.URL(), "ann", servicePassword), false)
		client.Eventually(t, "the log says why", func() bool { return strings.Contains(n.Log(), "does not answer") })
		client.Equal(t, "the password is in the log", strings.Contains(n.Log(), "p%26ss") || strings.Contains(n.Log(), servicePassword), false)
	}
}

func TestAServiceIsToldTheAddressBehindAProxy(t *testing.T) {
	t.Parallel()
	n := node.Start(t, node.Options{Config: startService(t).config() + "auth_backends.1 = http\nproxy_protocol = true\ntrusted_proxies.1 = 127.0.0.1"})
	for address, admitted := range map[string]bool{"127.0.0.1": true, "192.0.2.1": false} {
		_, err := amqp.DialConfig(as(n.URL(), "ann", servicePassword), amqp.Config{Dial: func(network, to string) (net.Conn, error) {
			socket, err := net.Dial(network, to)
			if err == nil {
				_, err = fmt.Fprintf(socket, "PROXY TCP4 %s 127.0.0.1 1000 5672\r\n", address)
			}
			return socket, err
		}})
		client.Equal(t, "a login from "+address, err == nil, admitted)
	}
}

func TestAServiceThatHangsDisturbsNobodyElse(t *testing.T) {
	t.Parallel()
	s := startService(t)
	n := node.Start(t, node.Options{Config: s.config() + "auth_backends.1 = internal\nauth_backends.2 = http\nauth_http.request_timeout = 1h"})
	c, waiting := client.Dial(t, as(n.URL(), "ann", servicePassword)), client.Dial(t, as(n.URL(), "ann", servicePassword))
	c.Declare("a", nil)
	c.Fill("a", "before")
	waiting.Declare("another", nil)
	s.hangs.Store(true)
	defer n.Kill()
	go func() {
		_, _ = waiting.QueueDeclare("another", true, false, false, false, amqp.Table{"x-dead-letter-exchange": "unasked"})
	}()
	go logsIn(n.URL(), "ann", servicePassword)
	client.Receive(t, s.hung)
	client.Receive(t, s.hung)

	c.Fill("a", "meanwhile")
	stored := client.Dial(t, n.URL())
	stored.Declare("b", nil)
	stored.Holds("a", "before", "meanwhile")
}

func TestACacheSparesTheService(t *testing.T) {
	t.Parallel()
	s := startService(t)
	n := node.Start(t, node.Options{Config: s.config() + "auth_backends.1 = cache\nauth_cache.cached_backend = http\nauth_cache.cache_ttl = 1h"})
	for _, password := range []string{servicePassword, "wrong", servicePassword, "wrong"} {
		client.Equal(t, "the login", logsIn(n.URL(), "ann", password), password == servicePassword)
	}
	client.Equal(t, "the service's logins", s.logins.Load(), 3)
}

func TestAServiceSaysWhoAndTheStoredUserWhat(t *testing.T) {
	t.Parallel()
	s := startService(t)
	n := node.Start(t, node.Options{Config: s.config() + "auth_backends.10 = internal\nauth_backends.9.authn = http\nauth_backends.9.authz = internal"})
	client.Equal(t, "a login with no stored user", logsIn(n.URL(), "ann", servicePassword), false)
	api := client.API{T: t, URL: n.HTTPURL()}
	api.Put("/api/users/ann", client.Object{"password_hash": "", "tags": "monitoring"})
	api.Put(client.Path("permissions", "/", "ann"), client.Object{"configure": "^b", "write": "", "read": ""})
	c := client.Dial(t, as(n.URL(), "ann", servicePassword))
	client.Equal(t, "her rights", []bool{allowed(c, declaring("a")), allowed(c, declaring("b"))}, []bool{false, true})
	tags := client.API{T: t, URL: as(n.HTTPURL(), "ann", servicePassword)}.Get("/api/whoami")["tags"]
	client.Equal(t, "her tags", fmt.Sprint(tags), "[management monitoring]")
}
