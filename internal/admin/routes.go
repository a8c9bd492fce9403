package admin

import "github.com/warrenmq/warren/internal/meta"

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

// routes are tried in order.
var routes = []route{
	{"GET", "whoami", anyTag, whoami},
	{"GET", "health/checks/alarms", anyTag, checkAlarms},
	{"GET", "health/checks/storage", anyTag, checkStorage},
	{"GET", "inactive", anyTag, listInactive},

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
	{"POST", "rebalance/queues", administrator, rebalanceQueues},

	{"GET", "definitions", administrator, exportDefinitions},
	{"POST", "definitions", administrator, importDefinitions},
	{"GET", "definitions/{vhost}", administrator, exportDefinitions},
	{"POST", "definitions/{vhost}", administrator, importDefinitions},

	{"GET", "vhosts", anyTag, listVHosts},
	{"GET", "vhosts/{vhost}", administrator, getVHost},
	{"PUT", "vhosts/{vhost}", administrator, putVHost},
	{"DELETE", "vhosts/{vhost}", administrator, deleteVHost},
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
	{"GET", "user-limits/{user}", anyTag, listUserLimits},
	{"PUT", "user-limits/{user}/{name}", administrator, putUserLimit},
	{"DELETE", "user-limits/{user}/{name}", administrator, deleteUserLimit},

	{"GET", "policies", anyTag, policies.list},
	{"GET", "policies/{vhost}", vhostMember, policies.list},
	{"GET", "policies/{vhost}/{name}", policymaker, policies.get},
	{"PUT", "policies/{vhost}/{name}", policymaker, policies.put},
	{"DELETE", "policies/{vhost}/{name}", policymaker, policies.delete},

	{"GET", "operator-policies", anyTag, operatorPolicies.list},
	{"GET", "operator-policies/{vhost}", vhostMember, operatorPolicies.list},
	{"GET", "operator-policies/{vhost}/{name}", administrator, operatorPolicies.get},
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
	{"PUT", "global-parameters/{name}", policymaker, putGlobalParameter},
	{"DELETE", "global-parameters/{name}", policymaker, deleteGlobalParameter},
}
