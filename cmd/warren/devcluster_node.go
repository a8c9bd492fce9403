package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"time"
)

// devStopTimeout is how long the nodes have to stop before they are killed.
const devStopTimeout = 15 * time.Second

var readyLine = regexp.MustCompile(`^time=\S+ level=INFO msg=ready `)

// prefixedLog interleaves the nodes' logs by whole lines.
type prefixedLog struct {
	mu  sync.Mutex
	out io.Writer
}

func (l *prefixedLog) print(name, line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _ = fmt.Fprintf(l.out, "%s | %s\n", name, line) // There is nowhere else to report it.
}

// devNode is a child process that serves until its standard input closes,
// which happens on every system however its parent ends.
type devNode struct {
	name     string
	process  *exec.Cmd
	lifeline io.Closer
	done     chan struct{}
}

// startDevNode sends the node on ready when it serves, and on exited when it has gone.
func startDevNode(name string, arguments []string, log *prefixedLog, ready, exited chan<- *devNode) (*devNode, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	n := &devNode{name: name, process: exec.Command(program, arguments...), done: make(chan struct{})}
	if n.lifeline, err = n.process.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := n.process.StderrPipe()
	if err == nil {
		err = n.process.Start()
	}
	if err != nil {
		return nil, err
	}
	go func() {
		n.relay(bufio.NewReader(output), log, ready)
		_ = n.process.Wait() // ProcessState has the outcome.
		close(n.done)
		exited <- n
	}()
	return n, nil
}

func (n *devNode) relay(output *bufio.Reader, log *prefixedLog, ready chan<- *devNode) {
	for {
		line, err := output.ReadString('\n')
		if line != "" {
			log.print(n.name, strings.TrimRight(line, "\r\n"))
		}
		if err != nil {
			return
		} else if readyLine.MatchString(line) {
			ready <- n
		}
	}
}

func stopDevNodes(nodes []*devNode) {
	for _, n := range nodes {
		_ = n.lifeline.Close() // It is closed already if the node has exited.
	}
	overdue := time.AfterFunc(devStopTimeout, func() {
		for _, n := range nodes {
			_ = n.process.Process.Kill() // It fails for one that has exited.
		}
	})
	defer overdue.Stop()
	for _, n := range nodes {
		<-n.done
	}
}
