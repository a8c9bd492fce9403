package conformance

import (
	"maps"
	"slices"
	"testing"

	"github.com/warrenmq/warren/tests/internal/client"
)

var notFound = object{"error": "Object Not Found", "reason": "Not Found"}

func TestAPIObjectLifecycles(t *testing.T) {
	v := beginTenant(t)
	user, newUser, newVhost := v.user(""), v.userName(), unique()
	policy := object{"pattern": "^q", "apply-to": "queues", "priority": 3.0, "definition": object{"max-length": 5.0}}
	permission := object{"configure": "c", "write": "w", "read": "r"}
	for _, test := range []struct {
		path, list string
		put, want  object
	}{
		{client.Path("vhosts", newVhost), client.Path("vhosts"), object{"description": "d", "tags": "a,b"},
			object{"name": newVhost, "description": "d", "tags": []any{"a", "b"}}},
		{client.Path("users", newUser), client.Path("users"), object{"password": "p", "tags": "management, monitoring"},
			object{"name": newUser, "hashing_algorithm": "rabbit_password_hashing_sha256", "tags": []any{"management", "monitoring"}, "password": nil}},
		{v.path("permissions", user), client.Path("users", user, "permissions"), permission, object{"user": user, "vhost": v.vhost, "configure": "c", "write": "w", "read": "r"}},
		{v.path("policies", "a/b c"), v.path("policies"), policy, merged(policy, object{"vhost": v.vhost, "name": "a/b c"})},
		{v.path("operator-policies", "o"), v.path("operator-policies"), policy, merged(policy, object{"vhost": v.vhost, "name": "o"})},
	} {
		expectError(t, v.api, 404, "GET", test.path, nil, notFound)
		v.api.Expect(201, "PUT", test.path, test.put)
		v.api.Expect(204, "PUT", test.path, test.put)
		expectFields(t, v.api.Get(test.path), test.want)
		client.Equal(t, "listed in "+test.list, slices.ContainsFunc(v.api.List(test.list), func(item object) bool {
			return item["name"] == test.want["name"] && item["user"] == test.want["user"]
		}), true)
		v.api.Delete(test.path)
		expectError(t, v.api, 404, "DELETE", test.path, nil, notFound)
	}
}

func merged(a, b object) object {
	all := maps.Clone(a)
	maps.Copy(all, b)
	return all
}

func TestAPITopicPermissions(t *testing.T) {
	v := beginTenant(t)
	user := v.user("")
	path, permission := v.path("topic-permissions", user), object{"exchange": "amq.topic", "write": "w", "read": "r"}
	v.api.Put(path, permission)
	client.Equal(t, "topic permissions", v.api.List(path), []object{merged(permission, object{"user": user, "vhost": v.vhost})})
	v.api.Delete(path)
	expectError(t, v.api, 404, "GET", path, nil, notFound)
}

func TestAPIBadRequests(t *testing.T) {
	v := beginTenant(t)
	expectError(t, v.api, 404, "PUT", client.Path("policies", unique(), "p"), object{"pattern": "", "definition": object{"max-length": 1}},
		object{"error": "not_found", "reason": "vhost_not_found"})
	badRequest := object{"error": "bad_request"}
	expectError(t, v.api, 400, "PUT", v.path("policies", "p"), "{", merged(badRequest, object{"reason": "not_json"}))
	expectError(t, v.api, 400, "PUT", v.path("permissions", v.user("")), object{"configure": "(", "write": "", "read": ""}, badRequest)
	expectError(t, v.api, 400, "PUT", v.path("permissions", unique()), object{"configure": "", "write": "", "read": ""}, badRequest)
	expectError(t, v.api, 400, "PUT", v.path("vhost-limits", "max-colours"), object{"value": 1}, badRequest)
}

func TestAPILogin(t *testing.T) {
	v := beginTenant(t)
	user := v.user("")
	expectError(t, v.apiAs(user, "wrong"), 401, "GET", client.Path("vhosts"), nil, object{"error": "not_authorized"})
	expectError(t, v.apiAs(user, password), 401, "GET", client.Path("vhosts"), nil, object{"error": "not_authorised", "reason": "Not management user"})
}

func TestAPITags(t *testing.T) {
	v := beginTenant(t)
	policy := object{"pattern": "", "definition": object{"max-length": 1}}
	for tag, policyStatus := range map[string]int{"management": 401, "monitoring": 401, "policymaker": 201} {
		user := v.user(tag)
		api := v.apiAs(user, password)
		api.Expect(401, "PUT", v.path("policies", tag), policy)
		v.permit(user, "", "", "")
		api.Expect(policyStatus, "PUT", v.path("policies", tag), policy)
		api.Expect(401, "PUT", v.path("operator-policies", tag), policy)
		api.Expect(401, "PUT", client.Path("users", user), object{"password": password, "tags": "administrator"})
		api.Expect(401, "PUT", v.path("permissions", user), object{"configure": ".*", "write": ".*", "read": ".*"})
		api.Expect(401, "DELETE", v.path("vhosts"), nil)
		api.Expect(401, "GET", client.Path("users"), nil)
		api.Expect(401, "GET", client.Path("definitions"), nil)
		if vhosts := api.List(client.Path("vhosts")); tag != "monitoring" && (len(vhosts) != 1 || vhosts[0]["name"] != v.vhost) {
			t.Errorf("a %s user sees %d vhosts, want only their own", tag, len(vhosts))
		}
	}
}
