//go:build external

package logins

import (
	"testing"

	"github.com/warrenmq/warren/tests/internal/rabbit"
)

func TestTheSameTokensGetTheSameRightsOnRabbitMQ(t *testing.T) {
	t.Parallel()
	i := startIssuer(t)
	r := rabbit.Start(t, rabbit.V4, rabbit.Options{Plugins: []string{"rabbitmq_auth_backend_oauth2"}, Config: scopeConfig(i)})
	checkScopes(t, i, r.URL(), r.HTTPURL())
}
