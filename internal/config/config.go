// Package config gathers a node's settings. Each comes from the first of a flag,
// a WARREN_* variable, a file in rabbitmq.conf's syntax, and its default.
//
// settings.go has the table of settings, and foreign.go RabbitMQ's other keys.
// No error or warning quotes a secret, nor a line that might hold one.
package config

import (
	"log/slog"
	"net/netip"
	"os"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/link"
	"github.com/warrenmq/warren/pager"
)

// Config is a node's checked settings.
type Config struct {
	NodeName string
	// Broker lacks its logger and first entities, and AMQP its logger and version.
	Broker broker.Options
	AMQP   amqp.Options

	// The addresses to serve, as HOST:PORT.
	ListenAMQP, ListenAMQPS, ListenHTTP, ListenHTTPS []string
	AMQPTLS, HTTPTLS                                 TLS
	// TrustedProxies is empty unless the PROXY protocol is on.
	TrustedProxies []netip.Prefix

	Cluster Cluster
	// Links has their limits and the static shovels.
	Links link.Options

	Seed Seed
	// Definitions is a file or directory to load at each boot, in place of Seed.
	Definitions string

	LogLevel   slog.Level
	LogFormat  string // "text" or "json"
	CPUProfile string

	// Files are those that were read, in order.
	Files []string
	// Warnings are about settings that have no effect, or not their full one.
	Warnings []string

	// What derive turns into the fields above.
	proxyProtocol          bool
	http, https            endpoint
	memoryRatio, diskRatio float64
	totalMemory            int64
}

// Seed is the virtual host and user of a new data directory.
type Seed struct {
	VHost, User, Password  string
	Tags                   []string
	Configure, Write, Read string
}

// endpoint is an address as the management keys give it. Either half may be empty.
type endpoint struct{ ip, port string }

func hostname() string {
	if host, err := os.Hostname(); err == nil {
		return host
	}
	return "localhost"
}

func defaults() *Config {
	c := &Config{
		NodeName: "warren@" + hostname(), Cluster: defaultCluster(), AMQP: amqp.DefaultOptions(), LogFormat: "text",
		ListenAMQP: []string{"127.0.0.1:5672"}, ListenHTTP: []string{"127.0.0.1:15672"},
		AMQPTLS: defaultTLS(), HTTPTLS: defaultTLS(), memoryRatio: 0.6,
		Seed: Seed{VHost: "/", User: "guest", Password: "guest", Tags: []string{"administrator"}, Configure: ".*", Write: ".*", Read: ".*"},
		Broker: broker.Options{
			Dir: "warren-data", LoopbackUsers: []string{"guest"}, DefaultQueueType: "classic",
			ConsumerTimeout: 30 * time.Minute, DiskFreeLimit: 50_000_000, ScrubEvery: 24 * time.Hour,
		},
	}
	c.Broker.Store.SegmentBytes = 16 << 20
	c.Broker.Queues.PagerBudget, c.Broker.Queues.CompressAfter = pager.DefaultBudget, 30*time.Second
	return c
}
