package config

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"
)

// setting is one row of the table, bound to a field of a Config.
type setting struct {
	key     string
	aliases []string
	field   field
	// flag and usage are empty for most settings.
	flag, usage string
	secret      bool
	// rabbitVariable is RabbitMQ's own variable for it, if there is one.
	rabbitVariable string
	// sticky keeps a list's default members until a file turns them off.
	sticky bool

	// given is what the strongest source so far has said.
	given  []entry
	source source
}

// variable returns the name of the setting's environment variable.
func (s *setting) variable() string {
	return variablePrefix + strings.ToUpper(strings.NewReplacer(".", "_", "-", "_").Replace(cmp.Or(s.flag, s.key)))
}

// fallbackVariable is the same for a default, which a file overrides. An image sets these.
func (s *setting) fallbackVariable() string {
	return fallbackPrefix + strings.TrimPrefix(s.variable(), variablePrefix)
}

// table is every setting.
type table []*setting

func newTable(c *Config) table {
	return slices.Concat(nodeSettings(c), listenerSettings(&c.Listen), accessSettings(c), authSettings(&c.Auth), protocolSettings(c), streamSettings(&c.Stream),
		httpSettings(&c.HTTP),
		resourceSettings(&c.Broker), quotaSettings(&c.Quotas), clusterSettings(c), linkSettings(c), c.VHostDefaults.settings(),
		tlsSettings("ssl_options.", &c.Listen.AMQPTLS), tlsSettings("management.ssl.", &c.Listen.HTTPTLS))
}

func nodeSettings(c *Config) table {
	return table{
		{key: "data_dir", field: scalar(&c.Broker.Dir, nonEmpty), flag: "data-dir", usage: "the `directory` for messages and declarations"},
		{key: "node_name", field: scalar(&c.NodeName, nonEmpty), flag: "node-name", usage: "this node's `name`", rabbitVariable: "RABBITMQ_NODENAME"},
		{key: "cluster_name", field: scalar(&c.Broker.ClusterName, nonEmpty)},
		{
			key: "load_definitions", aliases: []string{"definitions.local.path", "management.load_definitions"},
			field: scalar(&c.Definitions.Path, nonEmpty), flag: "load-definitions", usage: "the `path` of a definitions file, or a directory of them, to load at boot",
		},
		{key: "definitions.skip_if_unchanged", field: scalar(&c.Definitions.SkipUnchanged, boolean)},
		{key: "event_exchange.vhost", field: scalar(&c.Broker.EventVHost, nonEmpty)},
		{key: ignoreAdvancedKey, field: scalar(&c.ignoreAdvanced, boolean)},
		{
			key: "log.console.level", aliases: []string{"log.default.level"},
			field: scalar(&c.LogLevel, logLevel), flag: "log-level", usage: "the `level` to log from: debug, info, warning, error or none",
		},
		{key: "log.console.formatter", field: scalar(&c.LogFormat, logFormat), flag: "log-format", usage: "the log's `format`: text or json"},
		{key: "cpu_profile", field: scalar(&c.CPUProfile, nonEmpty), flag: "cpu-profile", usage: "write a CPU profile of the whole run to this `file`"},
	}
}

