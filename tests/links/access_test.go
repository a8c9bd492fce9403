package links

import (
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warrenmq/warren/tests/internal/certificate"
	"github.com/warrenmq/warren/tests/internal/client"
)

func TestLinkHasOnlyItsUsersPermissions(t *testing.T) {
	t.Parallel()
	for name, permissions := range map[string][3]string{"read": {".*", ".*", "^in$"}, "write": {".*", "^$", ".*"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t)
			stock(s, s, "guarded")
			maker := s.addUser("maker", "policymaker")
			s.permit("maker", permissions[0], permissions[1], permissions[2])
			maker.shovel(between(local, local))
			s.awaitTrouble("refused")
			s.Holds("in")
			s.permit("maker", ".*", ".*", ".*")
			s.Holds("in", "guarded")
		})
	}
}

func TestLinkCannotReachAnotherVHost(t *testing.T) {
	t.Parallel()
	s := start(t)
	other := s.tenant(t, "other")
	stock(other, s, "guarded")
	maker := s.addUser("maker", "policymaker")
	other.addUser("tenant", "")
	for _, uri := range []string{
		"amqp:///other", "amqp://tenant@/other", "amqp://tenant:wrong@/other", "amqp://maker:maker-password@/other",
		"amqp://guest:guest@/other", // Who may log in from loopback alone, where the maker need not be.
	} {
		// It may be refused when it is set, or when it runs.
		if code, answer := maker.api.Do(http.MethodPut, s.shovelPath(), keys{"value": between(uri, local)}); code/100 == 2 {
			s.awaitTrouble("refused")
			s.api.Delete(s.shovelPath())
			client.Eventually(t, "its status to go", func() bool { return len(s.statuses()) == 0 })
		} else if code/100 != 4 {
			t.Errorf("%s: status %d: %s", uri, code, answer)
		}
	}
	s.Holds("in")
	maker.shovel(between("amqp://tenant:tenant-password@/other", local))
	s.Holds("in", "guarded")
}

func TestRunningLinkLosesWhatItsUserLoses(t *testing.T) {
	t.Parallel()
	for name, revoke := range map[string]func(*site){
		"read":  func(s *site) { s.permit("maker", ".*", ".*", "^$") },
		"write": func(s *site) { s.permit("maker", ".*", "^$", ".*") },
		"vhost": func(s *site) { s.api.Delete(client.Path("permissions", "/", "maker")) },
		"user":  func(s *site) { s.api.Delete(client.Path("users", "maker")) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t)
			stock(s, s, "allowed")
			s.addUser("maker", "policymaker").shovel(between(local, local))
			s.Holds("in", "allowed")
			s.await("the ack", func(now status) bool { return now.Forwarded == 1 })
			revoke(s)
			if name == "write" { // Nothing shows until there is something to write.
				s.Fill("out", "guarded")
				s.awaitTrouble("")
			} else {
				s.awaitTrouble("")
				s.Fill("out", "guarded")
			}
			s.unshovel(s)
			s.Holds("out", "guarded")
			s.Holds("in")
		})
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file := func(name string) string { return filepath.Join(dir, name) }
	authority := certificate.Issue(t, "authority", nil)
	certificate.WritePEM(t, file("authority"), authority)
	certificate.WritePEM(t, file("stranger"), certificate.Issue(t, "authority", nil))
	certificate.WritePEM(t, file("server"), certificate.Issue(t, "server", &authority))
	certificate.WritePEM(t, file("guest"), certificate.Issue(t, "guest", &authority))
	source, destination := start(t), start(t, "listeners.ssl.default = 127.0.0.1:0", "ssl_options.verify = verify_peer", "ssl_options.fail_if_no_peer_cert = false",
		"ssl_options.cacertfile = "+file("authority.pem"), "ssl_options.certfile = "+file("server.pem"), "ssl_options.keyfile = "+file("server.key"),
		"auth_mechanisms = PLAIN, EXTERNAL", "ssl_cert_login_from = common_name")
	secure := func(login string, query url.Values) keys {
		return between(local, fmt.Sprintf("amqps://%s%s?%s", login, destination.node.Address("amqps"), query.Encode()))
	}
	trusting := []string{file("authority.pem")}

	for name, query := range map[string]url.Values{
		"unknown authority":              nil,
		"another authority":              {"cacertfile": {file("stranger.pem")}},
		"another name":                   {"cacertfile": trusting, "server_name_indication": {"other.invalid"}},
		"no name, and another authority": {"cacertfile": {file("stranger.pem")}, "server_name_indication": {"disable"}},
	} {
		stock(source, destination, name)
		source.shovel(secure("guest:guest@", query))
		source.awaitTrouble("certificate")
		source.unshovel(source)
		source.Holds("out", name)
		client.Eventually(t, "its status to go", func() bool { return len(source.statuses()) == 0 })
	}
	for name, definition := range map[string]keys{
		"password":   secure("guest:guest@", url.Values{"cacertfile": trusting}),
		"unverified": secure("guest:guest@", url.Values{"verify": {"verify_none"}}),
		"no name":    between(local, strings.Replace(secure("", url.Values{"cacertfile": trusting, "server_name_indication": {"disable"}})["dest-uri"].(string), "127.0.0.1", "localhost", 1)),
		"certificate": secure("nobody:wrong@", url.Values{
			"cacertfile": trusting, "certfile": {file("guest.pem")}, "keyfile": {file("guest.key")}, "auth_mechanism": {"external"},
		}),
	} {
		source.Fill("out", name)
		source.shovel(definition)
		destination.Holds("in", name)
		source.unshovel(source)
	}
}

