package pager

import (
	"sync"

	"github.com/warrenmq/warren/index"
)

var (
	bufferSizes = [...]int{1 << 10, 8 << 10, 40 << 10, 128 << 10, index.MaxSpanBytes}
	bufferPools [len(bufferSizes)]sync.Pool
)

// buffer is pooled memory, counted against the cursors' share of the budget.
type buffer struct {
	bytes []byte
	class int
}

func (p *Pager) newBuffer(size int) *buffer {
	class := 0
	for bufferSizes[class] < size {
		class++
	}
	p.cursorBytes.Add(int64(bufferSizes[class]))
	b, _ := bufferPools[class].Get().(*buffer)
	if b == nil {
		b = &buffer{make([]byte, bufferSizes[class]), class}
	}
	b.bytes = b.bytes[:size]
	return b
}

func (p *Pager) freeBuffer(b *buffer) {
	p.cursorBytes.Add(-int64(bufferSizes[b.class]))
	bufferPools[b.class].Put(b)
}
