package body

import "sync/atomic"

// budget bounds the memory of a node's bodies, besides one buffer for each that is being
// written or sent. Nobody waits for it: a body that finds no room uses the disk.
type budget struct {
	limit int64
	used  atomic.Int64
}

// take reserves the buffers for so many pieces, unless the total would then pass a limit.
func (b *budget) take(pieces int, limit int64) bool {
	bytes := int64(pieces) * BufferBytes
	if b.used.Add(bytes) <= limit {
		return true
	}
	b.used.Add(-bytes)
	return false
}

// free ends a reservation, and has those of its buffers that were filled used again.
func (b *budget) free(filled [][]byte, reserved int) {
	for _, piece := range filled {
		(*Buffer)(piece[:BufferBytes]).Free()
	}
	b.used.Add(-int64(reserved) * BufferBytes)
}
