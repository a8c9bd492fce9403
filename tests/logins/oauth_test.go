package logins

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

const everything = "rabbitmq.configure:*/* rabbitmq.write:*/*/* rabbitmq.read:*/*/*"

// issuer is an identity provider that has one key at a time.
type issuer struct {
	*httptest.Server
	t   *testing.T
	key atomic.Pointer[rsa.PrivateKey]
}

func startIssuer(t *testing.T) *issuer {
	i := &issuer{t: t}
	i.rotate()
	i.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(client.Object{"issuer": i.URL, "jwks_uri": i.URL, "keys": []jose.JSONWebKey{{Key: i.key.Load().Public()}}})
	}))
	t.Cleanup(i.Close)
	return i
}

func (i *issuer) rotate() {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(i.t, err)
	i.key.Store(key)
}

func (i *issuer) config() string {
	return "auth_backends.1 = oauth2\nauth_backends.2 = internal\nauth_oauth2.resource_server_id = rabbitmq\nauth_oauth2.issuer = " + i.URL + "\n"
}

// payload leaves out the claims that are nil.
func (i *issuer) payload(changes client.Object) []byte {
	claims := client.Object{"iss": i.URL, "aud": "rabbitmq", "sub": "ann", "exp": time.Now().Add(time.Hour).Unix(), "scope": everything}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	payload, err := json.Marshal(claims)
	must(i.t, err)
	return payload
}

func (i *issuer) sign(key jose.SigningKey, changes client.Object) string {
	signer, err := jose.NewSigner(key, new(jose.SignerOptions).WithHeader("kid", "main"))
	must(i.t, err)
	signed, err := signer.Sign(i.payload(changes))
	must(i.t, err)
	token, err := signed.CompactSerialize()
	must(i.t, err)
	return token
}

func (i *issuer) token(changes client.Object) string {
	return i.sign(jose.SigningKey{Algorithm: jose.RS256, Key: i.key.Load()}, changes)
}

func (i *issuer) publicKey() []byte {
	der, err := x509.MarshalPKIXPublicKey(i.key.Load().Public())
	must(i.t, err)
	return der
}

func TestBadTokensAreRefused(t *testing.T) {
	t.Parallel()
	i, encode := startIssuer(t), base64.RawURLEncoding.EncodeToString
	n := node.Start(t, node.Options{Config: i.config() + "auth_oauth2.algorithms.1 = RS256"})
	if !logsIn(n.URL(), "", i.token(nil)) || !logsIn(n.URL(), "guest", "guest") {
		t.Fatal("a good token, or the next backend's password, was refused")
	}
	for name, token := range map[string]string{
		"expired":                   i.token(client.Object{"exp": time.Now().Unix() - 1}),
		"never expiring":            i.token(client.Object{"exp": nil}),
		"not yet valid":             i.token(client.Object{"nbf": time.Now().Add(time.Hour).Unix()}),
		"for another audience":      i.token(client.Object{"aud": "billing"}),
		"from another issuer":       i.token(client.Object{"iss": "https://example.com"}),
		"from no issuer":            i.token(client.Object{"iss": nil}),
		"unsigned":                  encode([]byte(`{"alg":"none"}`)) + "." + encode(i.payload(nil)) + ".",
		"keyed with the public key": i.sign(jose.SigningKey{Algorithm: jose.HS256, Key: i.publicKey()}, nil),
		"of an unlisted algorithm":  i.sign(jose.SigningKey{Algorithm: jose.PS256, Key: i.key.Load()}, nil),
		"signed by a stranger":      startIssuer(t).token(client.Object{"iss": i.URL}),
	} {
		if logsIn(n.URL(), "ann", token) || strings.Contains(n.Log(), token) {
			t.Errorf("a token that is %s was taken, or logged", name)
		}
	}
}

