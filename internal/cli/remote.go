package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/internal/config"
	"github.com/warrenmq/warren/internal/textfile"
)

const (
	defaultAdminURL  = "http://127.0.0.1:15672"
	maxPasswordBytes = 4096
	// longTimeout is the default for work that grows with a queue's depth.
	longTimeout = "24h"
)

// remote is one run of a command that calls a broker's management API.
type remote struct {
	*cobra.Command
	ctx    context.Context
	client *admin.Client
	stdin  *bufio.Reader
	json   bool
}

type remoteFlags struct {
	url, user, password string
	passwordStdin, json bool
	timeout             time.Duration
}

func remoteCommand(use, short string, args cobra.PositionalArgs, run func(r *remote, args []string) error) *cobra.Command {
	var f remoteFlags
	cmd := &cobra.Command{Use: use, Short: short, Args: args}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), f.timeout)
		defer cancel()
		r := &remote{Command: cmd, ctx: ctx, stdin: bufio.NewReaderSize(cmd.InOrStdin(), maxPasswordBytes+len("\r\n")), json: f.json}
		if err := r.connect(f); err != nil {
			return err
		}
		return explainRefusal(run(r, args), args)
	}
	flags := cmd.Flags()
	flags.StringVar(&f.url, "url", "", "the management API (WARREN_URL, or else this node's control socket or "+defaultAdminURL+")")
	flags.StringVarP(&f.user, "user", "u", "", "who logs in (WARREN_USER, or else guest)")
	flags.StringVar(&f.password, "password", "", "their password (WARREN_PASSWORD, or else guest)")
	flags.BoolVar(&f.passwordStdin, "password-stdin", false, "read their password from the first line of standard input")
	flags.BoolVar(&f.json, "json", false, "print JSON in place of a table")
	flags.DurationVar(&f.timeout, "timeout", 5*time.Minute, "give up after this long")
	cmd.MarkFlagsMutuallyExclusive("password", "password-stdin")
	return cmd
}

// remoteGroup lists when it is given no subcommand.
func remoteGroup(use, short string, list func(r *remote, args []string) error, subcommands ...*cobra.Command) *cobra.Command {
	cmd := remoteCommand(use, short, cobra.NoArgs, list)
	cmd.AddCommand(remoteCommand("list", "List them, as with no subcommand", cobra.NoArgs, list))
	cmd.AddCommand(subcommands...)
	return cmd
}

func (r *remote) connect(f remoteFlags) (err error) {
	if f.passwordStdin {
		if f.password, err = r.readPassword(); err != nil {
			return err
		}
	}
	address, user := cmp.Or(f.url, os.Getenv("WARREN_URL")), cmp.Or(f.user, os.Getenv("WARREN_USER"))
	password := cmp.Or(f.password, os.Getenv("WARREN_PASSWORD"))
	if address+user+password == "" {
		if r.client, err = DialLocal(); err == nil {
			return nil
		}
	}
	r.client, err = admin.NewClient(cmp.Or(address, defaultAdminURL), user, password)
	return err
}

// DialLocal returns a client of the node that this environment's settings describe, through its control socket.
func DialLocal() (*admin.Client, error) {
	settings, err := config.Load(config.Sources{Environment: os.Environ()})
	if err != nil {
		return nil, err
	}
	return admin.DialControl(settings.Broker.Dir)
}

// readPassword takes the next line of standard input.
func (r *remote) readPassword() (string, error) {
	line, err := r.stdin.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return "", fmt.Errorf("a password on standard input has at most %d bytes", maxPasswordBytes)
	} else if err != nil && err != io.EOF {
		return "", err
	}
	line = textfile.Decode(line)
	// A line of UTF-16 that was cut in half a character decodes to RuneError.
	if textfile.Check(line) != nil || bytes.ContainsRune(line, utf8.RuneError) {
		return "", errors.New("the password on standard input is not UTF-8: save the file as UTF-8")
	}
	password := strings.TrimRight(string(line), "\r\n")
	if password == "" {
		return "", errors.New("standard input has no password")
	}
	return password, nil
}

func (r *remote) delete(path ...string) error {
	_, err := r.client.Do(r.ctx, http.MethodDelete, nil, path...)
	return err
}

// plainReasons replace those of RabbitMQ's reasons that are written for programs.
var plainReasons = map[string]string{
	"Not Found":               "not found",
	"vhost_not_found":         "the vhost does not exist",
	"vhost_or_user_not_found": "the vhost or the user does not exist",
	"queue_not_found":         "the queue does not exist",
	"exchange_not_found":      "the exchange does not exist",
	"no_such_user":            "the user does not exist",
	"Login failed":            "login failed: check --user and the password; guest may log in only from the broker's machine",
}

// explainRefusal puts the API's refusal on one line that is safe for a terminal.
func explainRefusal(err error, args []string) error {
	refusal, refused := errors.AsType[*admin.Error](err)
	if !refused {
		return err
	}
	reason := cmp.Or(plainReasons[refusal.Reason], strings.TrimSpace(strings.TrimPrefix(refusal.Reason, "Validation failed\n\n")))
	if len(args) > 0 && refusal.Status != http.StatusUnauthorized && !strings.Contains(reason, strconv.Quote(args[0])) {
		reason = args[0] + ": " + reason
	}
	return fmt.Errorf("%s (HTTP %d)", Printable(reason), refusal.Status)
}

// withLongTimeout is for a command whose work grows with a queue's depth.
func withLongTimeout(cmd *cobra.Command) *cobra.Command {
	timeout := cmd.Flags().Lookup("timeout")
	timeout.DefValue, _ = longTimeout, timeout.Value.Set(longTimeout) // It is a valid duration.
	return cmd
}

// menu is a command that only holds others.
func menu(use, short string, subcommands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(subcommands...)
	return cmd
}

// vhost is the value of --vhost.
func (r *remote) vhost() string { return r.Flag("vhost").Value.String() }

func inVHost(cmd *cobra.Command) *cobra.Command { return addVHostFlag(cmd, new(string)) }

func addVHostFlag(cmd *cobra.Command, vhost *string) *cobra.Command {
	cmd.Flags().StringVarP(vhost, "vhost", "p", "/", "the virtual host")
	return cmd
}
