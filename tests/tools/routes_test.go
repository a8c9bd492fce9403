//go:build external && linux

package tools

// comparison is a request, as METHOD PATH [BODY], and the fields of its answer that tools commonly read.
type comparison struct{ request, fields string }

const (
	depthFields = `messages messages_ready messages_unacknowledged messages_details.rate messages_ready_details.rate
		messages_unacknowledged_details.rate `
	rateFields = `message_stats.publish message_stats.publish_details.rate message_stats.deliver message_stats.deliver_get
		message_stats.deliver_get_details.rate message_stats.ack message_stats.ack_details.rate message_stats.redeliver `
	overviewFields = rateFields + `management_version rabbitmq_version product_name product_version erlang_version cluster_name node
		rates_mode exchange_types.name message_stats.confirm message_stats.return_unroutable message_stats.drop_unroutable
		queue_totals.messages queue_totals.messages_ready queue_totals.messages_unacknowledged queue_totals.messages_details.rate
		object_totals.connections object_totals.channels object_totals.exchanges object_totals.queues object_totals.consumers
		churn_rates.connection_created churn_rates.channel_closed churn_rates.queue_declared_details.rate
		listeners.node listeners.protocol listeners.ip_address listeners.port`
	nodeFields = `name type running uptime partitions os_pid processors mem_used mem_limit mem_alarm disk_free disk_free_limit
		disk_free_alarm fd_used fd_total sockets_used proc_used proc_total run_queue being_drained enabled_plugins`
	vhostFields      = depthFields + rateFields + "name description tags default_queue_type tracing metadata.description cluster_state"
	userFields       = "name password_hash hashing_algorithm tags limits"
	permissionFields = "user vhost configure write read"
	topicFields      = "user vhost exchange write read"
	connectionFields = `name node vhost user state type protocol host port peer_host peer_port ssl auth_mechanism channels channel_max
		frame_max timeout connected_at client_properties.product client_properties.capabilities recv_oct send_oct
		recv_oct_details.rate send_oct_details.rate`
	channelFields = rateFields + `name number node vhost user state confirm transactional consumer_count prefetch_count
		messages_unacknowledged messages_unconfirmed messages_uncommitted acks_uncommitted connection_details.name
		connection_details.peer_host connection_details.peer_port message_stats.confirm`
	consumerFields = `consumer_tag ack_required exclusive prefetch_count active activity_status arguments queue.name queue.vhost
		channel_details.name channel_details.number channel_details.connection_name channel_details.user channel_details.node
		channel_details.peer_host channel_details.peer_port`
	exchangeFields = `name vhost type durable auto_delete internal arguments policy message_stats.publish_in
		message_stats.publish_in_details.rate message_stats.publish_out message_stats.publish_out_details.rate`
	queueFields = depthFields + `name vhost type node state durable auto_delete arguments consumers memory message_bytes
		effective_policy_definition `
	classicFields = queueFields + rateFields + `exclusive policy operator_policy effective_policy_definition.max-length
		effective_policy_definition.message-ttl consumer_utilisation consumer_capacity message_bytes_ready
		message_bytes_unacknowledged messages_persistent `
	quorumFields    = "leader members online "
	bindingFields   = "source vhost destination destination_type routing_key arguments properties_key"
	policyFields    = "vhost name pattern apply-to definition priority"
	parameterFields = "vhost component name value"
	pageFields      = "page page_size page_count item_count filtered_count total_count items.name"
	errorFields     = "error reason"
)

// knownGaps are the fields that Warren does not measure. docs/compatibility.md lists them.
var knownGaps = []string{"proc_total", "run_queue", "memory", "messages_persistent"}

