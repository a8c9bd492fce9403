package config

import (
	"cmp"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// This file has what lets Warren's image stand in for RabbitMQ's.

const (
	// homeVariable names RabbitMQ's home directory, in which a volume may be mounted. The image sets it.
	homeVariable        = "WARREN_RABBITMQ_HOME"
	pluginsVariable     = "RABBITMQ_ENABLED_PLUGINS"
	pluginsFileVariable = "RABBITMQ_ENABLED_PLUGINS_FILE"

	// The plugins that turn something on.
	EventPlugin, MetricsPlugin, StreamPlugin = "rabbitmq_event_exchange", "rabbitmq_prometheus", "rabbitmq_stream"
)

// BuiltInPlugins are those of RabbitMQ's whose work Warren does.
var BuiltInPlugins = keys("rabbitmq_", `amqp1_0 auth_backend_cache auth_backend_http auth_backend_ldap auth_backend_oauth2 auth_mechanism_ssl
	consistent_hash_exchange delayed_message_exchange event_exchange exchange_federation federation federation_common federation_management
	management management_agent queue_federation message_deduplication peer_discovery_common peer_discovery_k8s prometheus shovel shovel_management
	stream stream_management web_dispatch`)

var (
	pluginList = regexp.MustCompile(`^\s*(\[[\w\s,']*\]\s*\.?)?\s*$`)
	pluginName = regexp.MustCompile(`\w+`)
)

// readPlugins takes the variable, or else the first of the files.
func (l *loader) readPlugins(files []string) error {
	listed := l.environment[pluginsVariable]
	if listed == "" && len(files) > 0 {
		content, err := readText(files[0])
		if err != nil {
			return err
		}
		if listed = erlangComment.ReplaceAllString(content, ""); !pluginList.MatchString(listed) {
			l.fail("%s: want a list such as [rabbitmq_management,rabbitmq_prometheus].", files[0])
			return nil
		}
	}
	l.plugins = pluginName.FindAllString(listed, maxMembers)
	for _, name := range l.plugins {
		if name == "rabbitmq_trust_store" {
			l.fail("the plugin %s is a protection that Warren does not support", name)
		} else if !slices.Contains(BuiltInPlugins, name) {
			l.warn("Warren has nothing like the plugin " + name + ", so clients that need it will fail")
		}
	}
	return nil
}

func (l *loader) deriveImage() {
	c, sourceOf := l.config, l.table.sourceOf
	if slices.Contains(l.plugins, EventPlugin) {
		c.Broker.EventVHost = cmp.Or(c.Broker.EventVHost, c.Seed.VHost)
	}
	// To name a user and a password in the environment is to mean them for other containers.
	if l.environment["RABBITMQ_DEFAULT_USER"] == c.Seed.User && sourceOf("default_pass") != fromDefault && sourceOf("loopback_users") == fromDefault {
		c.Broker.LoopbackUsers = slices.DeleteFunc(c.Broker.LoopbackUsers, func(name string) bool { return name == c.Seed.User })
	}
	home := l.environment[homeVariable]
	if home == "" {
		return
	}
	l.deriveClusterPort()
	if sourceOf("data_dir") < fromFile {
		l.deriveVolume(home)
	}
	// A node that has made its own cookie keeps that.
	if sourceOf("cookie_file") == fromDefault && l.environment[CookieVariable] == "" {
		c.Cluster.CookieFile = firstThatExists(filepath.Join(c.Broker.Dir, "cookie"), filepath.Join(home, ".erlang.cookie"))
	}
}

func (l *loader) deriveVolume(home string) {
	c := l.config
	c.Broker.Dir = dataDirIn(home, c.Broker.Dir)
	if theirs, _ := filepath.Glob(filepath.Join(home, "mnesia", "*@*")); len(theirs) > 0 && !hasData(c.Broker.Dir) {
		l.fail("%s has RabbitMQ's data, which Warren cannot open. Start RabbitMQ on it, and Warren on another volume, and then run: "+
			"warren migrate http://USER:PASSWORD@RABBITMQ:15672 --drain", filepath.Dir(theirs[0]))
	}
}

// deriveClusterPort opens RabbitMQ's port for other nodes if the settings ask for a cluster. They reach it at the host in its name.
func (l *loader) deriveClusterPort() {
	c := &l.config.Cluster
	if c.Listen != "" || slices.Contains(classicDiscovery, c.discovery) && len(c.classicNodes) < 2 || l.table.sourceOf("join") != fromDefault {
		return
	}
	const port = "25672"
	c.Listen = ":" + port
	if _, host, _ := strings.Cut(l.config.NodeName, "@"); host != "" && c.Advertise == "" {
		c.Advertise = net.JoinHostPort(host, port)
	}
}

func hasData(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "lock"))
	return err == nil
}

// dataDirIn returns a directory in the volume that is mounted in RabbitMQ's home, unless there is none or the usual one is in use.
func dataDirIn(home, usual string) string {
	if home == "" || hasData(usual) {
		return usual
	}
	for _, place := range []string{filepath.Join(home, "mnesia"), home} {
		if isMounted, _ := mountinfo.Mounted(place); isMounted { // What does not exist is not.
			return filepath.Join(place, "warren")
		}
	}
	return usual
}
