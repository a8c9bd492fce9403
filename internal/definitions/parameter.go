package definitions

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/warrenmq/warren/internal/meta"
)

// limitsName is the name of the one parameter that holds a virtual host's limits.
const limitsName = "limits"

// ClusterID names the global parameter that tells one cluster from another, and marks its first boot as done.
const ClusterID = "internal_cluster_id"

// loadedHash names the global parameter that holds the hash of the definitions last loaded at boot.
const loadedHash = "imported_definition_hash_value"

// IsInternal reports whether a global parameter is about one cluster's own state, and so is neither exported nor imported.
func IsInternal(name string) bool { return name == ClusterID || name == loadedHash }

// The components whose parameters define links.
const (
	Shovel      = "shovel"
	Upstream    = "federation-upstream"
	UpstreamSet = "federation-upstream-set"
)

// IsLink reports whether a component's parameters define links, and so may hold passwords.
func IsLink(component string) bool {
	return component == Shovel || component == Upstream || component == UpstreamSet
}

// Parameter is a named JSON value. A global one has no virtual host and no component.
type Parameter struct {
	VHost     Text            `json:"vhost,omitempty"`
	Component string          `json:"component,omitempty"`
	Name      Text            `json:"name"`
	Value     json.RawMessage `json:"value"`
	// User defined a link, which has no more than that user's permissions. An export
	// has it so that importing it again does not give the link every permission.
	User Text `json:"user,omitempty"`
	// Stopped is set for a link that was restored from a backup, and has not been started.
	Stopped bool `json:"stopped,omitempty"`
}

// ParameterOf returns a parameter's entry.
func ParameterOf(p *meta.Parameter) Parameter {
	return Parameter{VHost: Text(p.VHost), Component: p.Component, Name: Text(p.Name), Value: json.RawMessage(p.JSON), User: Text(p.User), Stopped: p.Stopped}
}

// GlobalEntity converts the entry of a global parameter.
func (p Parameter) GlobalEntity() (*meta.Parameter, error) {
	var value bytes.Buffer
	if json.Compact(&value, p.Value) != nil {
		return nil, errors.New("value is missing")
	}
	return &meta.Parameter{Name: string(p.Name), JSON: value.String()}, nil
}

// Entity converts the entry of a virtual host's parameter.
func (p Parameter) Entity() (*meta.Parameter, error) {
	entity, err := p.GlobalEntity()
	if err != nil {
		return nil, err
	}
	entity.VHost, entity.Component = string(p.VHost), p.Component
	switch p.Component {
	case meta.PolicyComponent, meta.OperatorPolicyComponent:
		var policy Policy
		err = unmarshal(p.Value, &policy)
		policy.VHost, policy.Name = p.VHost, p.Name
		return policy.Entity(p.Component), err
	case meta.VHostLimitsComponent:
		if p.Name != limitsName {
			return nil, fmt.Errorf("the name of a vhost's limits must be %q", limitsName)
		}
		var limits Table
		err = unmarshal(p.Value, &limits)
		return LimitsEntity(entity.VHost, limits), err
	}
	if !IsLink(p.Component) {
		return nil, fmt.Errorf("component %q not found", p.Component)
	}
	entity.User, entity.Stopped = string(p.User), p.Stopped
	return entity, nil
}

// LimitsEntity returns the parameter that holds a virtual host's limits.
func LimitsEntity(vhost string, limits Table) *meta.Parameter {
	value, _ := limits.MarshalJSON() // Any table can be written.
	return &meta.Parameter{VHost: vhost, Component: meta.VHostLimitsComponent, Name: limitsName, JSON: string(value)}
}

// LimitsOf is the reverse of [LimitsEntity].
func LimitsOf(p *meta.Parameter) (limits Table) {
	_ = limits.UnmarshalJSON([]byte(p.JSON)) // The broker checked it when it was defined.
	return limits
}

// Policy is a policy or an operator policy.
type Policy struct {
	VHost      Text    `json:"vhost,omitempty"`
	Name       Text    `json:"name,omitempty"`
	Pattern    *string `json:"pattern"`
	ApplyTo    string  `json:"apply-to"`
	Definition Table   `json:"definition"`
	Priority   int64   `json:"priority"`
}

// PolicyOf returns the entry of a parameter that is a policy or an operator policy.
func PolicyOf(p *meta.Parameter) (policy Policy) {
	_ = json.Unmarshal([]byte(p.JSON), &policy) // The broker checked it when it was defined.
	policy.VHost, policy.Name, policy.ApplyTo = Text(p.VHost), Text(p.Name), cmp.Or(policy.ApplyTo, "all")
	return policy
}

// Entity converts the entry to a parameter of one of the two policy components.
func (p Policy) Entity(component string) *meta.Parameter {
	value := Policy{Pattern: p.Pattern, ApplyTo: cmp.Or(p.ApplyTo, "all"), Definition: p.Definition, Priority: p.Priority}
	encoded, _ := json.Marshal(value) // Each of its fields can be written.
	return &meta.Parameter{VHost: string(p.VHost), Component: component, Name: string(p.Name), JSON: string(encoded)}
}
