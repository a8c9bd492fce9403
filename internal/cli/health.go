package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
)

// healthChecks has each check's route under health/checks, followed by its arguments.
var healthChecks = []struct{ use, short string }{
	{"alarms", "No node has a memory or disk alarm"},
	{"local-alarms", "This node has no memory or disk alarm"},
	{"storage", "This node has found no damage since it started"},
	{"patterns", "Every stored permission and policy has patterns that can be matched"},
	{"queues", "Every queue is served by some node"},
	{"virtual-hosts", "Every virtual host is running"},
	{"node-is-quorum-critical", "No quorum queue would lose its majority if this node stopped"},
	{"node-is-mirror-sync-critical", "No mirrored queue would be without a synchronised copy if this node stopped"},
	{"port-listener PORT", "This node listens on a port"},
	{"protocol-listener PROTOCOL", "This node listens for a protocol, such as amqp"},
	{"certificate-expiration COUNT days|weeks|months|years", "No listener's certificate expires within this time"},
}

func newHealthCommand() *cobra.Command {
	cmd := remoteCommand("health", "Run the everyday health checks, or one by name; exit with 2 if one fails", cobra.NoArgs, func(r *remote, _ []string) error {
		return runChecks(r, checkPath("alarms"), checkPath("storage"), checkPath("virtual-hosts"), checkPath("patterns"), checkPath("queues"))
	})
	for _, check := range healthChecks {
		words := strings.Fields(check.use)
		cmd.AddCommand(remoteCommand(check.use, check.short, cobra.ExactArgs(len(words)-1),
			func(r *remote, args []string) error { return runChecks(r, checkPath(words[0], args...)) }))
	}
	cmd.AddCommand(inVHost(remoteCommand("aliveness", "A message can be published and taken again", cobra.NoArgs,
		func(r *remote, _ []string) error {
			return runChecks(r, healthCheck{"aliveness", []string{"aliveness-test", r.vhost()}})
		})))
	return cmd
}

type healthCheck struct {
	name string
	path []string
}

func checkPath(name string, args ...string) healthCheck {
	return healthCheck{name, slices.Concat([]string{"health", "checks", name}, args)}
}

func runChecks(r *remote, checks ...healthCheck) error {
	var results []record
	var verdict error
	for _, check := range checks {
		result, err := check.run(r)
		if err != nil {
			return err
		} else if result.text("status") != "ok" {
			verdict = unhealthyError{}
		}
		results = append(results, result)
	}
	if r.json {
		return cmp.Or(printIndented(r.OutOrStdout(), results), verdict)
	}
	return cmp.Or(PrintRows(r.OutOrStdout(), tableOf(results, parseColumns("check status reason"))), verdict)
}

// run returns a check that fails as a result, not an error.
func (c healthCheck) run(r *remote) (result record, err error) {
	answer, err := r.client.Do(r.ctx, http.MethodGet, nil, c.path...)
	if refusal, refused := errors.AsType[*admin.Error](err); refused && refusal.Status != http.StatusServiceUnavailable {
		return nil, err
	}
	if json.Unmarshal(answer, &result) != nil || result.text("status") == "" {
		return nil, cmp.Or(err, errors.New(r.client.Address()+" does not answer as a management API"))
	}
	result["check"], err = json.Marshal(c.name)
	return result, err
}
