package wake

// GrowStack gives a new goroutine the stack that deep calls need. Growing costs in proportion to the frames
// that are on it, so a short goroutine that is started for each message does better to do so once, at its start.
//
//go:noinline
func GrowStack() {
	var frame [5 << 10]byte
	keep(frame[:])
}

//go:noinline
func keep([]byte) {}