var comparisons = []comparison{
	{"GET overview", overviewFields},
	{"GET cluster-name", "name"},
	{"GET whoami", "name tags"},
	{"GET nodes", nodeFields},
	{"GET nodes/NODE", nodeFields},
	{"GET feature-flags", "name desc state stability provided_by"},
	{"GET vhosts", vhostFields},
	{"GET vhosts/v", vhostFields},
	{"GET vhosts/v/permissions", permissionFields},
	{"GET vhosts/v/topic-permissions", topicFields},
	{"GET users", userFields},
	{"GET users/erin", userFields},
	{"GET users/without-permissions", "name tags"},
	{"GET users/erin/permissions", permissionFields},
	{"GET users/erin/topic-permissions", topicFields},
	{"GET permissions", permissionFields},
	{"GET permissions/v/erin", permissionFields},
	{"GET topic-permissions", topicFields},
	{"GET topic-permissions/v/erin", topicFields},

	{"GET connections", connectionFields},
	{"GET connections?page=1&page_size=5", pageFields},
	{"GET connections/CONNECTION", connectionFields},
	{"GET connections/username/erin", "name node user vhost"},
	{"GET vhosts/v/connections", connectionFields},
	{"GET channels", channelFields},
	{"GET channels?page=1&page_size=5", pageFields},
	{"GET channels/CHANNEL", channelFields + " consumer_details.consumer_tag consumer_details.queue.name"},
	{"GET connections/CONNECTION/channels", channelFields},
	{"GET vhosts/v/channels", channelFields},
	{"GET consumers", consumerFields},
	{"GET consumers/v", consumerFields},

	{"GET exchanges", exchangeFields},
	{"GET exchanges/v", exchangeFields},
	{"GET exchanges/v?page=1&page_size=5", pageFields},
	{"GET exchanges/v/x", exchangeFields},
	{"GET queues", classicFields + quorumFields},
	{"GET queues/v", classicFields + quorumFields},
	{"GET queues/v?page=1&page_size=5&name=q", pageFields},
	{"GET queues/v?columns=name,message_stats.publish", "name message_stats.publish"},
	{"GET queues/v?disable_stats=true&enable_queue_totals=true", "name messages messages_ready messages_unacknowledged"},
	{"GET queues/v/q", classicFields + "consumer_details.consumer_tag consumer_details.channel_details.name"},
	{"GET queues/v/q?lengths_age=60&lengths_incr=5", "messages_details.samples.sample messages_details.samples.timestamp messages_details.avg"},
	{"GET queues/v/r", queueFields + quorumFields},
	{"GET bindings", bindingFields},
	{"GET bindings/v", bindingFields},
	{"GET bindings/v/e/x/q/q", bindingFields},
	{"GET bindings/v/e/x/q/q/k", bindingFields},
	{"GET bindings/v/e/amq.direct/e/x", bindingFields},
	{"GET bindings/v/e/amq.direct/e/x/k", bindingFields},
	{"GET queues/v/q/bindings", bindingFields},
	{"GET exchanges/v/x/bindings/source", bindingFields},
	{"GET exchanges/v/x/bindings/destination", bindingFields},

	{"GET policies", policyFields},
	{"GET policies/v", policyFields},
	{"GET policies/v/p", policyFields},
	{"GET operator-policies", policyFields},
	{"GET operator-policies/v", policyFields},
	{"GET operator-policies/v/o", policyFields},
	{"GET parameters", parameterFields},
	{"GET parameters/vhost-limits", parameterFields},
	{"GET parameters/vhost-limits/v", parameterFields},
	{"GET parameters/vhost-limits/v/limits", parameterFields},
	{"GET global-parameters", "name"},
	{"GET global-parameters/g", "name value"},
	{"GET vhost-limits", "vhost value.max-queues"},
	{"GET vhost-limits/v", "vhost value.max-queues"},
	{"GET user-limits", "user value.max-channels"},
	{"GET user-limits/erin", "user value.max-channels"},
	{"GET definitions", `rabbit_version rabbitmq_version users.password_hash vhosts.name permissions.read topic_permissions.exchange
		parameters.component global_parameters.name policies.definition queues.arguments exchanges.type bindings.routing_key`},
	{"GET definitions/v", "rabbit_version policies.definition queues.arguments exchanges.type bindings.routing_key"},

	{`POST queues/v/q/get {"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"}`, `payload payload_bytes payload_encoding
		redelivered exchange routing_key message_count properties.delivery_mode properties.content_type properties.timestamp
		properties.headers.n`},
	{`POST exchanges/v/x/publish {"routing_key": "k", "payload": "", "payload_encoding": "string", "properties": {}}`, "routed"},

	{"GET aliveness-test/v", "status"},
	{"GET health/checks/alarms", "status"},
	{"GET health/checks/local-alarms", "status"},
	{"GET health/checks/virtual-hosts", "status"},
	{"GET health/checks/certificate-expiration/1/days", "status"},
	{"GET health/checks/port-listener/PORT", "status port"},
	{"GET health/checks/port-listener/1", "status reason missing ports"},
	{"GET health/checks/protocol-listener/amqp", "status"},
	{"GET health/checks/protocol-listener/mqtt", "status reason protocols"},
	{"GET health/checks/is-in-service", "status"},
	{"GET health/checks/ready-to-serve-clients", "status"},

	{"GET queues/v/missing", errorFields},
	{"GET queues/missing", errorFields},
	{"GET connections/missing", errorFields},
	{"GET queues/v?page=9", errorFields},
	{"DELETE queues/v/q?if-unused=true", errorFields},
	{"DELETE exchanges/v/missing", errorFields},
	{`PUT queues/v/q {"durable": false}`, errorFields},
	{"PUT queues/v/new {", errorFields},
	{`PUT exchanges/v/new {"type": "nonsense"}`, errorFields},
	{`PUT exchanges/v/amq.new {"type": "direct"}`, errorFields},
	{"POST bindings/v/e/x/q/missing {}", errorFields},
	{"POST exchanges/v/x/publish {}", errorFields},
}
