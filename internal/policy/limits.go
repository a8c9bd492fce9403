package policy

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/warrenmq/warren/internal/meta"
)

// Limit is a virtual host's limit on connections or queues. A negative one is none.
type Limit int

// IsReached reports whether there is no room for one more.
func (l Limit) IsReached(count int) bool { return l >= 0 && count >= int(l) }

// VHostLimits is the value of a virtual host's parameter of limits.
type VHostLimits struct {
	MaxConnections Limit `json:"max-connections"`
	MaxQueues      Limit `json:"max-queues"`
}

// NoLimits is what a virtual host has without that parameter.
var NoLimits = VHostLimits{MaxConnections: -1, MaxQueues: -1}

// ParseVHostLimits returns NoLimits with its error.
func ParseVHostLimits(p *meta.Parameter) (VHostLimits, error) {
	limits := NoLimits
	decoder := json.NewDecoder(strings.NewReader(p.JSON))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&limits); err != nil {
		return NoLimits, fmt.Errorf("limits are the integers max-connections and max-queues: %w", err)
	}
	return limits, nil
}
