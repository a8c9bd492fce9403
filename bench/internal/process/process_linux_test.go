package process

import (
	"net"
	"os"
	"testing"
)

func TestFindsAndReadsItself(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	pid, err := Listening(listener.Addr().String())
	if err != nil || pid != os.Getpid() {
		t.Fatalf("got process %d, %v", pid, err)
	}
	usage, err := Read(pid)
	if err != nil || usage.AnonymousBytes == 0 || usage.ResidentBytes < usage.AnonymousBytes || usage.PeakResidentBytes == 0 {
		t.Errorf("got %+v, %v", usage, err)
	}
}