func accessSettings(c *Config) table {
	return table{
		{key: "default_vhost", field: scalar(&c.Seed.VHost, nonEmpty), rabbitVariable: "RABBITMQ_DEFAULT_VHOST"},
		{key: "default_user", field: scalar(&c.Seed.User, nonEmpty), rabbitVariable: "RABBITMQ_DEFAULT_USER"},
		{key: "default_pass", field: scalar(&c.Seed.Password, password), secret: true, rabbitVariable: "RABBITMQ_DEFAULT_PASS"},
		{key: "default_user_tags", field: switches(&c.Seed.Tags)},
		{key: "default_permissions.configure", field: scalar(&c.Seed.Configure, pattern)},
		{key: "default_permissions.write", field: scalar(&c.Seed.Write, pattern)},
		{key: "default_permissions.read", field: scalar(&c.Seed.Read, pattern)},
		{key: "loopback_users", field: switches(&c.Broker.LoopbackUsers), sticky: true},
		{key: "auth_mechanisms", field: list(&c.AMQP.Mechanisms, oneOf(slices.Concat(mechanisms, absentMechanisms)...))},
		{key: "anonymous_login_user", field: scalar(&c.AMQP.AnonymousUser, nonEmpty)},
		{key: "anonymous_login_pass", field: scalar(&c.AMQP.AnonymousPassword, password), secret: true},
		{key: "ssl_cert_login_from", field: scalar(&c.AMQP.CertificateLogin.From, certificateLogin)},
		{key: "ssl_cert_login_san_type", field: scalar(&c.AMQP.CertificateLogin.Type, oneOf("dns", "email", "uri", "ip", "other_name"))},
		{key: "ssl_cert_login_san_index", field: scalar(&c.AMQP.CertificateLogin.Index, integer[int](math.MaxInt32))},
	}
}

func protocolSettings(c *Config) table {
	return table{
		{key: "heartbeat", field: scalar(&c.AMQP.Heartbeat, integer[uint16](math.MaxUint16))},
		{key: "frame_max", field: scalar(&c.AMQP.FrameMax, frameMax)},
		{key: "initial_frame_max", field: scalar(&c.AMQP.InitialFrameMax, frameMax)},
		{key: "channel_max", field: scalar(&c.AMQP.ChannelMax, integer[uint16](math.MaxUint16))},
		{key: "session_max_per_connection", field: scalar(&c.AMQP.MaxSessions, integer[int](math.MaxUint16+1))},
		{key: "link_max_per_session", field: scalar(&c.AMQP.MaxLinks, integer[int](math.MaxInt32))},
		{key: "connection_max", field: scalar(&c.AMQP.MaxConnections, unlimitedOr(integer[int](math.MaxInt32)))},
		{key: "ranch_connection_max", field: quotaField(&c.AMQP.maxSockets)},
		{key: "consumer_max_per_channel", field: scalar(&c.AMQP.MaxConsumersPerChannel, unlimitedOr(integer[int](math.MaxInt32)))},
		{key: "max_message_size", field: scalar(&c.AMQP.MaxMessageBytes, size(1, 512<<20)), flag: "max-message-size", usage: "the largest `size` of a message's body"},
		{key: "handshake_timeout", field: scalar(&c.AMQP.HandshakeTimeout, milliseconds(time.Millisecond))},
		{key: "ssl_handshake_timeout", field: scalar(&c.AMQP.TLSHandshakeTimeout, milliseconds(0))},
		{key: "consumer_timeout", field: scalar(&c.Broker.ConsumerTimeout, unlimitedOr(milliseconds(0)))},
		{key: "default_consumer_prefetch", field: scalar(&c.AMQP.DefaultPrefetch, integer[uint16](math.MaxUint16))},
		{key: "default_queue_type", field: scalar(&c.Broker.DefaultQueueType, oneOf("classic", "quorum", "stream"))},
	}
}

func httpSettings(c *HTTP) table {
	return table{
		{key: "management.path_prefix", field: scalar(&c.PathPrefix, pathPrefix)},
		{key: "management.csp.policy", field: scalar(&c.ContentSecurityPolicy, text)},
		{key: "management.hsts.policy", field: scalar(&c.StrictTransportSecurity, text)},
		{key: "management.headers.frame_options", field: scalar(&c.FrameOptions, text)},
		{key: "management.headers.xss_protection", field: scalar(&c.XSSProtection, text)},
		{key: "management.http.max_body_size", field: scalar(&c.MaxBodyBytes, size(0, maxSize))},
		{key: "management.login_session_timeout", field: scalar(&c.SessionMinutes, integer[int](math.MaxInt32))},
	}
}

