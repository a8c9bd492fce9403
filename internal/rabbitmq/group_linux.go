package rabbitmq

import (
	"os/exec"
	"syscall"
)

// startGroup starts a process that leads a new group, and dies with this one.
func startGroup(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return cmd.Start()
}

func killGroup(leader int) { _ = syscall.Kill(-leader, syscall.SIGKILL) } // It may have just ended.
