package config

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestRabbitMQsCookieIsUsedAtEveryBoot(t *testing.T) {
	home, data := t.TempDir(), t.TempDir()
	theirs := filepath.Join(home, ".erlang.cookie")
	write(t, theirs, "SECRET")
	for _, next := range []string{"lock", "cookie"} {
		c, err := Load(Sources{Environment: []string{homeVariable + "=" + home, "WARREN_FALLBACK_DATA_DIR=" + data, "WARREN_CLUSTER_LISTEN=25672"}})
		if err != nil || c.Cluster.CookieFile != theirs {
			t.Fatalf("before there is a %s: got %+v, %v", next, c, err)
		}
		write(t, filepath.Join(data, next), "")
	}
}

func TestAPodJoinsTheFirstOfItsSet(t *testing.T) {
	const k8s = "cluster_formation.peer_discovery_backend = k8s\n"
	for _, c := range []struct{ name, settings, want string }{
		{"rabbit@mq-server-4.nodes.shop", "", "mq-server-0.nodes.shop:25672"},
		{"rabbit@mq-2", sizeHintKey + " = 2\n" + ordinalKey + " = 1", "mq-1:25672 mq-2:25672"},
		{"rabbit@10.0.0.7", "", ""},
	} {
		file := filepath.Join(t.TempDir(), "f.conf")
		write(t, file, k8s+c.settings)
		loaded, err := Load(Sources{Path: file, Environment: []string{homeVariable + "=" + t.TempDir(), "RABBITMQ_NODENAME=" + c.name}})
		if (err != nil) != (c.want == "") || err == nil && !slices.Equal(loaded.Cluster.Join, strings.Fields(c.want)) {
			t.Errorf("%s: got %+v, %v", c.name, loaded, err)
		}
	}
}
