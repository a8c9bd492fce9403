package server

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/warrenmq/warren/amqp"
	v1 "github.com/warrenmq/warren/amqp/v1"
	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/auth"
	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/config"
	"github.com/warrenmq/warren/internal/link"
	"github.com/warrenmq/warren/internal/socket"
	"github.com/warrenmq/warren/internal/streamproto"
)

// This file turns settings into each component's options.

func brokerOptions(c *config.Config) broker.Options {
	b := &c.Broker
	options := broker.Options{
		Dir: b.Dir, ClusterName: b.ClusterName, DefaultQueueType: b.DefaultQueueType, QueueLocator: b.QueueLocator,
		ConsumerTimeout: b.ConsumerTimeout, ScrubEvery: b.ScrubEvery, MemoryLimit: b.MemoryLimit, DiskFreeLimit: b.DiskFreeLimit,
		Quotas: broker.Quotas(c.Quotas), EventVHost: b.EventVHost,
	}
	options.Logins.LoopbackUsers = b.LoopbackUsers
	options.Store.SegmentBytes = b.SegmentBytes
	options.Queues.PagerBudget, options.Queues.CompressAfter = b.PagerBudget, b.CompressAfter
	if c.Seed.LoopbackOnly {
		options.Logins.LoopbackLogin = auth.Credentials{User: c.Seed.User, Password: c.Seed.Password}
	}
	return options
}

func clientOptions(c *config.AMQP) socket.Options {
	return socket.Options{
		MaxMessageBytes: c.MaxMessageBytes, MaxConnections: c.MaxConnections, Anonymous: auth.Credentials{User: c.AnonymousUser, Password: c.AnonymousPassword},
		HandshakeTimeout: c.HandshakeTimeout, TLSHandshakeTimeout: c.TLSHandshakeTimeout, Mechanisms: c.Mechanisms, CertificateLogin: c.CertificateLogin,
	}
}

func amqpOptions(c *config.AMQP) amqp.Options {
	return amqp.Options{
		Heartbeat: c.Heartbeat, ChannelMax: c.ChannelMax, DefaultPrefetch: c.DefaultPrefetch, FrameMax: c.FrameMax, InitialFrameMax: c.InitialFrameMax,
		MaxConsumersPerChannel: c.MaxConsumersPerChannel,
	}
}

func amqp1Options(c *config.Config) v1.Options {
	return v1.Options{
		MaxFrameBytes: int(cmp.Or(c.AMQP.FrameMax, config.MaxFrameMax)), Heartbeat: time.Duration(c.AMQP.Heartbeat) * time.Second,
		MaxSessions: c.AMQP.MaxSessions, MaxLinks: c.AMQP.MaxLinks, DefaultVHost: c.Seed.VHost,
	}
}

func streamOptions(c *config.Stream) streamproto.Options {
	return streamproto.Options{MaxFrameBytes: c.FrameMax, Heartbeat: c.Heartbeat}
}

func apiOptions(c *config.Config) admin.Options {
	headers := map[string]string{
		"Content-Security-Policy": c.HTTP.ContentSecurityPolicy, "Strict-Transport-Security": c.HTTP.StrictTransportSecurity,
		"X-Frame-Options": c.HTTP.FrameOptions, "X-XSS-Protection": c.HTTP.XSSProtection,
	}
	maps.DeleteFunc(headers, func(_, value string) bool { return value == "" })
	return admin.Options{
		MaxConnections: c.AMQP.MaxConnections, Headers: headers, MaxBodyBytes: c.HTTP.MaxBodyBytes, SessionMinutes: c.HTTP.SessionMinutes,
		PathPrefix: c.HTTP.PathPrefix,
	}
}

// linkOptions checks the static shovels. Its error has a line for each mistake.
func linkOptions(c *config.Links) (options link.Options, err error) {
	options.AllowedHosts = c.AllowedHosts
	for _, given := range c.Static {
		shovel := link.StaticShovel{Name: given.Name, VHost: given.VHost, Definition: given.Definition}
		problems, _ := errors.AsType[link.KeyErrors](options.CheckStatic(shovel))
		for _, problem := range problems {
			err = errors.Join(err, fmt.Errorf("%s: shovel.%s: %w", given.PlaceOf(problem.Key), given.Name, problem))
		}
		options.Static = append(options.Static, shovel)
	}
	return options, err
}

// Describe returns the settings in effect, one to a line, with secrets hidden. They have passed Check.
func Describe(c *config.Config) string {
	description := c.Describe()
	for _, shovel := range c.Links.Static {
		description += shovel.Describe(func(text string) string {
			uri, _ := link.ParseURI(text)
			return uri.WithPort()
		})
	}
	return description
}
