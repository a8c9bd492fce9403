package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// guard is a key of RabbitMQ's that protects something in a way that Warren cannot.
type guard struct {
	pattern string
	// harmless are the values that ask for no more than Warren does anyway.
	harmless []string
}

var guards = slices.Concat([]guard{
	{"http_dispatch.auth_backends.*", []string{"internal", "rabbit_auth_backend_internal"}}, {"trust_store.*", nil},
	{"auth_oauth2.oauth_providers.*", nil}, {"auth_oauth2.default_oauth_provider", nil}, {"auth_oauth2.resource_servers.*", nil},
	{"auth_oauth2.resource_server_type", nil}, {"auth_oauth2.discovery_endpoint_params.*", nil}, {"auth_oauth2.https.crl_check", []string{"false"}},
	{"credential_validator.*", []string{"rabbit_credential_validator_accept_everything"}},
	{"password_hashing_module", []string{"rabbit_password_hashing_sha256"}},
	{"definitions.import_backend", []string{"local_filesystem", "local", "rabbit_definitions_import_local_filesystem"}},
	{"definitions.https.url", nil},
	{"management.oauth_response_type", []string{"code"}}, {"management.oauth_initiated_logon_type", []string{"sp_initiated"}},
	{"management.oauth_resource_servers.*", nil}, {"management.oauth_metadata_url", nil},
	{"management.enable_uaa", []string{"false"}}, {"management.uaa_*", nil},
	{"management.restrictions.*", []string{"false"}},
	{"management.headers.content_type_options", []string{"nosniff"}},
	{"management.listener.ssl", []string{"false"}},
	{"management.listener.ssl_opts*", nil},

	{"prometheus.ssl.*", nil}, {"prometheus.authentication.enabled", []string{"false"}},
	{"event_exchange.protocol", []string{"amqp_0_9_1"}},

	// These protect messages.
	{"prevent_startup_if_node_was_reset", []string{"false"}},
	{"queue_types.classic.enabled", []string{"true"}}, {"queue_types.quorum.enabled", []string{"true"}},
	{"deprecated_features.permit.transient_nonexcl_queues", []string{"true"}},
	{groupSizeKey, []string{"3", "2", "1"}}, {targetSizeKey, []string{"3", "2", "1"}},
	{"shovel.operating_mode", []string{"standard"}}, {predeclaredKey, []string{"false"}},
}, tlsGuards("ssl_options."), tlsGuards("management.ssl."), tlsGuards("auth_ldap.ssl_options."), tlsGuards("auth_http.ssl_options."))

const (
	predeclaredKey = "shovel.topology.predeclared"
	groupSizeKey   = "quorum_queue.initial_cluster_size"
	targetSizeKey  = "quorum_queue.continuous_membership_reconciliation.target_group_size"
)

func tlsGuards(prefix string) []guard {
	return []guard{
		{prefix + "crl_check", []string{"false"}},
		{prefix + "crl_sources.*", nil}, {prefix + "psk_identity", nil}, {prefix + "cert", nil}, {prefix + "cacerts.*", nil}, {prefix + "key.*", nil},
	}
}

// inapplicable are patterns for the rest of the keys of RabbitMQ 3 and 4, by prefix. Each tunes what
// Warren lacks, sets up a listener that it does not open, or asks for what it does anyway.
var inapplicable = slices.Concat(
	keys("", `
		aws.* background_gc_enabled background_gc_target_interval
		channel_tick_interval classic_queue.* cluster_formation.* cluster_keepalive_interval
		cluster_tags.* collect_statistics
		collect_statistics_interval credentials_obfuscation.* default_worker_pool_size delegate_count
		deprecated_features.* distributed_cookie distribution.* erlang.* event_exchange.* exchange_types.* federation.*
		hipe_compile incoming_message_interceptors.* lazy_queue_explicit_gc_run_operation_threshold
		management_agent.* memory_monitor_interval message_interceptors.*
		message_store_shutdown_timeout metadata_store.* mirroring_sync_batch_size mnesia_table_loading_retry_limit
		mnesia_table_loading_retry_timeout motd_file mqtt.* amqp1_0.* node_tags.* nodename num_acceptors.*
		product.* prometheus.* queue_index_embed_msgs_below queue_types.stream.enabled quorum_queue.* raft.*
		reverse_dns_lookups runtime_parameters.limits.federation shovel.* socket_writer.* ssl_allow_poodle_attack
		ssl_options stomp.* stream.* sysmon_handler.* tcp_listen_options* tracing.*
		vhost_restart_strategy vm_memory_calculation_strategy vm_memory_high_watermark_paging_ratio web_mqtt.* web_stomp.*`),
	keys("auth_", `
		cache.cache_module http.connection_timeout http.ssl_options ldap.idle_timeout ldap.log ldap.ssl_options
		oauth2.default_key oauth2.end_session_endpoint`),
	keys("auth_oauth2.https.", clientTuning), keys("auth_ldap.ssl_options.", clientTuning), keys("auth_http.ssl_options.", clientTuning),
	keys("definitions.", "hashing.algorithm tls.*"),
	keys("log.", `
		channel.* connection.* console console.color_esc_seqs.* console.formatter.* console.stdio console.use_colors
		default.rotation.* dir error_logger_format_depth exchange* federation.* file* journald* mirroring.* queue.* ra.*
		summarize_process_state syslog* upgrade.*`),
	keys("management.", `
		cors.* db_cache_multiplier delegate_count disable_stats enable_queue_totals http_log_dir listener.server.*
		rates_mode require_auth_for_api_reference sample_retention_policies.*`),
	keys("management.tcp.", httpTuning), keys("management.ssl.", httpTuning),
	keys("ssl_options.", tlsTuning), keys("management.ssl.", tlsTuning),
)

