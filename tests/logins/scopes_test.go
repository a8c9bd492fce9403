package logins

import (
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
)

// scopeConfig has the issuer's key in a file, for Warren and RabbitMQ alike.
func scopeConfig(i *issuer) string {
	path := filepath.Join(i.t.TempDir(), "key.pem")
	must(i.t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: i.publicKey()}), 0o644))
	return `auth_backends.1 = rabbit_auth_backend_oauth2
auth_oauth2.resource_server_id = rabbitmq
auth_oauth2.additional_scopes_key = roles realm_access.roles
auth_oauth2.preferred_username_claims.1 = email
auth_oauth2.preferred_username_claims.2 = sub
auth_oauth2.preferred_username_claims.3 = client_id
auth_oauth2.scope_aliases.worker = rabbitmq.configure:*/orders.* rabbitmq.tag:management
auth_oauth2.scope_aliases.1.alias = api://sender
auth_oauth2.scope_aliases.1.scope = rabbitmq.write:*/amq.direct
auth_oauth2.signing_keys.main = ` + path + "\n"
}

// rightsOf lists what a token lets a client do, of a fixed set.
func rightsOf(t *testing.T, amqpURL, httpURL, token string) string {
	var rights []string
	if logsIn(amqpURL, "ignored", token) {
		c := client.Dial(t, as(amqpURL, "ignored", token))
		rights = append(rights, "enter")
		for _, try := range []struct {
			name string
			work func(*amqp.Channel) error
		}{
			{"orders", declaring("orders.new")}, {"own", declaring("ann-q")}, {"spaced", declaring("a b*")},
			{"direct", publishing("amq.direct", "k")}, {"default", publishing("", "k")},
			{"eu", publishing("amq.topic", "eu.paris")}, {"us", publishing("amq.topic", "us.reno")},
		} {
			if allowed(c, try.work) {
				rights = append(rights, try.name)
			}
		}
	}
	api := client.API{T: t, URL: as(httpURL, "", token)}
	if status, _ := api.Do("GET", "/api/whoami", nil); status == 200 {
		rights = append(rights, "api="+api.Get("/api/whoami")["name"].(string))
	}
	return strings.Join(rights, " ")
}

func checkScopes(t *testing.T, i *issuer, amqpURL, httpURL string) {
	type claims = client.Object
	for _, c := range []struct {
		claims claims
		want   string
	}{
		{nil, "enter orders own spaced direct default eu us"},
		{claims{"scope": "openid billing.configure:*/*"}, ""},
		{claims{"scope": "rabbitmq.configure:other/*"}, ""},
		{claims{"scope": []string{"rabbitmq.configure:%2F/orders.*", "rabbitmq.write:%2f/amq.default"}}, "enter orders default"},
		{claims{"scope": "rabbitmq.configure:*/*r*s*w"}, "enter orders"},
		{claims{"scope": "rabbitmq.configure:*/orders"}, "enter"},
		{claims{"scope": "rabbitmq.configure:*/a%20b%2A"}, "enter spaced"},
		{claims{"scope": "rabbitmq.configure:*/a+b*"}, "enter spaced"},
		{claims{"scope": "rabbitmq.configure:*/{sub}-*"}, "enter own"},
		{claims{"scope": "rabbitmq.write:*/*"}, "enter direct default"},
		{claims{"scope": "rabbitmq.write:*/amq.topic/eu.*"}, "enter eu"},
		{claims{"scope": "worker api://sender"}, "enter orders direct api=ann"},
		{claims{"scope": nil, "roles": []string{"worker"}, "email": "ann@example.com"}, "enter orders api=ann@example.com"},
		{claims{"scope": nil, "realm_access": claims{"roles": []string{"rabbitmq.write:*/amq.direct"}}}, "enter direct"},
		{claims{"scope": nil, "roles": claims{"rabbitmq": "write:*/amq.direct"}}, "enter direct"},
		{claims{"scope": nil, "authorization": claims{"permissions": []claims{{"scopes": []string{"rabbitmq.write:*/amq.direct"}}}}}, "enter direct"},
		{claims{"scope": "rabbitmq.tag:monitoring", "sub": nil, "client_id": "probe", "aud": []string{"other", "rabbitmq"}}, "api=probe"},
		{claims{"aud": "other"}, ""},
	} {
		if got := rightsOf(t, amqpURL, httpURL, i.token(c.claims)); got != c.want {
			t.Errorf("%v gives %q, want %q", c.claims, got, c.want)
		}
	}
}

func TestScopes(t *testing.T) {
	t.Parallel()
	i := startIssuer(t)
	n := node.Start(t, node.Options{Config: scopeConfig(i)})
	checkScopes(t, i, n.URL(), n.HTTPURL())
	wild := i.token(client.Object{"scope": "rabbitmq.configure:*/{sub}", "sub": "*"})
	client.Equal(t, "the rights of a claim with a star", rightsOf(t, n.URL(), n.HTTPURL(), wild), "enter")
}
