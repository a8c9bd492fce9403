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
	// sticky keeps a list's default members until a file turns them off.
	sticky bool

	// given is what the strongest source so far has said.
	given  []entry
	source source
}

// variable returns the name of the setting's environment variable.
func (s *setting) variable() string {
	return "WARREN_" + strings.ToUpper(strings.NewReplacer(".", "_", "-", "_").Replace(cmp.Or(s.flag, s.key)))
}

// table is every setting.
type table []*setting

func newTable(c *Config) table {
	return slices.Concat(nodeSettings(c), listenerSettings(c), accessSettings(c), protocolSettings(c), resourceSettings(c), clusterSettings(c),
		linkSettings(c), tlsSettings("ssl_options.", &c.AMQPTLS), tlsSettings("management.ssl.", &c.HTTPTLS))
}

func nodeSettings(c *Config) table {
	return table{
		{key: "data_dir", field: scalar(&c.Broker.Dir, nonEmpty), flag: "data-dir", usage: "the `directory` for messages and declarations"},
		{key: "node_name", field: scalar(&c.NodeName, nonEmpty), flag: "node-name", usage: "this node's `name`"},
		{key: "cluster_name", field: scalar(&c.Broker.ClusterName, nonEmpty)},
		{
			key: "load_definitions", aliases: []string{"definitions.local.path", "management.load_definitions"},
			field: scalar(&c.Definitions, nonEmpty), flag: "load-definitions", usage: "the `path` of a definitions file, or a directory of them, to load at boot",
		},
		{
			key: "log.console.level", aliases: []string{"log.default.level"},
			field: scalar(&c.LogLevel, logLevel), flag: "log-level", usage: "the `level` to log from: debug, info, warning, error or none",
		},
		{key: "log.console.formatter", field: scalar(&c.LogFormat, logFormat), flag: "log-format", usage: "the log's `format`: text or json"},
		{key: "cpu_profile", field: scalar(&c.CPUProfile, nonEmpty), flag: "cpu-profile", usage: "write a CPU profile of the whole run to this `file`"},
	}
}

func listenerSettings(c *Config) table {
	return table{
		{key: "listeners.tcp", field: list(&c.ListenAMQP, address), flag: "amqp-listen", usage: "`addresses` for AMQP clients, or none"},
		{key: "listeners.ssl", field: list(&c.ListenAMQPS, address)},
		{key: "listeners.http", field: list(&c.ListenHTTP, address), flag: "http-listen", usage: "`addresses` for the HTTP API, or none"},
		{key: "listeners.https", field: list(&c.ListenHTTPS, address)},
		{key: "management.tcp.ip", aliases: []string{"management.listener.ip"}, field: scalar(&c.http.ip, host)},
		{key: "management.tcp.port", aliases: []string{"management.listener.port"}, field: scalar(&c.http.port, port)},
		{key: "management.ssl.ip", field: scalar(&c.https.ip, host)},
		{key: "management.ssl.port", field: scalar(&c.https.port, port)},
		{key: "proxy_protocol", field: scalar(&c.proxyProtocol, boolean)},
		{key: "trusted_proxies", field: list(&c.TrustedProxies, network)},
	}
}

func accessSettings(c *Config) table {
	return table{
		{key: "default_vhost", field: scalar(&c.Seed.VHost, nonEmpty)},
		{key: "default_user", field: scalar(&c.Seed.User, nonEmpty)},
		{key: "default_pass", field: scalar(&c.Seed.Password, password), secret: true},
		{key: "default_user_tags", field: switches(&c.Seed.Tags)},
		{key: "default_permissions.configure", field: scalar(&c.Seed.Configure, text)},
		{key: "default_permissions.write", field: scalar(&c.Seed.Write, text)},
		{key: "default_permissions.read", field: scalar(&c.Seed.Read, text)},
		{key: "loopback_users", field: switches(&c.Broker.LoopbackUsers), sticky: true},
		{key: "auth_mechanisms", field: list(&c.AMQP.Mechanisms, oneOf(slices.Concat(mechanisms, absentMechanisms)...))},
		{key: "ssl_cert_login_from", field: scalar(&c.AMQP.CertificateLogin, certificateLogin)},
	}
}

func protocolSettings(c *Config) table {
	return table{
		{key: "heartbeat", field: scalar(&c.AMQP.Heartbeat, integer[uint16](math.MaxUint16))},
		{key: "frame_max", field: scalar(&c.AMQP.FrameMax, frameMax)},
		{key: "channel_max", field: scalar(&c.AMQP.ChannelMax, integer[uint16](math.MaxUint16))},
		{key: "connection_max", field: scalar(&c.AMQP.MaxConnections, unlimitedOr(integer[int](math.MaxInt32)))},
		{key: "consumer_max_per_channel", field: scalar(&c.AMQP.MaxConsumersPerChannel, unlimitedOr(integer[int](math.MaxInt32)))},
		{key: "max_message_size", field: scalar(&c.AMQP.MaxMessageBytes, size(1, 512<<20)), flag: "max-message-size", usage: "the largest `size` of a message's body"},
		{key: "handshake_timeout", field: scalar(&c.AMQP.HandshakeTimeout, milliseconds(time.Millisecond))},
		{key: "consumer_timeout", field: scalar(&c.Broker.ConsumerTimeout, unlimitedOr(milliseconds(0)))},
		{key: "default_consumer_prefetch", field: scalar(&c.AMQP.DefaultPrefetch, integer[uint16](math.MaxUint16))},
		{key: "default_queue_type", field: scalar(&c.Broker.DefaultQueueType, oneOf("classic", "quorum"))},
	}
}

func resourceSettings(c *Config) table {
	queues := &c.Broker.Queues
	return table{
		{key: "vm_memory_high_watermark.relative", field: scalar(&c.memoryRatio, ratio(1))},
		{key: "vm_memory_high_watermark.absolute", field: scalar(&c.Broker.MemoryLimit, size(0, maxSize))},
		{key: "total_memory_available_override_value", field: scalar(&c.totalMemory, size(1, maxSize))},
		{key: "disk_free_limit.relative", field: scalar(&c.diskRatio, ratio(1000))},
		{key: "disk_free_limit.absolute", field: scalar(&c.Broker.DiskFreeLimit, size(0, maxSize))},
		{key: "pager_budget", field: scalar(&queues.PagerBudget, size(1<<20, maxSize)), flag: "pager-budget", usage: "the `size` of the memory for reading queues' logs"},
		{key: "segment_size", field: scalar(&c.Broker.Store.SegmentBytes, size(64<<10, 1<<30))},
		{key: "compress_after", field: scalar(&queues.CompressAfter, duration(time.Millisecond)), flag: "compress-after", usage: "the `time` that a segment stays unread before it is compressed"},
		{key: "scrub_interval", field: scalar(&c.Broker.ScrubEvery, unlimitedOr(duration(0)))},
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
