package admin

import (
	"net/http"
	"slices"

	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
)

// FeatureFlag is one of RabbitMQ's flags whose feature Warren has. None can be off.
type FeatureFlag struct {
	Name        string `json:"name"`
	Description string `json:"desc"`
	DocURL      string `json:"doc_url"`
	State       string `json:"state"`
	Stability   string `json:"stability"`
	ProvidedBy  string `json:"provided_by"`
}

func featureFlags() []FeatureFlag {
	flag := func(name, description string) FeatureFlag {
		return FeatureFlag{Name: name, Description: description, State: "enabled", Stability: "required", ProvidedBy: "warren"}
	}
	return []FeatureFlag{
		flag("detailed_queues_endpoint", "GET /api/queues/detailed"),
		flag("drop_unroutable_metric", "Counts of dropped unroutable messages"),
		flag("empty_basic_get_metric", "Counts of basic.get on empty queues"),
		flag("implicit_default_bindings", "The default exchange's bindings are not stored"),
		flag("quorum_queue", "Queues of the type quorum"),
		flag("user_limits", "Limits on a user's connections and channels"),
		flag("virtual_host_metadata", "Descriptions and tags of virtual hosts"),
	}
}

func listFeatureFlags(c *call) error { return replyList(c, featureFlags(), "") }

func enableFeatureFlag(c *call) error {
	if !slices.ContainsFunc(featureFlags(), func(f FeatureFlag) bool { return f.Name == c.path.name }) {
		return badRequest("unsupported")
	}
	return c.response.noContent()
}

// listNothing serves the lists of UI extensions and deprecated features, as Warren has neither.
func listNothing(c *call) error { return replyList(c, []struct{}{}, "") }

func getAuthSettings(c *call) error {
	return reply(c.response, http.StatusOK, map[string]bool{"oauth_enabled": c.options.SignOn != nil})
}

func getVersion(c *call) error { return reply(c.response, http.StatusOK, broker.RabbitMQVersion) }

func hashPassword(c *call) error {
	hash, err := auth.HashPassword("", c.path.name)
	if err != nil {
		return err
	}
	return reply(c.response, http.StatusOK, map[string]string{"ok": hash})
}
