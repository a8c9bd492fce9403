package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/definitions"
)

func newUsersCommand() *cobra.Command {
	return remoteGroup("users", "List and change users", listUsers, newSetUserCommand(),
		remoteCommand("delete NAME", "Delete a user and their permissions", cobra.ExactArgs(1),
			func(r *remote, args []string) error { return r.delete("users", args[0]) }))
}

func listUsers(r *remote, _ []string) error {
	return printList(r, "users", "NAME PASSWORD TAGS", func(u definitions.User) []string {
		password := "set"
		if u.PasswordHash == "" {
			password = "none"
		}
		return []string{string(u.Name), password, strings.Join(u.Tags, ",")}
	})
}

type userChange struct {
	tags                      []string
	password                  string
	passwordStdin, noPassword bool
}

func newSetUserCommand() *cobra.Command {
	var change userChange
	cmd := remoteCommand("set NAME", "Create a user, or change what the flags name", cobra.ExactArgs(1), change.apply)
	flags := cmd.Flags()
	flags.StringSliceVar(&change.tags, "tags", nil, "any of administrator, monitoring, policymaker, management and impersonator, with commas")
	flags.StringVar(&change.password, "new-password", "", "the user's password")
	flags.BoolVar(&change.passwordStdin, "new-password-stdin", false, "read the user's password from the next line of standard input")
	flags.BoolVar(&change.noPassword, "no-password", false, "let the user log in by certificate only")
	cmd.MarkFlagsMutuallyExclusive("new-password", "new-password-stdin", "no-password")
	return cmd
}

func (c *userChange) apply(r *remote, args []string) (err error) {
	if c.passwordStdin {
		if c.password, err = r.readPassword(); err != nil {
			return err
		}
	}
	user, err := admin.Get[definitions.User](r.ctx, r.client, "users", args[0])
	switch {
	case err != nil && !admin.IsNotFound(err):
		return err
	case c.password != "" || c.noPassword:
		user.Password, user.PasswordHash, user.HashingAlgorithm = definitions.Text(c.password), "", ""
	case r.Flags().Changed("new-password"):
		return errors.New("--new-password is empty; to have none, give --no-password")
	case err != nil:
		return errors.New("a new user needs --new-password, --new-password-stdin or --no-password")
	}
	if r.Flags().Changed("tags") {
		user.Tags = c.tags
	}
	return admin.Put(r.ctx, r.client, user, "users", args[0])
}
