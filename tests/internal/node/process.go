package node

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// patience bounds a start or a stop, so that a hang fails with the log.
const patience = time.Minute

// Options adds to the way a broker is started. The zero value is a default one.
type Options struct {
	Flags   []string // Follow the default flags, and so override them.
	Env     []string // As NAME=value. The test's own WARREN_* variables are not passed on.
	Config  string   // The text of a configuration file.
	DataDir string   // A temporary one if empty.
	Binary  string   // A build to run instead of [Binary].
	// Within starts the process, if set, and so decides which namespaces it is in.
	Within func(start func() error) error
}

// Process is one run of warren serve. Tests use [Node]; this is for a broker
// that outlives the test that started it.
type Process struct {
	cmd     *exec.Cmd
	log     *serverLog
	exited  chan struct{}
	exitErr error // Set before exited closes.
}

// Launch starts a broker whose files go in dir, and waits until it is ready.
// If it never is, the error holds its log and wraps its exit status.
func Launch(binary, dir string, options Options) (*Process, error) {
	p, err := spawn(binary, dir, options)
	if err == nil {
		err = p.awaitReady()
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

func spawn(binary, dir string, options Options) (*Process, error) {
	args, err := options.arguments(dir)
	if err != nil {
		return nil, err
	}
	p := &Process{cmd: exec.Command(binary, args...), log: newServerLog(), exited: make(chan struct{})}
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "WARREN_") })
	p.cmd.Env = append(inherited, options.Env...)
	p.cmd.Stdout, p.cmd.Stderr = p.log, p.log
	p.cmd.SysProcAttr = dieWithParent()
	if options.Within != nil {
		err = options.Within(p.cmd.Start)
	} else {
		err = p.cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	go func() {
		p.exitErr = p.cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

func (p *Process) awaitReady() error {
	select {
	case <-p.log.ready:
		return nil
	case <-p.exited:
		return fmt.Errorf("warren exited before it was ready: %w\n%s", p.exitErr, p.Log())
	case <-time.After(patience):
		_ = p.Kill()
		return fmt.Errorf("warren was not ready within %v\n%s", patience, p.Log())
	}
}

func (o Options) dataDir(dir string) string {
	if o.DataDir != "" {
		return o.DataDir
	}
	return filepath.Join(dir, "data")
}

func (o Options) arguments(dir string) ([]string, error) {
	args := []string{
		"serve", "--log-format", "json", "--data-dir", o.dataDir(dir),
		"--amqp-listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0",
	}
	if o.Config != "" {
		path := filepath.Join(dir, "warren.conf")
		if err := os.WriteFile(path, []byte(o.Config), 0o600); err != nil {
			return nil, err
		}
		args = append(args, "--config", path)
	}
	return append(args, o.Flags...), nil
}

// Address returns the HOST:PORT that serves amqp, amqps, http or https, or "".
func (p *Process) Address(protocol string) string { return p.log.address(protocol) }

// URL returns the AMQP URL of the default user and vhost.
func (p *Process) URL() string { return "amqp://guest:guest@" + p.Address("amqp") + "/" }

// HTTPURL returns the HTTP listener's URL, with the default user and no path.
func (p *Process) HTTPURL() string { return "http://guest:guest@" + p.Address("http") }

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Log returns all that the process has written so far.
func (p *Process) Log() string { return p.log.String() }

// Kill ends the process with SIGKILL. It is an error if the process had ended
// by itself, or logged a panic or a data race.
func (p *Process) Kill() error {
	select {
	case <-p.exited:
		return fmt.Errorf("warren had exited by itself: %v", p.cmd.ProcessState)
	default:
	}
	err := p.cmd.Process.Kill()
	<-p.exited
	return errors.Join(err, p.crash())
}

// Stop ends the process with SIGTERM. It is an error unless the process exits
// with status 0, having logged no panic or data race.
func (p *Process) Stop() error {
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return errors.Join(err, p.Kill())
	}
	select {
	case <-p.exited:
		return errors.Join(p.exitErr, p.crash())
	case <-time.After(patience):
		return errors.Join(fmt.Errorf("warren did not stop within %v", patience), p.Kill())
	}
}

func (p *Process) crash() error {
	const excerptBytes = 6000
	log := p.Log()
	at := crashReport.FindStringIndex(log)
	if at == nil {
		return nil
	}
	return fmt.Errorf("warren logged a panic or a data race:\n%s", log[at[0]:min(len(log), at[0]+excerptBytes)])
}
