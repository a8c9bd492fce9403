package definitions

import (
	"log/slog"
	"strings"

	"github.com/warrenmq/warren/internal/meta"
)

const noFederation = "Warren does not run federation"

// inactiveComponents are stored and exported, but nothing acts on them.
var inactiveComponents = map[string]string{
	"shovel":                  "Warren does not run shovels",
	"federation-upstream":     noFederation,
	"federation-upstream-set": noFederation,
}

// InactiveReason says why a parameter, or a part of a policy, has no effect.
// It is empty if all of it has, and never quotes a value, which may hold a password.
func InactiveReason(p *meta.Parameter) string {
	if p.Component != meta.PolicyComponent && p.Component != meta.OperatorPolicyComponent {
		return inactiveComponents[p.Component]
	}
	var keys []string
	for _, field := range PolicyOf(p).Definition {
		if strings.HasPrefix(field.Name, "federation-") {
			keys = append(keys, field.Name)
		}
	}
	if len(keys) == 0 {
		return ""
	}
	return strings.Join(keys, ", ") + ": " + noFederation
}

// LogInactive warns of an entity that is stored but has no effect, or not all of it.
func LogInactive(logger *slog.Logger, entity meta.Entity) {
	if p, isParameter := entity.(*meta.Parameter); isParameter {
		if reason := InactiveReason(p); reason != "" {
			logger.Warn("stored but inactive", "component", p.Component, "vhost", p.VHost, "name", p.Name, "reason", reason)
		}
	}
}
