// Package process reads what a process costs. It needs Linux's /proc, and
// returns errors elsewhere.
package process

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/procfs"
)

const tcpListen = 10 // The state of a listening socket in /proc/net/tcp.

// Usage is a process's cost at one moment.
type Usage struct {
	CPUSeconds        float64 // User and system, since it started.
	AnonymousBytes    uint64  // Resident and backed by no file.
	ResidentBytes     uint64  // Mapped files included.
	PeakResidentBytes uint64  // Since it started, as the kernel recorded it.
}

// Read returns a process's usage.
func Read(pid int) (Usage, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return Usage{}, err
	}
	stat, err := proc.Stat()
	if err != nil {
		return Usage{}, err
	}
	status, err := proc.NewStatus()
	return Usage{stat.CPUTime(), status.RssAnon, status.VmRSS, status.VmHWM}, err
}

// Written returns the bytes that a process has caused to be sent to storage.
func Written(pid int) (uint64, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	counts, err := proc.IO()
	return counts.WriteBytes, err
}

// Stolen returns the time for which a hypervisor has held the machine's cores back, in all.
func Stolen() (time.Duration, error) {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, err
	}
	stat, err := fs.Stat()
	return time.Duration(stat.CPUTotal.Steal * float64(time.Second)), err
}

// Listening returns the process that listens on a loopback address.
func Listening(address string) (pid int, err error) {
	sockets, err := listeningSockets(address)
	if err != nil {
		return 0, err
	}
	procs, err := procfs.AllProcs()
	if err != nil {
		return 0, err
	}
	for _, proc := range procs {
		files, _ := proc.FileDescriptorTargets() // Another user's cannot be read.
		if slices.ContainsFunc(files, func(file string) bool { return slices.Contains(sockets, file) }) {
			return proc.PID, nil
		}
	}
	return 0, fmt.Errorf("no visible process listens on %s", address)
}

// listeningSockets names sockets as the links in /proc/PID/fd do.
func listeningSockets(address string) (names []string, err error) {
	target, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if !target.IP.IsLoopback() {
		return nil, fmt.Errorf("%s is not a loopback address", address)
	}
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return nil, err
	}
	// Either family may be turned off. These are deprecated as slow for regular
	// polling, but one look does not justify a netlink client.
	v4, _ := fs.NetTCP()  //nolint:staticcheck
	v6, _ := fs.NetTCP6() //nolint:staticcheck
	for _, socket := range append(v4, v6...) {
		reachable := socket.LocalAddr.IsUnspecified() || socket.LocalAddr.Equal(target.IP)
		if reachable && socket.St == tcpListen && socket.LocalPort == uint64(target.Port) {
			names = append(names, "socket:["+strconv.FormatUint(socket.Inode, 10)+"]")
		}
	}
	return names, nil
}
