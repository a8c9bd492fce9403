//go:build external

package logins

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/warrenmq/warren/tests/internal/certificate"
	"github.com/warrenmq/warren/tests/internal/client"
	"github.com/warrenmq/warren/tests/internal/node"
	"github.com/warrenmq/warren/tests/internal/rabbit"
)

// The server takes a DN with no password for an anonymous bind, as Active Directory does.
const slapdConfig = `include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/inetorgperson.schema
modulepath /usr/lib/ldap
moduleload back_mdb
allow bind_anon_dn
TLSCertificateFile %[1]s/server.pem
TLSCertificateKeyFile %[1]s/server.key
database mdb
suffix dc=shop
directory %[1]s
`

// Ann is in workers, which is in staff, which is in workers.
const entries = `dn: dc=shop
objectClass: domain

dn: ou=people,dc=shop
objectClass: organizationalUnit

dn: cn=ann,ou=people,dc=shop
objectClass: inetOrgPerson
sn: A
mail: ann@shop
businessCategory: billing
businessCategory: orders
userPassword: secret

dn: cn=bob,ou=people,dc=shop
objectClass: inetOrgPerson
sn: B
mail: bob@shop
userPassword: secret

dn: cn=workers,dc=shop
objectClass: groupOfNames
member: cn=ann,ou=people,dc=shop
member: cn=staff,dc=shop

dn: cn=staff,dc=shop
objectClass: groupOfNames
member: cn=workers,dc=shop
`

const queries = `auth_ldap.group_lookup_base = dc=shop
auth_ldap.queries.vhost_access = '''
{equals, "${vhost}", "/"}.
'''
auth_ldap.queries.tags = '''
[{administrator, {constant, false}},
 {monitoring, {in_group_nested, "cn=staff,dc=shop"}}].
'''
auth_ldap.queries.resource_access = '''
{for, [{resource, exchange, {in_group, "cn=workers,dc=shop"}},
       {permission, configure,
        {'or', [{match, {string, "${name}"}, {string, "^${username}-"}},
                {equals, "${name}", {attribute, "${user_dn}", "businessCategory"}}]}}]}.
'''
auth_ldap.queries.topic_access = '''
{'not', {equals, "${routing_key}", "closed"}}.
'''
`

// startSlapd returns the settings that lead to it, the directory with its authority.pem, and how to stop it.
func startSlapd(t *testing.T) (config, dir string, stop func()) {
	dir, address := t.TempDir(), node.ReserveAddress(t)
	authority := certificate.Issue(t, "authority", nil)
	certificate.WritePEM(t, filepath.Join(dir, "authority"), authority)
	certificate.WritePEM(t, filepath.Join(dir, "server"), certificate.Issue(t, "server", &authority))
	conf, ldif := filepath.Join(dir, "slapd.conf"), filepath.Join(dir, "entries.ldif")
	must(t, os.WriteFile(conf, fmt.Appendf(nil, slapdConfig, dir), 0o600))
	must(t, os.WriteFile(ldif, []byte(entries), 0o600))
	if output, err := exec.Command("/usr/sbin/slapadd", "-f", conf, "-l", ldif).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	server := exec.Command("/usr/sbin/slapd", "-d", "0", "-f", conf, "-h", "ldap://"+address)
	must(t, server.Start())
	stop = func() { _, _ = server.Process.Kill(), server.Wait() }
	t.Cleanup(stop)
	client.Eventually(t, "slapd listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	_, port, _ := net.SplitHostPort(address)
	return "auth_backends.1 = ldap\nauth_backends.2 = internal\nauth_ldap.servers.1 = 127.0.0.1\nauth_ldap.port = " + port + "\n", dir, stop
}

const byPattern = "auth_ldap.user_dn_pattern = cn=${username},ou=people,dc=shop\n"

func checkQueries(t *testing.T, amqpURL, httpURL string) {
	for user, want := range map[string]string{"ann": "true false true true false 200", "bob": "false true false false false 401"} {
		c := client.Dial(t, as(amqpURL, user, "secret"))
		status, _ := client.API{T: t, URL: as(httpURL, user, "secret")}.Do("GET", "/api/nodes", nil)
		got := fmt.Sprint(allowed(c, declaring("ann-q")), allowed(c, declaring("bob-q")), allowed(c, declaring("orders")),
			allowed(c, publishing("amq.topic", "open")), allowed(c, publishing("amq.topic", "closed")), status)
		client.Equal(t, "the rights of "+user, got, want)
	}
}

func TestLDAPQueries(t *testing.T) {
	t.Parallel()
	config, _, stop := startSlapd(t)
	r := rabbit.Start(t, rabbit.V4, rabbit.Options{Plugins: []string{"rabbitmq_auth_backend_ldap"}, Config: config + byPattern + queries})
	t.Run("RabbitMQ", func(t *testing.T) { checkQueries(t, r.URL(), r.HTTPURL()) })
	n := node.Start(t, node.Options{Config: config + byPattern + queries})
	checkQueries(t, n.URL(), n.HTTPURL())

	c := client.Dial(t, as(n.URL(), "ann", "secret"))
	client.Equal(t, "a publish", allowed(c, publishing("amq.direct", "k")), true)
	stop()
	client.Equal(t, "the same while the server is down", allowed(c, publishing("amq.direct", "k")), true)
	client.Equal(t, "a new login", logsIn(n.URL(), "ann", "secret"), false)
	client.Equal(t, "a stored user's", logsIn(n.URL(), "guest", "guest"), true)
}

func TestLDAPLogins(t *testing.T) {
	t.Parallel()
	config, dir, _ := startSlapd(t)
	const lookUp = "auth_ldap.dn_lookup_attribute = mail\nauth_ldap.dn_lookup_base = dc=shop\n"
	for _, c := range []struct {
		settings, user string
		others         []string
	}{
		{byPattern, "ann", []string{"nobody", "ann,ou=people", "*"}},
		{"auth_ldap.user_dn_pattern = cn=${username},dc=shop\n", "", []string{"ann,ou=people"}},
		{lookUp + "auth_ldap.dn_lookup_bind = anon", "ann@shop", []string{"ann", "ann*", "x)(cn=ann"}},
		{lookUp + "auth_ldap.dn_lookup_bind.user_dn = cn=bob,ou=people,dc=shop\nauth_ldap.dn_lookup_bind.password = secret", "ann@shop", nil},
		{lookUp + "auth_ldap.user_bind_pattern = cn=${username},ou=people,dc=shop\nauth_ldap.user_dn_pattern = ${username}@shop", "ann", nil},
		{byPattern + "auth_ldap.use_starttls = true\nauth_ldap.ssl_options.cacertfile = " + dir + "/authority.pem", "ann", nil},
		{byPattern + `auth_ldap.queries.vhost_access = {exists, "${user_dn}"}`, "ann", nil},
		{byPattern + `auth_ldap.queries.vhost_access = {exists, "cn=${vhost},dc=shop"}`, "", []string{"ann"}},
		{byPattern + "auth_ldap.use_starttls = true", "", []string{"ann"}},
	} {
		n := node.Start(t, node.Options{Config: config + c.settings})
		if c.user != "" && (!logsIn(n.URL(), c.user, "secret") || logsIn(n.URL(), c.user, "wrong") || logsIn(n.URL(), c.user, "")) {
			t.Errorf("%s does not get in with her password alone, with\n%s\n%s", c.user, c.settings, n.Log())
		}
		for _, user := range c.others {
			client.Equal(t, "the login of "+user, logsIn(n.URL(), user, "secret"), false)
		}
	}
}
