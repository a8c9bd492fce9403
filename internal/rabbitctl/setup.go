package rabbitctl

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/definitions"
)

var setUpCommands = map[string]command{
	"add_user":              {least: 1, most: 2, run: addUser},
	"change_password":       {least: 1, most: 2, run: changePassword},
	"set_user_tags":         {least: 1, most: many, run: setUserTags},
	"delete_user":           {least: 1, most: 1, run: removal(`Deleting user "%[1]s"`, "users")},
	"add_vhost":             {least: 1, most: 1, run: addVHost},
	"delete_vhost":          {least: 1, most: 1, run: removal(`Deleting vhost "%[1]s"`, "vhosts")},
	"set_permissions":       {least: 4, most: 4, run: setPermissions},
	"set_topic_permissions": {least: 4, most: 4, run: setTopicPermissions},
	"clear_permissions":     {least: 1, most: 1, run: removalInVHost(`Clearing permissions for user "%s" in vhost "%s"`, "permissions")},
	"set_policy":            {least: 3, most: 3, run: setPolicy("policy", "policies")},
	"set_operator_policy":   {least: 3, most: 3, run: setPolicy("operator policy", "operator-policies")},
	"clear_policy":          {least: 1, most: 1, run: removalInVHost(`Clearing policy "%s" on vhost "%s"`, "policies")},
	"set_parameter":         {least: 3, most: 3, run: setParameter},
	"clear_parameter":       {least: 2, most: 2, run: clearParameter},
	"set_cluster_name":      {least: 1, most: 1, run: setClusterName},
	"import_definitions":    {most: 1, run: importDefinitions},
	"export_definitions":    {least: 1, most: 1, run: exportDefinitions},
	"purge_queue":           {least: 1, most: 1, run: purgeQueue},
	"delete_queue":          {least: 1, most: 1, run: deleteQueue},
	"trace_on":              {run: setTracing(true, "Starting", "enabled")},
	"trace_off":             {run: setTracing(false, "Stopping", "disabled")},
	"enable_feature_flag":   {least: 1, most: 1, run: enableFeatureFlag},
}

func removal(banner, route string) func(*call) error {
	return func(c *call) error {
		c.announce(banner, c.args[0])
		return c.remove(route, c.args[0])
	}
}

func removalInVHost(banner, route string) func(*call) error {
	return func(c *call) error {
		c.announce(banner, c.args[0], c.vhost)
		return c.remove(route, c.vhost, c.args[0])
	}
}

// password is the second argument, or else the first line of standard input.
func (c *call) password() (json.RawMessage, error) {
	if len(c.args) > 1 {
		return quoted(c.args[1]), nil
	}
	lines := bufio.NewScanner(c.In)
	if !lines.Scan() || lines.Text() == "" {
		return nil, &failure{exitUsage, "Password is not provided via argument or stdin"}
	}
	return quoted(lines.Text()), nil
}

// user returns the one that the first argument names.
func (c *call) user() (object, error) {
	user, err := admin.Get[object](c.ctx, c.client, "users", c.args[0])
	if isMissing(err) {
		return nil, &failure{exitNoUser, fmt.Sprintf(`User "%s" does not exist`, c.args[0])}
	}
	return user, err
}

func addUser(c *call) error {
	c.announce(`Adding user "%s"`, c.args[0])
	if err := c.send(http.MethodGet, "users", c.args[0]); err == nil {
		return &failure{exitSoftware, fmt.Sprintf(`User "%s" already exists`, c.args[0])}
	} else if !isMissing(err) {
		return err
	}
	password, err := c.password()
	if err != nil {
		return err
	}
	return c.put(object{"password": password, "tags": quoted("")}, "users", c.args[0])
}

func changePassword(c *call) error {
	c.announce(`Changing password for user "%s"`, c.args[0])
	user, err := c.user()
	if err != nil {
		return err
	}
	password, err := c.password()
	if err != nil {
		return err
	}
	return c.put(object{"password": password, "tags": user["tags"]}, "users", c.args[0])
}

func setUserTags(c *call) error {
	c.announce(`Setting tags for user "%s" to [%s]`, c.args[0], strings.Join(c.args[1:], ", "))
	user, err := c.user()
	if err != nil {
		return err
	}
	user["tags"] = quoted(strings.Join(c.args[1:], ","))
	return c.put(user, "users", c.args[0])
}

// addVHost leaves one that exists as it is.
func addVHost(c *call) error {
	c.announce(`Adding vhost "%s"`, c.args[0])
	if err := c.send(http.MethodGet, "vhosts", c.args[0]); !isMissing(err) {
		return err
	}
	return c.put(object{"description": quoted(c.description), "tags": quoted(c.tags), "default_queue_type": quoted(c.queueType)}, "vhosts", c.args[0])
}

func setPermissions(c *call) error {
	c.announce(`Setting permissions for user "%s" in vhost "%s"`, c.args[0], c.vhost)
	if _, err := c.user(); err != nil {
		return err
	}
	return c.put(object{"configure": quoted(c.args[1]), "write": quoted(c.args[2]), "read": quoted(c.args[3])}, "permissions", c.vhost, c.args[0])
}

