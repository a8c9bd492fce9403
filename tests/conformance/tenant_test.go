package conformance

import (
	"encoding/json"
	"net/url"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
)

type object = client.Object

// tenant is a session in a vhost of its own, with the management API.
type tenant struct {
	*session
	api client.API
}

func beginTenant(t *testing.T) *tenant {
	t.Helper()
	t.Parallel()
	return newTenant(t, object{})
}

func newTenant(t *testing.T, settings object) *tenant {
	t.Helper()
	needBroker(t)
	if target.httpURL == "" {
		t.Skip("WARREN_TEST_HTTP_URL is not set")
	}
	v := &tenant{&session{t: t, vhost: unique()}, client.API{T: t, URL: target.httpURL}}
	v.api.Expect(201, "PUT", v.path("vhosts"), settings)
	t.Cleanup(func() { v.api.Do("DELETE", v.path("vhosts"), nil) })
	v.permit(nextURI(t).Username, ".*", ".*", ".*")
	if replicating() {
		mirrorEverything(v.api, v.vhost)
	}
	v.session = v.another()
	return v
}

// path returns the path of something in the tenant's vhost.
func (v *tenant) path(kind string, names ...string) string {
	return client.Path(append([]string{kind, v.vhost}, names...)...)
}

func (v *tenant) permit(user, configure, write, read string) {
	v.t.Helper()
	v.api.Put(v.path("permissions", user), object{"configure": configure, "write": write, "read": read})
}

const password = "secret"

// userName returns a free name, whose user is deleted when the test ends.
func (v *tenant) userName() string {
	name := unique()
	v.t.Cleanup(func() { v.api.Do("DELETE", client.Path("users", name), nil) })
	return name
}

// user creates a user who has no permissions.
func (v *tenant) user(tags string) string {
	v.t.Helper()
	name := v.userName()
	v.api.Expect(201, "PUT", client.Path("users", name), object{"password": password, "tags": tags})
	return name
}

func (v *tenant) urlAs(user string) string {
	uri := nextURI(v.t)
	uri.Vhost, uri.Username, uri.Password = v.vhost, user, password
	return uri.String()
}

func (v *tenant) apiAs(user, secret string) client.API {
	v.t.Helper()
	address, err := url.Parse(v.api.URL)
	v.Must(err)
	address.User = url.UserPassword(user, secret)
	return client.API{T: v.t, URL: address.String()}
}

// expectFields checks the fields that want names, and ignores the others.
func expectFields(t *testing.T, got, want object) {
	t.Helper()
	for name, value := range want {
		client.Equal(t, name, got[name], value)
	}
}

// expectError checks an error's status and fields, and returns its reason.
func expectError(t *testing.T, api client.API, status int, method, path string, body any, want object) string {
	t.Helper()
	var got object
	if err := json.Unmarshal(api.Expect(status, method, path, body), &got); err != nil {
		t.Fatalf("%s %s: %v", method, path, err)
	}
	expectFields(t, got, want)
	reason, _ := got["reason"].(string)
	return reason
}
