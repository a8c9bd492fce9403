package admin

import (
	"net/http"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/meta"
)

// maxSegments is more than any route's path has.
const maxSegments = 8

type route struct {
	method string
	// path follows /api/.
	path  string
	rule  func(*call) error
	serve func(*call) error
}

const (
	policies         = policyRoutes(meta.PolicyComponent)
	operatorPolicies = policyRoutes(meta.OperatorPolicyComponent)
)

// mounts are the trees outside /api/ that need a login. Their paths are whole, and they take any method.
var mounts = []route{
	{"GET", "/metrics", monitor, func(c *call) error { return handOver(c, c.options.Metrics) }},
	{"GET", "/debug/pprof", administrator, func(c *call) error { return handOver(c, c.options.Profiles) }},
}

func mountAt(path string) *route {
	for i, mount := range mounts {
		if rest, found := strings.CutPrefix(path, mount.path); found && (rest == "" || rest[0] == '/') {
			return &mounts[i]
		}
	}
	return nil
}

func handOver(c *call, to http.Handler) error {
	if to == nil {
		return errNotFound
	}
	to.ServeHTTP(c.response.writer, c.request)
	return nil
}

// allRoutes are tried in order.
var allRoutes = slices.Concat(routes, messageRoutes, linkRoutes)

var routes = []route{
	{"GET", "whoami", anyTag, whoami},
	{"GET", "overview", anyTag, getOverview},
	{"GET", "attention", anyTag, listConcerns},
	{"GET", "audit", administrator, listAudit},
	{"GET", "version", anyTag, getVersion},
	{"GET", "cluster-name", anyTag, getClusterName},
	{"PUT", "cluster-name", administrator, putClusterName},
	{"GET", "extensions", anyTag, listNothing},
	{"GET", "feature-flags", anyTag, listFeatureFlags},
	{"PUT", "feature-flags/{name}/enable", administrator, enableFeatureFlag},
	{"GET", "deprecated-features", anyTag, listNothing},
	{"GET", "deprecated-features/used", anyTag, listNothing},
	{"GET", "auth", anyTag, getAuthSettings},
	{"GET", "auth/hash_password/{name}", administrator, hashPassword},

	{"GET", "aliveness-test/{vhost}", vhostMember, checkAliveness},
	{"GET", "healthchecks/node", anyTag, checkServing},
	{"GET", "health/checks/alarms", anyTag, checkAlarms},
	{"GET", "health/checks/local-alarms", anyTag, checkLocalAlarms},
	{"GET", "health/checks/storage", anyTag, checkStorage},
	{"GET", "health/checks/queues", anyTag, checkQueues},
	{"GET", "health/checks/patterns", anyTag, checkPatterns},
	{"GET", "health/checks/certificate-expiration/{key}/{name}", anyTag, checkCertificates},
	{"GET", "health/checks/port-listener/{name}", anyTag, checkPort},
	{"GET", "health/checks/protocol-listener/{name}", anyTag, checkProtocols},
	{"GET", "health/checks/virtual-hosts", anyTag, checkServing},
	{"GET", "health/checks/is-in-service", anyTag, checkInService},
	{"GET", "health/checks/ready-to-serve-clients", anyTag, checkReady},
	{"GET", "health/checks/below-node-connection-limit", anyTag, checkConnectionLimit},
	{"GET", "health/checks/metadata-store/initialized", anyTag, checkMetadata},
	{"GET", "health/checks/metadata-store/initialized/with-data", anyTag, checkMetadata},
	{"GET", "health/checks/node-is-quorum-critical", anyTag, checkCritical("quorum", "stream", "exchange", "classic")},
	{"GET", "health/checks/node-is-mirror-sync-critical", anyTag, checkCritical("classic")},

	{"GET", "connections", anyTag, listConnections},
	{"GET", "connections/username/{user}", selfOr(tagMonitoring), listConnections},
	{"DELETE", "connections/username/{user}", selfOr(tagAdministrator), closeConnectionsOfUser},
	{"GET", "connections/{name}", anyTag, getConnection},
	{"DELETE", "connections/{name}", anyTag, closeConnection},
	{"GET", "connections/{name}/channels", anyTag, listChannelsOfConnection},
	{"GET", "connections/{name}/sessions", anyTag, listSessions},
	{"GET", "vhosts/{vhost}/connections", vhostMember, listConnections},
	{"GET", "channels", anyTag, listChannels},
	{"GET", "channels/{name}", anyTag, getChannel},
	{"GET", "vhosts/{vhost}/channels", vhostMember, listChannels},
	{"GET", "consumers", anyTag, listConsumers},
	{"GET", "consumers/{vhost}", vhostObserver, listConsumers},
	{"GET", "stream/connections", anyTag, listStreamConnections},
	{"GET", "stream/connections/{vhost}", vhostObserver, listStreamConnections},
	{"GET", "stream/connections/{vhost}/{key}", vhostObserver, getStreamConnection},
	{"GET", "stream/connections/{vhost}/{key}/publishers", vhostObserver, listStreamPublishers},
	{"GET", "stream/connections/{vhost}/{key}/consumers", vhostObserver, listStreamConsumers},
	{"GET", "stream/publishers", anyTag, listStreamPublishers},
	{"GET", "stream/publishers/{vhost}", vhostObserver, listStreamPublishers},
	{"GET", "stream/publishers/{vhost}/{name}", vhostObserver, listStreamPublishers},
	{"GET", "stream/consumers", anyTag, listStreamConsumers},
	{"GET", "stream/consumers/{vhost}", vhostObserver, listStreamConsumers},

	{"GET", "exchanges", anyTag, listExchanges},
	{"GET", "exchanges/{vhost}", vhostMember, listExchanges},
	{"GET", "exchanges/{vhost}/{name}", vhostMember, getExchange},
	{"PUT", "exchanges/{vhost}/{name}", vhostMember, putExchange},
	{"DELETE", "exchanges/{vhost}/{name}", vhostMember, deleteExchange},
	{"GET", "exchanges/{vhost}/{name}/route", vhostMember, previewRoute},
	{"GET", "exchanges/{vhost}/{name}/bindings/source", vhostMember, listBindingsFrom},
	{"GET", "exchanges/{vhost}/{name}/bindings/destination", vhostMember, toExchange.list},

	{"GET", "queues", anyTag, listQueues},
	{"GET", "queues/detailed", anyTag, listDetailedQueues},
	{"GET", "queues/{vhost}", vhostMember, listQueues},
	{"GET", "queues/{vhost}/{name}", vhostMember, getQueue},
	{"PUT", "queues/{vhost}/{name}", vhostMember, putQueue},
	{"DELETE", "queues/{vhost}/{name}", vhostMember, deleteQueue},
	{"DELETE", "queues/{vhost}/{name}/contents", vhostMember, purgeQueue},
	{"GET", "queues/{vhost}/{name}/bindings", vhostMember, toQueue.list},

	{"GET", "bindings", anyTag, listBindings},
	{"GET", "bindings/{vhost}", vhostMember, listBindings},
	{"GET", "bindings/{vhost}/e/{source}/q/{name}", vhostMember, toQueue.list},
	{"POST", "bindings/{vhost}/e/{source}/q/{name}", vhostMember, toQueue.post},
	{"GET", "bindings/{vhost}/e/{source}/q/{name}/{key}", vhostMember, toQueue.get},
	{"DELETE", "bindings/{vhost}/e/{source}/q/{name}/{key}", vhostMember, toQueue.delete},
	{"GET", "bindings/{vhost}/e/{source}/e/{name}", vhostMember, toExchange.list},
	{"POST", "bindings/{vhost}/e/{source}/e/{name}", vhostMember, toExchange.post},
	{"GET", "bindings/{vhost}/e/{source}/e/{name}/{key}", vhostMember, toExchange.get},
	{"DELETE", "bindings/{vhost}/e/{source}/e/{name}/{key}", vhostMember, toExchange.delete},

	{"GET", "nodes", monitor, listNodes},
	{"GET", "nodes/{name}", monitor, getNode},
	{"GET", "cluster", monitor, getCluster},
	{"DELETE", "cluster/nodes/{name}", administrator, removeNode},
	{"POST", "cluster/nodes/{name}/forget", administrator, forgetNode},
	{"PUT", "cluster/nodes/{name}/type", administrator, setNodeType},

	{"GET", "replicas", anyTag, listReplicas},
	{"GET", "replicas/{vhost}/{name}", vhostObserver, getReplicas},
	{"POST", "replicas/{vhost}/{name}/leader", administrator, onChosenNode(Replication.MoveLeader, "node")},
	{"POST", "replicas/{vhost}/{name}/recover", administrator, onChosenNode(Replication.RecoverQueue)},
	{"POST", "queues/{vhost}/{name}/actions", administrator, actOnQueue},
	{"POST", "queues/quorum/{vhost}/{name}/replicas/add", administrator, onChosenNode(Replication.AddReplica, "node")},
	{"DELETE", "queues/quorum/{vhost}/{name}/replicas/delete", administrator, onChosenNode(Replication.RemoveReplica, "node")},
	{"POST", "queues/quorum/replicas/on/{name}/grow", administrator, growQueues},
	{"DELETE", "queues/quorum/replicas/on/{name}/shrink", administrator, shrinkQueues},
	{"POST", "replicas/{vhost}/{name}/move", administrator, onChosenNode(Replication.MoveQueue, "node")},
	{"POST", "maintenance/drain", administrator, drainNode},
	{"POST", "maintenance/revive", administrator, reviveNode},
	{"POST", "rebalance/queues", administrator, rebalanceQueues},

	{"GET", "definitions", administrator, exportDefinitions},
	{"POST", "definitions", administrator, importDefinitions},
	{"GET", "definitions/{vhost}", administrator, exportDefinitions},
	{"POST", "definitions/{vhost}", administrator, importDefinitions},

	{"GET", "vhosts", anyTag, listVHosts},
	{"GET", "vhosts/{vhost}", administrator, getVHost},
	{"PUT", "vhosts/{vhost}", administrator, putVHost},
	{"DELETE", "vhosts/{vhost}", administrator, deleteVHost},
	{"POST", "vhosts/{vhost}/deletion/protection", administrator, protectVHost(true)},
	{"DELETE", "vhosts/{vhost}/deletion/protection", administrator, protectVHost(false)},
	{"POST", "vhosts/{vhost}/start/{name}", administrator, startVHost},
	{"GET", "vhosts/{vhost}/permissions", administrator, listPermissions},
	{"GET", "vhosts/{vhost}/topic-permissions", administrator, listTopicPermissions},

	{"GET", "users", administrator, listUsers},
	{"GET", "users/without-permissions", administrator, listUsersWithoutPermissions},
	{"POST", "users/bulk-delete", administrator, deleteUsers},
	{"GET", "users/{user}", administrator, getUser},
	{"PUT", "users/{user}", administrator, putUser},
	{"DELETE", "users/{user}", administrator, deleteUser},
	{"GET", "users/{user}/permissions", administrator, listPermissions},
	{"GET", "users/{user}/topic-permissions", administrator, listTopicPermissions},

	{"GET", "permissions", administrator, listPermissions},
	{"GET", "permissions/{vhost}/{user}", administrator, getPermission},
	{"PUT", "permissions/{vhost}/{user}", administrator, putPermission},
	{"DELETE", "permissions/{vhost}/{user}", administrator, deletePermission},

	{"GET", "topic-permissions", administrator, listTopicPermissions},
	{"GET", "topic-permissions/{vhost}/{user}", administrator, getTopicPermissions},
	{"PUT", "topic-permissions/{vhost}/{user}", administrator, putTopicPermission},
	{"DELETE", "topic-permissions/{vhost}/{user}", administrator, deleteTopicPermissions},
	{"GET", "topic-permissions/{vhost}/{user}/{name}", administrator, getTopicPermissions},
	{"DELETE", "topic-permissions/{vhost}/{user}/{name}", administrator, deleteTopicPermissions},

	{"GET", "vhost-limits", anyTag, listVHostLimits},
	{"GET", "vhost-limits/{vhost}", vhostObserver, listVHostLimits},
	{"PUT", "vhost-limits/{vhost}/{name}", administrator, putVHostLimit},
	{"DELETE", "vhost-limits/{vhost}/{name}", administrator, deleteVHostLimit},

	{"GET", "user-limits", anyTag, listUserLimits},
	{"GET", "user-limits/{user}", selfOr(tagMonitoring), listUserLimits},
	{"PUT", "user-limits/{user}/{name}", administrator, putUserLimit},
	{"DELETE", "user-limits/{user}/{name}", administrator, deleteUserLimit},

	{"GET", "policies", anyTag, policies.list},
	{"GET", "policies/{vhost}", vhostMember, policies.list},
	{"GET", "policies/{vhost}/{name}", policymaker, policies.get},
	{"GET", "policies/{vhost}/{name}/preview", policymaker, policies.preview},
	{"PUT", "policies/{vhost}/{name}", policymaker, policies.put},
	{"DELETE", "policies/{vhost}/{name}", policymaker, policies.delete},

	{"GET", "operator-policies", anyTag, operatorPolicies.list},
	{"GET", "operator-policies/{vhost}", vhostMember, operatorPolicies.list},
	{"GET", "operator-policies/{vhost}/{name}", administrator, operatorPolicies.get},
	{"GET", "operator-policies/{vhost}/{name}/preview", administrator, operatorPolicies.preview},
	{"PUT", "operator-policies/{vhost}/{name}", administrator, operatorPolicies.put},
	{"DELETE", "operator-policies/{vhost}/{name}", administrator, operatorPolicies.delete},

	{"GET", "parameters", policymaker, listParameters},
	{"GET", "parameters/{component}", policymaker, listParameters},
	{"GET", "parameters/{component}/{vhost}", policymaker, listParameters},
	{"GET", "parameters/{component}/{vhost}/{name}", policymaker, getParameter},
	{"PUT", "parameters/{component}/{vhost}/{name}", parameterWriter, putParameter},
	{"DELETE", "parameters/{component}/{vhost}/{name}", parameterWriter, deleteParameter},

	{"GET", "global-parameters", policymaker, listGlobalParameters},
	{"GET", "global-parameters/{name}", policymaker, getParameter},
	{"PUT", "global-parameters/{name}", globalParameterWriter, putGlobalParameter},
	{"DELETE", "global-parameters/{name}", globalParameterWriter, deleteGlobalParameter},
}
