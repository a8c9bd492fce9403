package broker

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/warrenmq/warren/internal/meta"
)

const clusterNameParameter = "cluster_name"

// clusterNames follows the global parameters that name the cluster. Broker.mu guards it.
type clusterNames struct{ stored, derived string }

// ClusterName is what clients are told, and what federation knows the broker by: the
// stored name, or the configured one, or else one made from the cluster's random id.
// A node's name would not do, as brokers on one host share it and a cluster's nodes do not.
func (b *Broker) ClusterName() string {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return cmp.Or(b.names.stored, b.options.ClusterName, b.names.derived)
}

func (b *Broker) globalChanged(p *meta.Parameter, put bool) {
	var value string
	if put {
		_ = json.Unmarshal([]byte(p.JSON), &value) // What is not a text is no name.
	}
	switch p.Name {
	case clusterNameParameter:
		b.publish(func() { b.names.stored = value })
	case clusterID().Name:
		b.publish(func() { b.names.derived = fmt.Sprintf("warren-%012x", xxhash.Sum64String(value)>>16) })
	}
}

// shareClusterName stores a member's configured name, so that the nodes agree whatever their files say.
func (b *Broker) shareClusterName() {
	if b.cluster == nil || b.options.ClusterName == "" {
		return
	}
	quoted, _ := json.Marshal(b.options.ClusterName) // Any text can be written.
	if err := b.Define(&meta.Parameter{Name: clusterNameParameter, JSON: string(quoted)}); err != nil {
		b.logger.Warn("the configured cluster_name could not be given to the other nodes", "error", err)
	}
}
