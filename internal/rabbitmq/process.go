package rabbitmq

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

const (
	// patience bounds a boot, which takes long on a busy machine.
	patience  = 3 * time.Minute
	bootPoll  = 50 * time.Millisecond
	tailBytes = 2000
)

// process is a program in a process group of its own.
type process struct {
	pid     int
	logPath string
	exited  chan struct{}
}

func spawn(program, dir string, env []string) (*process, error) {
	p := &process{logPath: filepath.Join(dir, filepath.Base(program)+".log"), exited: make(chan struct{})}
	output, err := os.Create(p.logPath)
	if err != nil {
		return nil, err
	}
	defer func() { _ = output.Close() }() // The child has its own descriptor.
	cmd := exec.Command(program)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, env, output, output
	if err := startGroup(cmd); err != nil {
		return nil, err
	}
	p.pid = cmd.Process.Pid
	go func() {
		_ = cmd.Wait() // It only ever ends by failing or being killed.
		close(p.exited)
	}()
	return p, nil
}

// kill does nothing to a process that never started, or has ended.
func (p *process) kill() {
	if p == nil {
		return
	}
	select {
	case <-p.exited:
	default:
		killGroup(p.pid)
		<-p.exited
	}
}

func (p *process) log() string {
	text, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func (p *process) await(ctx context.Context, ready func() bool) error {
	for deadline := time.After(patience); !ready(); {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-p.exited:
			return fmt.Errorf("it exited before it was ready:\n%s", tail(p.log()))
		case <-deadline:
			return fmt.Errorf("it was not ready within %v:\n%s", patience, tail(p.log()))
		case <-time.After(bootPoll):
		}
	}
	return nil
}

func tail(text string) string { return text[max(len(text)-tailBytes, 0):] }
