package simfs

import (
	"io"
	"syscall"
)

type mapping struct {
	handle
	start, length int64
}

// ReadAt is stricter than a real mapping, which gives zeros between the end of
// the file and the end of its last page.
func (m *mapping) ReadAt(dst []byte, offset int64) (int, error) {
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	if err := m.begin(OpRead); err != nil {
		return 0, err
	}
	length := int64(len(dst))
	if offset < 0 || offset > m.length-length {
		return 0, io.EOF
	}
	if offset+length > m.node.visible.size-m.start {
		return 0, m.fail("read", syscall.EIO)
	}
	return m.node.visible.read(dst, m.start+offset), nil
}

// Load consults the hook so that a hung disk blocks it. It reports no failure.
func (m *mapping) Load(_, _ int) {
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	_ = m.begin(OpRead)
}

func (m *mapping) Close() error {
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	return m.release(&m.disk.mappings)
}
