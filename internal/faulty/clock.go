package faulty

import (
	"time"
	"unsafe"
)

// Now is time.Now on a machine whose wall clock has been set wrong.
func Now() time.Time { return setWrong(time.Now(), orders().ClockOffset) }

// Since is time.Since on that machine.
func Since(t time.Time) time.Duration { return Now().Sub(t) }

// Until is time.Until on that machine.
func Until(t time.Time) time.Duration { return t.Sub(Now()) }

// setWrong moves the wall reading by whole seconds, and leaves the monotonic one. No method of
// time.Time does that, so it relies on the first word having the seconds above 30 bits of nanoseconds.
func setWrong(now time.Time, offset time.Duration) time.Time {
	*(*int64)(unsafe.Pointer(&now)) += int64(offset/time.Second) << 30
	return now
}