func TestOnlyAdministratorsNameLocalFiles(t *testing.T) {
	t.Parallel()
	s := start(t)
	maker := s.addUser("maker", "policymaker")
	path := url.QueryEscape(filepath.Join(t.TempDir(), "file.pem"))
	for _, option := range []string{"cacertfile", "certfile", "keyfile"} {
		uri := "amqps://" + s.address + "?" + option + "=" + path
		maker.refuses(between(uri, local), "src-uri")
		maker.refuses(between(local, []string{local, uri}), "dest-uri")
	}
	s.shovel(between(local, "amqps://"+s.address+"?cacertfile="+path))
	s.awaitTrouble("file.pem")
}

func TestAllowList(t *testing.T) {
	t.Parallel()
	destination := start(t)
	source := start(t, "link_allowed_hosts = 127.0.0.1")
	stock(source, destination, "allowed")
	byName := strings.Replace(destination.uri(), "127.0.0.1", "localhost", 1)
	source.refuses(between(local, byName), "dest-uri")
	source.refuses(between([]string{destination.uri(), byName}, local), "src-uri")
	source.shovel(between(local, destination.uri()))
	destination.Holds("in", "allowed")

	// A list also binds the shovels that were set before it.
	source.node.Options.Config = "link_allowed_hosts = other.invalid"
	source.restart()
	source.Fill("out", "no longer")
	source.awaitTrouble("127.0.0.1")
	source.Holds("out", "no longer")
}

func TestBadDefinitionsNameTheirKey(t *testing.T) {
	t.Parallel()
	s := start(t)
	for key, value := range (keys{
		"src-uri": "http://" + s.address, "dest-uri": nil, "ack-mode": "sometimes", "src-prefetch-count": -1, "reconnect-delay": "soon",
		"src-delete-after": "lunch", "src-exchange": "as well as a queue", "dest-queue": 7, "dest-queu": "in",
	}) {
		s.refuses(between(local, local, keys{key: value}), key)
	}
}

func TestPasswordsNeverShow(t *testing.T) {
	t.Parallel()
	const password = "hush-hush"
	destination := start(t)
	source := start(t, "log.console.level = debug")
	stock(source, destination, "a")
	var shown []string
	look := func() {
		for _, path := range []string{"/api/shovels", "/api/overview", "/api/connections", "/api/consumers", "/metrics"} {
			shown = append(shown, string(source.api.Succeed(http.MethodGet, path, nil)), string(destination.api.Succeed(http.MethodGet, path, nil)))
		}
	}
	for _, bad := range []string{"amqp://u:%s@127.0.0.1:port", "amqp://u:%s%%zz@127.0.0.1:port", "amqp://u:%s/x@127.0.0.1:port", "amqpx://u:%s@" + source.address} {
		shown = append(shown, source.refuses(between(local, fmt.Sprintf(bad, password)), "dest-uri"))
	}

	source.shovel(between(local, destination.uriAs("carrier", password), keys{"dest-add-forward-headers": true}))
	source.awaitTrouble("")
	look()
	destination.api.Put(client.Path("users", "carrier"), keys{"password": password, "tags": ""})
	destination.permit("carrier", ".*", ".*", ".*")
	shown = append(shown, fmt.Sprint(destination.Holds("in", "a")[0].Headers))
	source.awaitRunning()
	look()
	source.unshovel(source)
	for _, text := range append(shown, source.node.Log(), destination.node.Log()) {
		if at := strings.Index(text, password); at >= 0 {
			t.Errorf("the password shows: %s", text[max(0, at-200):at+len(password)])
		}
	}
}