func TestKeysRotateAndOutlastTheirProvider(t *testing.T) {
	t.Parallel()
	i := startIssuer(t)
	n, old := node.Start(t, node.Options{Config: i.config()}), i.token(nil)
	client.Equal(t, "the first key", logsIn(n.URL(), "", old), true)
	i.rotate()
	client.Equal(t, "the next key", logsIn(n.URL(), "", i.token(nil)), true)
	i.Close()
	client.Equal(t, "the withdrawn key", logsIn(n.URL(), "", old), false)
	client.Equal(t, "a known key while the provider is down", logsIn(n.URL(), "", i.token(nil)), true)
	n.Restart()
	client.Equal(t, "a stored user after a boot without the provider", logsIn(n.URL(), "guest", "guest"), true)
}

func TestATokenIsRenewedOrEnds(t *testing.T) {
	t.Parallel()
	i := startIssuer(t)
	n := node.Start(t, node.Options{Config: i.config()})
	soon := client.Object{"exp": time.Now().Unix() + 4}
	renewed := client.Dial(t, as(n.URL(), "", i.token(soon)))
	renewed.Declare("q", nil)
	renewed.Subscribe("q", "reader", nil)
	cancelled := renewed.NotifyCancel(make(chan string, 1))
	must(t, renewed.Conn.UpdateSecret(i.token(client.Object{"scope": "rabbitmq.configure:*/*"}), "renewal"))
	client.Equal(t, "the consumer that may no longer read", client.Receive(t, cancelled), "reader")

	soon["exp"] = soon["exp"].(int64) + 1
	ending := client.Dial(t, as(n.URL(), "", i.token(soon)))
	if reason := client.Receive(t, ending.Conn.NotifyClose(make(chan *amqp.Error, 1))); !strings.Contains(reason.Reason, "credential expired") {
		t.Errorf("it was closed with %v", reason)
	}
	client.Equal(t, "declaring with the new token", allowed(renewed, declaring("q")), true)
	client.Equal(t, "publishing with it", allowed(renewed, publishing("", "q")), false)
	client.Equal(t, "a token of another user", client.Code(renewed.Conn.UpdateSecret(i.token(client.Object{"sub": "bob"}), "renewal")), amqp.NotAllowed)
}

// The token's subject is the name of a stored administrator, whose rights it must not get on any node.
func TestATokenIsNotTheStoredUserOfItsName(t *testing.T) {
	t.Parallel()
	i, members := startIssuer(t), node.NewMembers(t, "a", "b")
	for _, m := range members {
		m.Options.Config += i.config()
	}
	node.Form(members...)
	c := members[0].Dial()
	for _, queue := range []string{"mine", "secret"} {
		c.Declare(queue, nil)
		c.Fill(queue, queue)
	}
	c.Bind("secret", "amq.topic", "#")
	scope := "rabbitmq.tag:policymaker rabbitmq.read:*/mine rabbitmq.write:*/amq.topic/open"
	api := client.API{T: t, URL: as(members[1].HTTPURL(), "", i.token(client.Object{"sub": "guest", "scope": scope}))}
	refused := func(method, path string, body client.Object) {
		t.Helper()
		if status, answer := api.Do(method, path, body); status != http.StatusUnauthorized {
			t.Errorf("%s %s %v: %d %s", method, path, body, status, answer)
		}
	}
	move := client.Path("messages", "/", "mine", "move")
	refused("GET", client.Path("messages", "/", "secret"), nil)
	refused("POST", move, client.Object{"all": true, "queue": "secret"})
	refused("POST", move, client.Object{"all": true, "exchange": "amq.topic"})
	refused("POST", move, client.Object{"all": true, "exchange": "amq.topic", "routing_key": "closed"})
	refused("PUT", client.Path("parameters", "shovel", "/", "s"), client.Object{"value": client.Object{
		"src-uri": "amqp://", "src-queue": "secret", "dest-uri": "amqp://", "dest-queue": "mine",
	}})
	api.Succeed("POST", move, client.Object{"all": true, "exchange": "amq.topic", "routing_key": "open"})
	c.Holds("secret", "secret", "mine")
	client.Equal(t, "is_internal_user", api.Get("/api/whoami")["is_internal_user"], any(false))
}
