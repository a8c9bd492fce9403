// Package config gathers a node's settings. Each comes from the first of a flag,
// a WARREN_* variable, a RABBITMQ_* variable, a file in rabbitmq.conf's syntax,
// a WARREN_FALLBACK_* variable, and its default.
//
// A setting of RabbitMQ's that would protect something, or form a cluster, is
// honoured or is an error. settings.go has the table of settings, foreign.go
// RabbitMQ's other keys, and variables.go its variables.
// No error or warning quotes a secret, nor a line that might hold one.
//
// The result is plain data: package server turns it into each component's options.
package config

import (
	"log/slog"
	"os"
	"time"

	"github.com/warrenmq/warren/internal/certname"
)

// Config is a node's checked settings.
type Config struct {
	NodeName string
	Broker   Broker
	AMQP     AMQP
	HTTP     HTTP
	Stream   Stream
	Listen   Listeners
	Cluster  Cluster
	Links    Links
	Quotas   Quotas
	Auth     Auth

	Seed Seed
	// Definitions, if it has a path, is loaded at boot in place of Seed.
	Definitions   Definitions
	VHostDefaults VHostDefaults

	LogLevel   slog.Level
	LogFormat  string // "text" or "json"
	CPUProfile string

	// Files are those that were read, in order.
	Files []string
	// Warnings are about settings that have no effect, or not their full one.
	Warnings []string

	ignoreAdvanced bool
}

// Broker is the settings of a node's storage and queues.
type Broker struct {
	Dir, ClusterName               string
	DefaultQueueType, QueueLocator string
	LoopbackUsers                  []string
	// EventVHost has the event exchange, and is empty for none.
	EventVHost string
	// ConsumerTimeout and ScrubEvery are zero for never.
	ConsumerTimeout, ScrubEvery, CompressAfter time.Duration
	// These are in bytes.
	MemoryLimit, DiskFreeLimit, PagerBudget, SegmentBytes int64

	// What derive turns into the limits above.
	memoryRatio, diskRatio float64
	totalMemory            int64
}

// AMQP is the settings of that protocol. A limit of zero is none.
type AMQP struct {
	Heartbeat, ChannelMax, DefaultPrefetch uint16
	FrameMax, InitialFrameMax              uint32
	MaxMessageBytes                        int64
	MaxConnections, MaxConsumersPerChannel int
	HandshakeTimeout, TLSHandshakeTimeout  time.Duration
	Mechanisms                             []string
	CertificateLogin                       certname.Rule

	// AnonymousUser is whom the mechanism ANONYMOUS logs in as, with AnonymousPassword.
	AnonymousUser, AnonymousPassword string
	// MaxSessions and MaxLinks are AMQP 1.0's, for each connection and each session.
	MaxSessions, MaxLinks int

	maxSockets int
}

// HTTP is the settings of the API and the web UI. An empty or zero one is not applied.
type HTTP struct {
	// These are the values of response headers.
	ContentSecurityPolicy, StrictTransportSecurity, FrameOptions, XSSProtection string

	// PathPrefix begins with a slash, and does not end in one.
	PathPrefix string

	MaxBodyBytes   int64
	SessionMinutes int
}

// Quotas bound what may be created. Zero is no limit.
type Quotas struct {
	VHosts, Exchanges, Queues, Channels int
	// Parameters has a limit for some components. Here zero allows none.
	Parameters map[string]int
}

// Definitions names a file or a directory to load.
type Definitions struct {
	Path          string
	SkipUnchanged bool
}

// Seed is the virtual host and user of a new data directory.
type Seed struct {
	VHost, User, Password  string
	Tags                   []string
	Configure, Write, Read string
	// LoopbackOnly says that nobody chose the password, which so must not work from other machines.
	LoopbackOnly bool
}

func hostname() string {
	if host, err := os.Hostname(); err == nil {
		return host
	}
	return "localhost"
}

func defaults() *Config {
	return &Config{
		NodeName: "warren@" + hostname(), LogFormat: "text", Cluster: defaultCluster(), Listen: defaultListeners(), Auth: defaultAuth(),
		Seed: Seed{VHost: "/", User: "guest", Password: "guest", Tags: []string{"administrator"}, Configure: ".*", Write: ".*", Read: ".*"},
		AMQP: AMQP{
			Heartbeat: 60, ChannelMax: 2047, FrameMax: 128 << 10, MaxMessageBytes: 128 << 20, HandshakeTimeout: 10 * time.Second,
			AnonymousUser: "guest", AnonymousPassword: "guest", MaxSessions: 64, MaxLinks: 256,
			Mechanisms: []string{"PLAIN", "AMQPLAIN", "ANONYMOUS"}, CertificateLogin: certname.Rule{From: "distinguished_name", Type: "dns"},
		},
		Broker: Broker{
			Dir: "warren-data", LoopbackUsers: []string{"guest"}, DefaultQueueType: "classic",
			ConsumerTimeout: 30 * time.Minute, ScrubEvery: 24 * time.Hour, CompressAfter: 30 * time.Second,
			DiskFreeLimit: 50_000_000, PagerBudget: 64 << 20, SegmentBytes: 16 << 20, memoryRatio: 0.6,
		},
		Stream:        Stream{FrameMax: 1 << 20, Heartbeat: 60},
		Quotas:        Quotas{Parameters: map[string]int{}},
		VHostDefaults: VHostDefaults{Users: map[string]*DefaultUser{}, Limits: map[string]*DefaultLimits{}, Policies: map[string]*DefaultPolicy{}},
	}
}
