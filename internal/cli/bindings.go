package cli

import (
	"encoding/json"
	"errors"
	"net/http"
	"reflect"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/definitions"
)

var bindingListing = listing{
	route: "bindings", name: "destination", perVHost: true,
	columns: "vhost source destination kind=destination_type routing-key=routing_key arguments",
}

func newBindingsCommand() *cobra.Command {
	return bindingListing.group("bindings", "List and change bindings",
		bindingCommand("declare", "Bind a queue, or an exchange, to an exchange", declareBinding),
		bindingCommand("delete", "Delete the binding with this routing key and these arguments", deleteBinding))
}

type binding struct {
	RoutingKey definitions.Text `json:"routing_key"`
	Arguments  pairs            `json:"arguments"`
}

// bindingCommand passes on the route of all bindings between the two ends.
func bindingCommand(verb, short string, run func(r *remote, between []string, b binding) error) *cobra.Command {
	b := binding{Arguments: pairs{}}
	var toExchange bool
	cmd := remoteCommand(verb+" EXCHANGE QUEUE [ROUTING-KEY]", short, cobra.RangeArgs(2, 3), func(r *remote, args []string) error {
		kind := "q"
		if toExchange {
			kind = "e"
		}
		if len(args) > 2 {
			b.RoutingKey = definitions.Text(args[2])
		}
		return run(r, []string{"bindings", r.vhost(), "e", args[0], kind, args[1]}, b)
	})
	cmd.Flags().BoolVar(&toExchange, "exchange", false, "the destination, QUEUE, is an exchange")
	addArgumentsFlag(cmd, b.Arguments)
	return inVHost(cmd)
}

func declareBinding(r *remote, between []string, b binding) error {
	return sendWith(r, admin.Request{Method: http.MethodPost, Path: between}, b)
}

func deleteBinding(r *remote, between []string, b binding) error {
	present, err := admin.Get[[]record](r.ctx, r.client, between...)
	if err != nil {
		return err
	}
	for _, candidate := range present {
		if candidate.text("routing_key") == string(b.RoutingKey) && sameArguments(candidate.object("arguments"), b.Arguments) {
			return r.delete(append(between, candidate.text("properties_key"))...)
		}
	}
	return errors.New("no binding between them has that routing key and those arguments")
}

func sameArguments(present record, given pairs) bool {
	for name, value := range given {
		var a, b any // JSON of any shape, so that spacing and the order of keys do not count.
		if json.Unmarshal(value, &a) != nil || json.Unmarshal(present[name], &b) != nil || !reflect.DeepEqual(a, b) {
			return false
		}
	}
	return len(present) == len(given)
}
