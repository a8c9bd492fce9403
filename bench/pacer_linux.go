package bench

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// pacer sleeps on a timerfd. The runtime's own timers round a short sleep up to
// a millisecond, which would be counted as the broker's latency.
type pacer struct {
	fd          int
	timer       *os.File
	expirations [8]byte
}

func newPacer() (*pacer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	return &pacer{fd: fd, timer: os.NewFile(uintptr(fd), "timerfd")}, nil
}

func (p *pacer) sleep(d time.Duration) {
	err := unix.TimerfdSettime(p.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil)
	if err == nil {
		_, err = p.timer.Read(p.expirations[:])
	}
	if err != nil {
		time.Sleep(d)
	}
}

func (p *pacer) close() { _ = p.timer.Close() }
