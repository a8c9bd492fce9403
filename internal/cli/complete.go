package cli

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
)

// completionTimeout keeps a broker that does not answer from freezing the shell.
const completionTimeout = 2 * time.Second

const (
	upstreamsRoute    = "link-definitions/federation-upstream"
	upstreamSetsRoute = "link-definitions/federation-upstream-set"
)

// nameRoutes list the names for a word of a command's usage, a flag, or NAME under a group of commands.
var nameRoutes = map[string]string{
	"QUEUE": "queues", "EXCHANGE": "exchanges", "USER": "users", "NODE": "nodes", "UPSTREAM...": upstreamsRoute,

	"--vhost": "vhosts", "--to-queue": "queues", "--to-exchange": "exchanges", "--of-user": "users", "--upstream": upstreamsRoute,

	"queues": "queues", "exchanges": "exchanges", "connections": "connections", "channels": "channels", "nodes": "nodes",
	"vhosts": "vhosts", "users": "users", "policies": "policies", "operator": "operator-policies", "global": "global-parameters",
	"shovels": "shovels", "federation": "federation-links", "upstreams": upstreamsRoute, "sets": upstreamSetsRoute,
}

var routesInVHosts = []string{"queues", "exchanges", "policies", "operator-policies", "shovels", "federation-links", upstreamsRoute, upstreamSetsRoute}

// addCompletion has a command and those under it complete their arguments as their usage lines describe them.
func addCompletion(cmd *cobra.Command) {
	cmd.ValidArgsFunction = completeArgument
	for word, route := range nameRoutes {
		if flag, isFlag := strings.CutPrefix(word, "--"); isFlag && cmd.Flags().Lookup(flag) != nil {
			// It fails only for a flag that is missing, or registered twice.
			_ = cmd.RegisterFlagCompletionFunc(flag, func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
				return startingWith(typed, fetchNames(cmd, route))
			})
		}
	}
	for _, subcommand := range cmd.Commands() {
		addCompletion(subcommand)
	}
}

func completeArgument(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	words := strings.Fields(cmd.Use)[1:]
	if len(args) >= len(words) {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	word := strings.Trim(words[len(args)], "[]")
	switch {
	case word == "FILE":
		return nil, cobra.ShellCompDirectiveDefault
	case strings.Contains(word, "|"):
		return startingWith(typed, strings.Split(word, "|"))
	case word == "NAME" && cmd.Parent().Name() == "limits":
		word = args[0] + "s"
	case word == "NAME":
		word = cmd.Parent().Name()
	case word == "ROUTING-KEY" && cmd.Name() == "publish" && flagText(cmd, "to-exchange") == "":
		word = "QUEUE"
	}
	route := nameRoutes[word]
	if route == "queues" && (flagText(cmd, "exchange") == "true" || flagText(cmd, "delayed") == "true") {
		route = "exchanges"
	}
	return startingWith(typed, fetchNames(cmd, route))
}

// startingWith leaves out names that a terminal would obey, or that a shell might expand.
func startingWith(typed string, names []string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(names, func(name string) bool {
		return name == "" || !strings.HasPrefix(name, typed) || Printable(name) != name || strings.ContainsAny(name, "$`")
	}), cobra.ShellCompDirectiveNoFileComp
}

func flagText(cmd *cobra.Command, name string) string {
	if flag := cmd.Flag(name); flag != nil {
		return flag.Value.String()
	}
	return ""
}

// fetchNames has none on any failure, as there is nowhere to report it.
func fetchNames(cmd *cobra.Command, route string) (names []string) {
	var r remote
	if route == "" || r.connect(remoteFlags{url: flagText(cmd, "url"), user: flagText(cmd, "user"), password: flagText(cmd, "password")}) != nil {
		return nil
	}
	request := admin.Request{Method: http.MethodGet, Path: strings.Split(route, "/"), Query: url.Values{"columns": {"name"}}}
	if vhost := flagText(cmd, "vhost"); vhost != "" && slices.Contains(routesInVHosts, route) {
		request.Path = append(request.Path, vhost)
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	records, _ := admin.Ask[[]record](ctx, r.client, request)
	for _, object := range records {
		names = append(names, object.text("name"))
	}
	return names
}