func quotaSettings(c *Quotas) table {
	settings := table{
		{key: "vhost_max", field: quotaField(&c.VHosts)},
		{key: "cluster_exchange_limit", field: quotaField(&c.Exchanges)},
		{key: "cluster_queue_limit", field: quotaField(&c.Queues)},
		{key: "channel_max_per_node", field: quotaField(&c.Channels)},
	}
	for _, component := range []string{"shovel", "federation-upstream", "federation-upstream-set", "policy", "operator_policy", "vhost-limits"} {
		limit := mapEntry(c.Parameters, component, integer[int](math.MaxInt32))
		settings = append(settings, &setting{key: "runtime_parameters.limits." + component, field: limit})
	}
	return settings
}

func resourceSettings(c *Broker) table {
	return table{
		{key: "vm_memory_high_watermark.relative", field: scalar(&c.memoryRatio, ratio(1))},
		{key: "vm_memory_high_watermark.absolute", field: scalar(&c.MemoryLimit, size(0, maxSize))},
		{key: "total_memory_available_override_value", field: scalar(&c.totalMemory, size(1, maxSize))},
		{key: "disk_free_limit.relative", field: scalar(&c.diskRatio, ratio(1000))},
		{key: "disk_free_limit.absolute", field: scalar(&c.DiskFreeLimit, size(0, maxSize))},
		{key: "pager_budget", field: scalar(&c.PagerBudget, size(1<<20, maxSize)), flag: "pager-budget", usage: "the `size` of the memory for reading queues' logs"},
		{key: "segment_size", field: scalar(&c.SegmentBytes, size(64<<10, 1<<30))},
		{key: "compress_after", field: scalar(&c.CompressAfter, duration(time.Millisecond)), flag: "compress-after", usage: "the `time` that a segment stays unread before it is compressed"},
		{key: "scrub_interval", field: scalar(&c.ScrubEvery, unlimitedOr(duration(0)))},
	}
}

func tlsSettings(prefix string, t *TLS) table {
	return table{
		{key: prefix + "certfile", field: scalar(&t.CertFile, nonEmpty)},
		{key: prefix + "keyfile", field: scalar(&t.KeyFile, nonEmpty)},
		{key: prefix + "cacertfile", field: scalar(&t.CAFile, nonEmpty)},
		{key: prefix + "verify", field: scalar(&t.verify, oneOf("verify_none", "verify_peer"))},
		{key: prefix + "fail_if_no_peer_cert", field: scalar(&t.requirePeer, boolean)},
		{key: prefix + "depth", field: scalar(&t.Depth, integer[int](255))},
		{key: prefix + "versions", field: list(&t.versions, oneOf("tlsv1.3", "tlsv1.2", "tlsv1.1", "tlsv1"))},
		{key: prefix + "ciphers", field: list(&t.ciphers, nonEmpty)},
	}
}

// find returns the setting that a key belongs to, or nil, and the name of the
// member if the key is one of a list's.
func (t table) find(key string) (found *setting, member string) {
	for _, s := range t {
		if key == s.key || slices.Contains(s.aliases, key) {
			return s, ""
		}
		if member, is := strings.CutPrefix(key, s.key+"."); is && member != "" && s.field.shape != single {
			return s, strings.ReplaceAll(member, `\.`, ".")
		}
	}
	return nil, ""
}

// sourceOf returns the strongest source that gave any of the keys.
func (t table) sourceOf(keys ...string) (strongest source) {
	for _, key := range keys {
		s, _ := t.find(key)
		strongest = max(strongest, s.source)
	}
	return strongest
}

// Flag describes a command-line flag.
type Flag struct {
	Name, Default, Usage string
	// List says that it takes several values, with commas between.
	List bool
}

// Flags returns the settings that have a flag.
func Flags() (flags []Flag) {
	for _, s := range newTable(defaults()) {
		if s.flag != "" {
			flags = append(flags, Flag{s.flag, strings.Join(s.field.show(), ","), s.usage, s.field.shape != single})
		}
	}
	return flags
}