func setTopicPermissions(c *call) error {
	c.announce(`Setting topic permissions on "%s" for user "%s" in vhost "%s"`, c.args[1], c.args[0], c.vhost)
	if _, err := c.user(); err != nil {
		return err
	}
	return c.put(object{"exchange": quoted(c.args[1]), "write": quoted(c.args[2]), "read": quoted(c.args[3])}, "topic-permissions", c.vhost, c.args[0])
}

func checkJSON(text string) error {
	if !json.Valid([]byte(text)) {
		return &failure{exitUsage, fmt.Sprintf("%.200s is not JSON", text)}
	}
	return nil
}

func setPolicy(kind, route string) func(*call) error {
	return func(c *call) error {
		name, pattern, definition := c.args[0], c.args[1], c.args[2]
		c.announce(`Setting %s "%s" for pattern "%s" to "%s" with priority "%d" for vhost "%s"`, kind, name, pattern, definition, c.priority, c.vhost)
		if err := checkJSON(definition); err != nil {
			return err
		}
		return c.put(object{
			"pattern": quoted(pattern), "definition": []byte(definition), "priority": []byte(strconv.Itoa(c.priority)), "apply-to": quoted(c.applyTo),
		}, route, c.vhost, name)
	}
}

// setParameter does not repeat the value, which may have a password.
func setParameter(c *call) error {
	c.announce(`Setting runtime parameter "%s" for component "%s" in vhost "%s"`, c.args[1], c.args[0], c.vhost)
	if !json.Valid([]byte(c.args[2])) {
		return &failure{exitUsage, "The value is not JSON"}
	}
	return c.put(object{"value": []byte(c.args[2])}, "parameters", c.args[0], c.vhost, c.args[1])
}

func clearParameter(c *call) error {
	c.announce(`Clearing runtime parameter "%s" for component "%s" on vhost "%s"`, c.args[1], c.args[0], c.vhost)
	return c.remove("parameters", c.args[0], c.vhost, c.args[1])
}

func setClusterName(c *call) error {
	c.announce("Setting cluster name to %s", c.args[0])
	return c.put(object{"name": quoted(c.args[0])}, "cluster-name")
}

func importDefinitions(c *call) error {
	from := c.In
	if len(c.args) > 0 {
		c.announce(`Importing definitions in JSON from a file at "%s"`, c.args[0])
		file, err := os.Open(c.args[0])
		if err != nil {
			return &failure{exitData, err.Error()}
		}
		defer func() { _ = file.Close() }() // It is only read.
		from = file
	}
	content, err := io.ReadAll(io.LimitReader(from, definitions.MaxBytes+1))
	if err != nil {
		return &failure{exitData, err.Error()}
	}
	_, err = c.client.Do(c.ctx, http.MethodPost, content, "definitions")
	return err
}

func exportDefinitions(c *call) error {
	content, err := c.client.Do(c.ctx, http.MethodGet, nil, "definitions")
	if err != nil {
		return err
	}
	if c.args[0] == "-" {
		c.say("%s", content)
		return nil
	}
	c.announce(`Exporting definitions in JSON to a file at "%s"`, c.args[0])
	if err = os.WriteFile(c.args[0], content, 0o600); err != nil {
		return &failure{exitData, err.Error()}
	}
	return nil
}

func purgeQueue(c *call) error {
	c.announce("Purging queue '%s' in vhost '%s'", c.args[0], c.vhost)
	return c.send(http.MethodDelete, "queues", c.vhost, c.args[0], "contents")
}

func deleteQueue(c *call) error {
	c.announce("Deleting queue '%s' on vhost '%s'", c.args[0], c.vhost)
	only := url.Values{"if-empty": {strconv.FormatBool(c.ifEmpty)}, "if-unused": {strconv.FormatBool(c.ifUnused)}}
	_, err := c.client.Send(c.ctx, admin.Request{Method: http.MethodDelete, Path: []string{"queues", c.vhost, c.args[0]}, Query: only})
	return err
}

func setTracing(on bool, before, after string) func(*call) error {
	return func(c *call) error {
		c.announce(`%s tracing for vhost "%s"`, before, c.vhost)
		if err := c.send(http.MethodGet, "vhosts", c.vhost); err != nil {
			return err
		}
		if err := admin.Put(c.ctx, c.client, admin.Tracing{On: &on}, "vhosts", c.vhost); err != nil {
			return err
		}
		c.say("Trace %s for vhost %s", after, c.vhost)
		return nil
	}
}

func enableFeatureFlag(c *call) error {
	if c.args[0] == "all" {
		c.announce("Enabling all feature flags") // Warren's are always on.
		return nil
	}
	c.announce(`Enabling feature flag "%s"`, c.args[0])
	return c.put(object{}, "feature-flags", c.args[0], "enable")
}
