package suite

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/warrenmq/warren/bench/internal/client"
	"github.com/warrenmq/warren/bench/internal/process"
)

const (
	startTimeout = 5 * time.Minute
	startPoll    = time.Millisecond
	logTailBytes = 2000
)

// server is a `warren serve` child, with its data and log under root.
type server struct {
	executable  string
	launcher    []string // A command that ends by becoming its arguments, if one is wanted.
	flags       []string
	root        string
	endpoint    client.Endpoint
	httpAddress string
	child       *exec.Cmd
	exited      chan struct{}
}

// testbed starts brokers, each in a fresh directory, and removes them when the work with them has ended.
type testbed struct {
	executable string
	dir        string
	peers      peers
	announce   func(step string)
}

// withServer runs work against a new server, which it then removes.
func (b *testbed) withServer(ctx context.Context, flags []string, work func(*server) error) error {
	return b.withLaunchedServer(ctx, nil, flags, work)
}

func (b *testbed) withLaunchedServer(ctx context.Context, launcher, flags []string, work func(*server) error) (err error) {
	endpoints, err := freeEndpoints(2)
	if err != nil {
		return err
	}
	srv := &server{executable: b.executable, launcher: launcher, flags: flags, endpoint: endpoints[0], httpAddress: endpoints[1].Address}
	if srv.root, err = os.MkdirTemp(b.dir, "warren-bench-"); err != nil {
		return err
	}
	if err = srv.start(ctx); err == nil {
		err = work(srv)
	}
	srv.kill()
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("%w%s", err, srv.logTail())
	}
	return errors.Join(err, os.RemoveAll(srv.root))
}

// freeEndpoints holds each port until it has them all, so that they differ.
func freeEndpoints(count int) (endpoints []client.Endpoint, err error) {
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer func() { _ = listener.Close() }() // If it stays open, the server says so.
		endpoint, err := client.ParseURL("amqp://" + listener.Addr().String())
		if err != nil {
			return nil, err
		}
		endpoints = append(endpoints, endpoint)
	}
	return endpoints, nil
}

func (s *server) url() string       { return "amqp://" + s.endpoint.Address }
func (s *server) pid() int          { return s.child.Process.Pid }
func (s *server) dataDir() string   { return filepath.Join(s.root, "data") }
func (s *server) queuesDir() string { return filepath.Join(s.dataDir(), "queues") }
func (s *server) logPath() string   { return filepath.Join(s.root, "log") }

// start returns once the server lets a client in.
func (s *server) start(ctx context.Context) error {
	log, err := os.Create(s.logPath())
	if err != nil {
		return err
	}
	serve := []string{s.executable, "serve", "--data-dir", s.dataDir(), "--amqp-listen", s.endpoint.Address, "--http-listen", s.httpAddress}
	command := slices.Concat(s.launcher, serve, s.flags)
	child, exited := exec.Command(command[0], command[1:]...), make(chan struct{})
	child.Stdout, child.Stderr = log, log
	err = child.Start()
	_ = log.Close() // The child has its own descriptor, and nothing was written to this one.
	if err != nil {
		return err
	}
	s.child, s.exited = child, exited
	go func() {
		_ = child.Wait() // ProcessState has the outcome.
		close(exited)
	}()
	return s.awaitReady(ctx)
}

func (s *server) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		conn, err := client.Dial(ctx, s.endpoint)
		if err == nil {
			return conn.Close()
		}
		select {
		case <-s.exited:
			return fmt.Errorf("the server ended as it started: %s", s.child.ProcessState)
		case <-ctx.Done():
			return fmt.Errorf("the server did not come up: %w", err)
		case <-time.After(startPoll):
		}
	}
}

// kill is kill -9.
func (s *server) kill() {
	if s.child != nil {
		_ = s.child.Process.Kill() // It may have ended already.
		<-s.exited
	}
}

// stop is a graceful stop.
func (s *server) stop() error {
	if err := s.child.Process.Signal(os.Interrupt); err != nil {
		return err
	}
	if <-s.exited; !s.child.ProcessState.Success() {
		return fmt.Errorf("the server did not stop cleanly: %s", s.child.ProcessState)
	}
	return nil
}

func (s *server) logTail() string {
	log, err := os.ReadFile(s.logPath())
	if err != nil || len(log) == 0 {
		return ""
	}
	return "\nthe server's log ends:\n" + string(log[max(len(log)-logTailBytes, 0):])
}

// usage returns false on a platform where it cannot be read.
func (s *server) usage() (process.Usage, bool) {
	usage, err := process.Read(s.pid())
	return usage, err == nil
}
