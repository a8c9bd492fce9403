package cli

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/spf13/cobra"
)

// pairs is a repeated flag of KEY=VALUE. A value that is JSON has that type, and any other is text.
type pairs map[string]json.RawMessage

func (p pairs) Set(pair string) (err error) {
	key, value, found := strings.Cut(pair, "=")
	if !found || key == "" {
		return errors.New("it must look like KEY=VALUE")
	}
	if p[key] = json.RawMessage(value); !json.Valid(p[key]) {
		p[key], err = json.Marshal(value)
	}
	return err
}

func (pairs) String() string { return "" }

func (pairs) Type() string { return "KEY=VALUE" }

func addArgumentsFlag(cmd *cobra.Command, arguments pairs) {
	cmd.Flags().Var(arguments, "arg", "an argument, which may be repeated; a value that is JSON, such as 5 or true, has that type")
}
