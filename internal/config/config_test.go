package config

import (
	"crypto/tls"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/warrenmq/warren/internal/textfile"
)

const tlsListener = "listeners.ssl.1 = 5671\nssl_options.certfile = c.pem\n"

func parse(content string, environment ...string) (*Config, error) {
	l := newLoader(environment)
	l.read("f.conf", string(textfile.Decode([]byte(content))))
	return l.finish(nil)
}

func mustParse(t *testing.T, content string, environment ...string) *Config {
	t.Helper()
	c, err := parse(content, environment...)
	if err != nil {
		t.Fatalf("%q: %v", content, err)
	}
	return c
}

func shows(t *testing.T, c *Config, want ...string) {
	t.Helper()
	for _, line := range want {
		if !slices.Contains(strings.Split(c.Describe(), "\n"), line) {
			t.Errorf("no line %q in:\n%s", line, c.Describe())
		}
	}
}

func write(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func sample(t testing.TB) string {
	t.Helper()
	content, err := readText("testdata/rabbitmq.conf")
	if err != nil {
		t.Fatal(err)
	}
	return lineEnd.ReplaceAllString(content, "\n")
}

func TestDefaults(t *testing.T) {
	c := mustParse(t, "")
	shows(t, c, "listeners.tcp = 127.0.0.1:5672", "listeners.http = 127.0.0.1:15672", "default_vhost = /", "default_user = guest",
		"loopback_users = guest", "consumer_timeout = 30m0s", "disk_free_limit.absolute = 50000000", "scrub_interval = 24h0m0s")
	if c.Broker.totalMemory < 1<<20 || c.Broker.MemoryLimit != int64(0.6*float64(c.Broker.totalMemory)) || len(c.Warnings) > 0 {
		t.Errorf("a limit of %d bytes out of %d, with warnings %q", c.Broker.MemoryLimit, c.Broker.totalMemory, c.Warnings)
	}
}

func TestSampleHoweverItIsSaved(t *testing.T) {
	clean := sample(t)
	forms := map[string]string{
		"clean": clean, "BOM": "\ufeff" + clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "CR": strings.ReplaceAll(clean, "\n", "\r"),
		"no spaces": strings.ReplaceAll(clean, " = ", "="), "tabs": strings.ReplaceAll(clean, " = ", "\t=\t"),
		"no-break spaces": strings.ReplaceAll(clean, " = ", "\u00a0=\u00a0"), "Latin-1 comment": "# caf\xe9\n" + clean,
	}
	for name, order := range map[string]unicode.Endianness{"UTF-16LE": unicode.LittleEndian, "UTF-16BE": unicode.BigEndian} {
		forms[name], _ = unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
	}
	for name, content := range forms {
		t.Run(name, func(t *testing.T) {
			c := mustParse(t, content)
			shows(t, c, "listeners.tcp = :5673", "listeners.http = 127.0.0.1:15673", "default_user = zoë", "default_pass = (hidden)",
				"default_user_tags = management", "loopback_users = none", "cluster_name = east coast", "heartbeat = 30",
				"consumer_timeout = 1h0m0s", "vm_memory_high_watermark.absolute = 2000000000", "disk_free_limit.absolute = 2147483648")
			if c.Seed.Password != "pa#ss" || len(c.Warnings) != 1 {
				t.Errorf("password %q, warnings %q", c.Seed.Password, c.Warnings)
			}
		})
	}
}

func TestValues(t *testing.T) {
	for content, want := range map[string]string{
		"disk_free_limit.absolute = 2GB":                                             "disk_free_limit.absolute = 2000000000",
		"disk_free_limit.absolute = 1.5 gib":                                         "disk_free_limit.absolute = 1610612736",
		"disk_free_limit.absolute = 2G":                                              "disk_free_limit.absolute = 2147483648",
		"disk_free_limit.absolute = '2Gi'":                                           "disk_free_limit.absolute = 2147483648",
		"disk_free_limit.absolute = 7\ndisk_free_limit.relative = 2":                 "disk_free_limit.absolute = 7",
		"vm_memory_high_watermark.relative = 0":                                      "vm_memory_high_watermark.absolute = 1",
		"heartbeat = 5#seconds":                                                      "heartbeat = 5",
		"heartbeat = 5\nheartbeat = 6":                                               "heartbeat = 6",
		"connection_max = infinity":                                                  "connection_max = 0",
		"consumer_timeout = 90m":                                                     "consumer_timeout = 1h30m0s",
		"frame_max = 1048576":                                                        "frame_max = 196608",
		"listeners.tcp = none":                                                       "listeners.tcp = none",
		"listeners.tcp.1 = :::1\nlisteners.tcp.2 = [::1]:2":                          "listeners.tcp = [::]:1, [::1]:2",
		"management.tcp.port = 80":                                                   "listeners.http = :80",
		"loopback_users = none":                                                      "loopback_users = none",
		`loopback_users.a\.b = true`:                                                 "loopback_users = guest, a.b",
		"auth_mechanisms.1 = RABBIT-CR-DEMO\nauth_mechanisms.2 = EXTERNAL":           "auth_mechanisms = EXTERNAL",
		"auth_backends.1 = internal\nssl_options.crl_check = false":                  "auth_mechanisms = PLAIN, AMQPLAIN, ANONYMOUS",
		"anonymous_login_user = none":                                                "auth_mechanisms = PLAIN, AMQPLAIN",
		"default_permissions.configure = ^a#b$ # why":                                "default_permissions.configure = ^a#b$",
		"default_permissions.configure =":                                            `default_permissions.configure = ""`,
		"management.load_definitions = C:\\new\\d.json":                              `load_definitions = C:\new\d.json`,
		"proxy_protocol = on\ntrusted_proxies = 10.1.2.3/8, ::1":                     "trusted_proxies = 10.0.0.0/8, ::1/128",
		"trusted_proxies.1 = 10.0.0.1":                                               "trusted_proxies = none",
		"total_memory_available_override_value = 10\ndisk_free_limit.relative = 1.5": "disk_free_limit.absolute = 15",
	} {
		shows(t, mustParse(t, content), want)
	}
}

func TestPasswords(t *testing.T) {
	file := write(t, filepath.Join(t.TempDir(), "secret"), "from file\r\n")
	for written, want := range map[string]string{
		"a#b": "a#b", "#ab": "#ab", "a #b": "a #b", "ab#": "ab#", "a=b": "a=b", "ab # why": "ab", `"a # b" # why`: "a # b",
		`'a"b'`: `a"b`, `"a"#b"`: `a"#b`, `" a "`: " a ", "“ab”": "ab", "a$b$(": "a$b$(",
		"x$(SECRET)": "x$(A) # b", "$(< " + file + ")": "from file",
	} {
		if got := mustParse(t, "default_pass = "+written, "SECRET=$(A) # b").Seed.Password; got != want {
			t.Errorf("%s was read as %q, want %q", written, got, want)
		}
	}
}

func TestMistakes(t *testing.T) {
	for content, want := range map[string]string{
		"\nhearbeat = 1":                     "f.conf:2: unknown key hearbeat; did you mean heartbeat?",
		"listener.tcp.default = 1":           "did you mean listeners.tcp.default?",
		"ssl_option.verify = verify_peer":    "did you mean ssl_options.verify?",
		"auth_backend.1 = ldap":              "did you mean auth_backends.1?",
		"heartbeat 30":                       "f.conf:1: want key = value",
		"[{rabbit, []}].":                    "Erlang terms",
		"heartbeat = 65536":                  `f.conf:1: heartbeat: want a whole number from 0 to 65535, not "65536"`,
		"disk_free_limit.absolute = 1,5GB":   "want a size",
		"disk_free_limit.absolute = 1.500":   "want a size",
		"max_message_size = 1GB":             "to 512 MiB",
		"compress_after = 30":                "such as 500ms",
		"frame_max = 100":                    "at least 4096",
		"listeners.tcp.1 = 10.0.0.1":         "want PORT or HOST:PORT",
		"loopback_users = false":             "loopback_users.NAME",
		"default_user = $(NOBODY)":           "NOBODY is not set",
		"default_user = \"a":                 "not closed",
		"default_user = caf\xe9":             "not UTF-8",
		"#\x00 \x00a\x00":                    "f.conf:1: the text is not UTF-8, nor UTF-16 with a byte order mark: save the file as UTF-8",
		"heartbeat = 1\n\ufeffheartbeat = 2": "f.conf:2: the line starts with the invisible character U+FEFF",
		"vhost_max = 0":                      "from 1, or infinity",
		"proxy_protocol = true":              "no proxy is trusted",
		"auth_mechanisms.1 = RABBIT-CR-DEMO": "at least one",
		"auth_backends.1.authn = ldap":       "needs auth_ldap.servers",
		"auth_backends.one = internal":       "want auth_backends.NUMBER",
		"auth_backends.1 = cache":            "auth_cache.cached_backend",
		"auth_backends.1.authn = internal\nauth_backends.1.authz = oauth2": "oauth2 knows the rights only",
		"auth_ldap.servers.1 = ldap":                                       "auth_backends does not name its backend",
		"auth_ldap.queries.tags = '''\n[]":                                 "f.conf:1: no line with",
		"auth_oauth2.resource_servers.1.id = x":                            "security setting",
		"auth_oauth2.issuer = http://example.com":                          "want an https:// address",
		"ssl_options.crl_check = peer":                                     "security setting",
		"management.listener.ssl = true":                                   "security setting",
		"listeners.ssl.1 = 5671":                                           "needs ssl_options.certfile",
		"management.ssl.port = 15671":                                      "needs management.ssl.certfile",
		"vm_memory_high_watermark.relative = NaN":                          "from 0 to 1",

		tlsListener + "ssl_options.verify = verify_peer":               "needs ssl_options.cacertfile",
		tlsListener + "ssl_options.fail_if_no_peer_cert = true":        "needs ssl_options.verify",
		tlsListener + "ssl_options.versions.1 = tlsv1.1":               "allow nothing",
		tlsListener + "ssl_options.ciphers.1 = DHE-RSA-AES256-SHA":     "allow nothing",
		tlsListener + "ssl_options.ciphers.1 = TLS_AES_256_GCM_SHA384": "cannot limit TLS 1.3",
	} {
		if _, err := parse(content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}

func TestSecretsAreNotRepeated(t *testing.T) {
	for _, content := range []string{
		"default_pass = hunter2", "default_pass = x #hunter2", "default_pas = hunter2", "default_pass hunter2", "default_pass:hunter2=",
		"default_pass = 'hunter2", "default_pass = $(hunter2)", "default_pass = encrypted:hunter2", "default_pass = hunter2\xff",
		"ssl_options.password = hunter2", "auth_ldap.dn_lookup_bind.password = hunter2", "default_users.a.password = hunter2",
	} {
		var said string
		if c, err := parse(content); err != nil {
			said = err.Error()
		} else {
			said = c.Describe() + strings.Join(c.Warnings, "\n")
		}
		if strings.Contains(said, "hunter2") {
			t.Errorf("%q gave %s", content, said)
		}
	}
}

func TestWarnings(t *testing.T) {
	c := mustParse(t, "raft.wal_max_entries = 1\nraft.wal_max_entries = 2\n", "WARREN_DATADIR=x", "WARREN_PORT=tcp://warren")
	want := []string{
		"f.conf:1: raft.wal_max_entries does not apply to Warren, and is ignored",
		"WARREN_DATADIR is not a setting; did you mean WARREN_DATA_DIR?",
	}
	if !slices.Equal(c.Warnings, want) {
		t.Errorf("got %q, want %q", c.Warnings, want)
	}
}

func TestCipherListNarrowsTheVersions(t *testing.T) {
	got := mustParse(t, tlsListener+"ssl_options.ciphers.1 = ECDHE-RSA-AES256-GCM-SHA384\nssl_options.ciphers.2 = DHE-RSA-AES256-SHA").Listen.AMQPTLS
	if got.MaxVersion != tls.VersionTLS12 || !slices.Equal(got.CipherSuites, []uint16{tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384}) {
		t.Errorf("got %+v", got)
	}
}

func TestPrecedence(t *testing.T) {
	dir := t.TempDir()
	path := write(t, filepath.Join(dir, "rabbitmq.conf"), "data_dir = file\nnode_name = file\nheartbeat = 1\nchannel_max = 1\n"+
		"listeners.tcp.a = 1\nlisteners.tcp.b = 2\nmanagement.tcp.port = 3\nvm_memory_high_watermark.absolute = 1GB\n")
	write(t, filepath.Join(dir, "conf.d", "20-b.conf"), "heartbeat = 3\ntotal_memory_available_override_value = 100")
	write(t, filepath.Join(dir, "conf.d", "10-a.conf"), "heartbeat = 2")
	write(t, filepath.Join(dir, "conf.d", "30-c.conf.bak"), "heartbeat = 4")
	for _, path := range []string{path, dir} {
		c, err := Load(Sources{
			Flags: map[string]string{"data-dir": "flag", "http-listen": "localhost:4"},
			Environment: []string{
				"WARREN_CONFIG=" + path, "WARREN_DATA_DIR=variable", "WARREN_NODE_NAME=variable", "WARREN_CHANNEL_MAX=",
				"WARREN_AMQP_LISTEN=5,6", "WARREN_VM_MEMORY_HIGH_WATERMARK_RELATIVE=0.5",
			},
		})
		if err != nil {
			t.Fatal(err)
		}
		shows(t, c, "data_dir = flag", "node_name = variable", "heartbeat = 3", "channel_max = 1",
			"listeners.tcp = :5, :6", "listeners.http = localhost:4", "vm_memory_high_watermark.absolute = 50")
	}
}

func TestUnreadableFiles(t *testing.T) {
	dir := t.TempDir()
	for _, path := range []string{filepath.Join(dir, "absent"), write(t, filepath.Join(dir, "large"), strings.Repeat("#", maxFileBytes+1))} {
		if _, err := Load(Sources{Path: path}); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want an error that names %s", err, path)
		}
	}
}
