package mesh

import (
	"errors"
	"io"
	"runtime"
	"testing"
	"time"
)

func liveHeap() int {
	runtime.GC()
	runtime.GC() // A sync.Pool empties in two collections.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAnIdleLinkKeepsNothingOfABurst(t *testing.T) {
	const messages, slack = 2, 256 << 10
	near, far := link(t)
	out, arrived := near.outgoing[0].out, make(chan int, messages)
	idle := liveHeap()
	// The stream is not read yet, so its receive buffer fills too.
	for range messages {
		out.addMessage(func(dst []byte) []byte { return append(dst, make([]byte, keptBufferBytes/2)...) })
		if err := out.awaitBelow(1); err != nil {
			t.Fatal(err)
		}
	}
	_, writeErr := near.outgoing[1].conn.Write([]byte("!"))
	if _, err := io.ReadFull(far.incoming[1].conn, make([]byte, 1)); errors.Join(writeErr, err) != nil {
		t.Fatal(writeErr, err)
	}
	go func() {
		_ = readMessages(far.incoming[0].conn, func(message []byte) error { // It ends with the link.
			arrived <- len(message)
			return nil
		})
	}()
	if size := <-arrived + <-arrived; size != keptBufferBytes {
		t.Fatalf("%d bytes arrived", size)
	}
	for deadline := time.Now().Add(30 * time.Second); liveHeap() > idle+slack; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the link keeps %d bytes more than before", liveHeap()-idle)
		}
	}
	runtime.KeepAlive(out)
}
