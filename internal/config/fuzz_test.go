package config

import (
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/warrenmq/warren/internal/textfile"
)

const (
	clusterSample = "cluster_listen = 25672\ncluster_advertise = a.example:25672\nzone = z\nnet_ticktime = 7\n"
	shovelSample  = "shovel.s.src-uri = amqp://, amqp://u:p@h/v\nshovel.s.src-queue = a\nshovel.s.dest-uri = amqp://\nshovel.s.dest-queue = b\n" +
		"shovel.s.dest-queue-args.x-max-length = 5\nshovel.s.src-prefetch-count = 9\nlink_allowed_hosts.1 = h:5672\nlink_allowed_hosts.2 = 10.0.0.0/8\n"
)

// skipFileReferences keeps the fuzzer from reading this machine's files.
func skipFileReferences(t *testing.T, content string) {
	if decoded := string(textfile.Decode([]byte(content))); strings.Contains(decoded, "$(<") {
		t.Skip("it names a file")
	}
}

func checkUsable(t *testing.T, c *Config) {
	if description := c.Describe(); c.Seed.Password == "" || len(c.AMQP.Mechanisms) == 0 || c.AMQP.MaxMessageBytes <= 0 || c.AMQP.HandshakeTimeout <= 0 ||
		c.Broker.MemoryLimit <= 0 || c.Broker.DiskFreeLimit < 0 || c.Listen.proxyProtocol != (len(c.Listen.TrustedProxies) > 0) {
		t.Errorf("accepted:\n%s", description)
	}
}

// FuzzRead checks that what is accepted can be served by, and means the same in UTF-16 with other line endings.
func FuzzRead(f *testing.F) {
	f.Add(sample(f))
	f.Add(tlsListener + "ssl_options.ciphers.1 = x\ndefault_pass = '$(A)' # c\nloopback_users = a,b\ntrusted_proxies.1 = ::1/8")
	f.Add(tlsListener + "ssl_options.verify = verify_peer\nssl_options.cacertfile = a.pem\nauth_mechanisms.1 = EXTERNAL\nssl_cert_login_from = common_name")
	f.Add(clusterSample + "join.1 = b.example:25672")
	f.Add(clusterSample + "cluster_formation.peer_discovery_backend = classic_config\ncluster_formation.classic_config.nodes.1 = rabbit@a\ncluster_formation.classic_config.nodes.2 = rabbit@b")
	f.Add(shovelSample)
	f.Add("default_users.a\\.b.tags = x, y\ndefault_limits.vhosts.l.max_queues = 1\ndefault_policies.operator.p.expires = 1w2d3h")
	f.Add("auth_backends.1 = internal\nlog.file = x\nheartbeet = 1\nlog.console.level = debug\nlog.console.formatter = json\nframe_max = 0")
	f.Add("\xff\xfea\x00=\x001\x00")
	f.Fuzz(func(t *testing.T, content string) {
		skipFileReferences(t, content)
		c, err := parse(content, "A=b")
		if err != nil {
			return
		}
		if checkUsable(t, c); !utf8.ValidString(content) || strings.ContainsAny(content, "\x00\ufeff") {
			return
		}
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(content, "\n", "\r\n"))
		if err != nil {
			t.Fatal(err)
		} else if again := mustParse(t, wide, "A=b"); again.Describe() != c.Describe() {
			t.Errorf("in UTF-16:\n%s\nin UTF-8:\n%s", again.Describe(), c.Describe())
		}
	})
}

// FuzzSetting gives each setting a value, as mutating a file seldom keeps a key whole.
// The value must mean the same in the file and in the setting's variable.
func FuzzSetting(f *testing.F) {
	settings := newTable(defaults())
	for i, s := range settings {
		f.Add(uint8(i), strings.Join(s.field.show(), ", "))
		f.Add(uint8(i), "9223372036854775807")
	}
	f.Fuzz(func(t *testing.T, which uint8, value string) {
		if value != strings.TrimSpace(value) || value == "" || !utf8.ValidString(value) || strings.ContainsAny(value, "\r\n\x00\"$#") {
			t.Skip("a file would have to write it differently")
		}
		s := settings[int(which)%len(settings)]
		inFile, fileErr := parse(tlsListener + clusterSample + s.key + ` = "` + value + `"`)
		inVariable, err := parse(tlsListener+clusterSample, s.variable()+"="+value)
		if (err == nil) != (fileErr == nil) {
			t.Fatalf("%s = %q: in the file %v, and in the variable %v", s.key, value, fileErr, err)
		} else if err != nil {
			return
		}
		if checkUsable(t, inFile); s.field.shape == single && inFile.Describe() != inVariable.Describe() {
			t.Errorf("in the file:\n%s\nin the variable:\n%s", inFile.Describe(), inVariable.Describe())
		}
	})
}