// setElsewhere are the keys whose job something else does.
var setElsewhere = map[string]string{
	"mirroring_sync_batch_size": "set ha-sync-batch-size in the policy",
	groupSizeKey:                "declare queues with x-quorum-initial-group-size",
	targetSizeKey:               "set target-group-size in a policy",
	predeclaredKey:              "set src-predeclared and dest-predeclared in each shovel",
}

const (
	httpTuning   = "backlog compress idle_timeout inactivity_timeout max_keepalive request_timeout shutdown_timeout"
	clientTuning = tlsTuning + " depth fail_if_no_peer_cert hostname_verification versions.*"
	tlsTuning    = `bypass_pem_cache client_renegotiation dh dhfile honor_cipher_order honor_ecc_order log_alert log_level
		password reuse_sessions secure_renegotiate`
)

func keys(prefix, names string) (all []string) {
	for name := range strings.FieldsSeq(names) {
		all = append(all, prefix+name)
	}
	return all
}

// matches takes a * at the end of a pattern for any text.
func matches(pattern, key string) bool {
	prefix, open := strings.CutSuffix(pattern, "*")
	return key == pattern || open && strings.HasPrefix(key, prefix)
}

// judgeForeign deals with a key that is no setting of Warren's. Its value may be a secret.
func (l *loader) judgeForeign(line line) {
	l.apiIsInternal = l.apiIsInternal || strings.HasPrefix(line.key, "http_dispatch.auth_backends.")
	at := slices.IndexFunc(guards, func(g guard) bool { return matches(g.pattern, line.key) })
	switch {
	case at >= 0 && !l.isHarmless(line, guards[at]):
		l.fail("%s: %s is a security setting that Warren does not support%s", line.place, line.key, guards[at].remedy())
	case at >= 0 && setElsewhere[line.key] == "":
	case !slices.ContainsFunc(inapplicable, func(pattern string) bool { return matches(pattern, line.key) }):
		l.fail("%s: unknown key %s%s", line.place, line.key, l.suggestion(line.key))
	case !l.ignored[line.key]:
		l.ignored[line.key] = true
		l.warn(fmt.Sprintf("%s: %s %s", line.place, line.key, whyIgnored(line.key)))
	}
}

func (l *loader) isHarmless(line line, g guard) bool {
	value, err := l.valueOf(line, false)
	return err == nil && slices.Contains(g.harmless, value)
}

func whyIgnored(key string) string {
	if instead := setElsewhere[key]; instead != "" {
		return "is ignored: " + instead
	}
	return "does not apply to Warren, and is ignored"
}

func (g guard) remedy() string {
	if instead := setElsewhere[g.pattern]; instead != "" {
		return ": " + instead
	}
	if len(g.harmless) == 0 {
		return ""
	}
	return ", except as " + g.harmless[0]
}

func (l *loader) suggestion(key string) string {
	var known []string
	for _, s := range l.table {
		if s.field.shape != single {
			known = append(known, s.key+".*")
		}
		known = append(append(known, s.key), s.aliases...)
	}
	for _, g := range guards {
		known = append(known, g.pattern)
	}
	known = append(known, inapplicable...)
	parts := strings.Split(key, ".")
	for i, pattern := range known {
		// Fill in a pattern with the key's own ending.
		stem, open := strings.CutSuffix(pattern, "*")
		if known[i] = stem; open && strings.HasSuffix(stem, ".") {
			known[i] += strings.Join(parts[min(strings.Count(stem, "."), len(parts)-1):], ".")
		}
	}
	meant := nearest(strings.ToLower(key), known, max(2, len(key)/3))
	if meant == "" {
		return ""
	}
	return "; did you mean " + meant + "?"
}

// nearest returns the first of the names that are fewest edits away, or nothing if that is too many.
func nearest(typed string, names []string, mostEdits int) (best string) {
	for _, name := range names {
		if edits := levenshtein.ComputeDistance(typed, name); edits <= mostEdits {
			best, mostEdits = name, edits-1
		}
	}
	return best
}
