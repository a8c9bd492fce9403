package cli

import (
	"encoding/json"
	"errors"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/definitions"
)

func newParametersCommand() *cobra.Command {
	set := remoteCommand("set COMPONENT NAME JSON", "Create or replace a virtual host's parameter", cobra.ExactArgs(3),
		func(r *remote, args []string) error {
			return putParameter(r, args[2], "parameters", args[0], r.vhost(), args[1])
		})
	remove := remoteCommand("delete COMPONENT NAME", "Delete a virtual host's parameter", cobra.ExactArgs(2),
		func(r *remote, args []string) error { return r.delete("parameters", args[0], r.vhost(), args[1]) })
	global := listing{route: "global-parameters", name: "name", columns: "name value"}.group("global", "List and change global parameters",
		remoteCommand("set NAME JSON", "Create or replace a global parameter", cobra.ExactArgs(2),
			func(r *remote, args []string) error { return putParameter(r, args[1], "global-parameters", args[0]) }),
		remoteCommand("delete NAME", "Delete a global parameter", cobra.ExactArgs(1),
			func(r *remote, args []string) error { return r.delete("global-parameters", args[0]) }))
	// Values are not in the table, as those of shovels and upstreams hold passwords.
	return listing{route: "parameters", name: "name", columns: "vhost component name"}.
		group("parameters", "List and change runtime parameters", inVHost(set), inVHost(remove), global)
}

func putParameter(r *remote, value string, path ...string) error {
	if !json.Valid([]byte(value)) {
		return errors.New(`the value must be JSON, such as '"text"' or '{"key": 1}'`)
	}
	return admin.Put(r.ctx, r.client, definitions.Parameter{Name: definitions.Text(path[len(path)-1]), Value: json.RawMessage(value)}, path...)
}
