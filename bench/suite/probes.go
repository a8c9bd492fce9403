package suite

import (
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	probeFileBytes  = 512 << 20
	probeChunkBytes = 1 << 20
	copyChunkBytes  = 128 << 10
	pingBytes       = 64
)

// timing is how quickly a step can be repeated.
type timing struct {
	perSecond float64
	median    time.Duration
}

// repeat takes a step at least once, and until the time is over.
func repeat(over time.Duration, step func() error) (timing, error) {
	var took []time.Duration
	started := time.Now()
	for last := started; len(took) == 0 || last.Sub(started) < over; {
		if err := step(); err != nil {
			return timing{}, err
		}
		now := time.Now()
		took, last = append(took, now.Sub(last)), now
	}
	rate := float64(len(took)) / time.Since(started).Seconds()
	slices.Sort(took)
	return timing{rate, took[len(took)/2]}, nil
}

// probeFile is a file whose blocks have all been written, so that a sync has no metadata to write.
type probeFile struct {
	file     *os.File
	dir      string
	size, at int64
	chunk    []byte
}

func withProbeFile(s *session, work func(*probeFile) error) (err error) {
	chunks := int64(s.scaled(probeFileBytes / probeChunkBytes))
	p := &probeFile{size: chunks * probeChunkBytes, chunk: make([]byte, probeChunkBytes)}
	_, _ = rand.Read(p.chunk) // It cannot fail.
	if p.dir, err = os.MkdirTemp(s.Dir, "warren-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(p.dir)) }()
	if p.file, err = os.CreateTemp(p.dir, ""); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.file.Close()) }()
	if err := p.rewrite(); err != nil {
		return err
	}
	return work(p)
}

// rewrite writes the whole file in small pieces. Large writes would leave large pages in the cache, which slow a small sync.
func (p *probeFile) rewrite() error {
	const pieceBytes = 16 << 10
	for at := int64(0); at < p.size; at += pieceBytes {
		if _, err := p.file.WriteAt(p.chunk[at%probeChunkBytes:][:pieceBytes], at); err != nil {
			return err
		}
	}
	return p.file.Sync()
}

// write goes on where the last one ended, and wraps around.
func (p *probeFile) write(bytes int64) error {
	for bytes > 0 {
		n, err := p.file.WriteAt(p.chunk[:min(bytes, probeChunkBytes, p.size-p.at)], p.at)
		if err != nil {
			return err
		}
		bytes, p.at = bytes-int64(n), (p.at+int64(n))%p.size
	}
	return nil
}

func (p *probeFile) syncedWrites(batchBytes int, over time.Duration) (timing, error) {
	return repeat(over, func() error { return errors.Join(p.write(int64(batchBytes)), syncData(p.file)) })
}

func (p *probeFile) coldRead() (time.Duration, error) {
	if err := dropPageCache(p.dir); err != nil {
		return 0, err
	}
	started := time.Now()
	for at := int64(0); at < p.size; at += probeChunkBytes {
		if _, err := p.file.ReadAt(p.chunk, at); err != nil {
			return 0, err
		}
	}
	took := time.Since(started)
	return took, errors.Join(dropPageCache(p.dir), p.rewrite())
}

// syncedAppends has each of some threads grow a file of its own, and returns how many batches one of them syncs in a second.
func syncedAppends(dir string, threads, batchBytes int, over time.Duration) (float64, error) {
	batch, rates := make([]byte, batchBytes), make([]float64, threads)
	_, _ = rand.Read(batch) // It cannot fail.
	var group errgroup.Group
	for i := range rates {
		group.Go(func() error {
			file, err := os.CreateTemp(dir, "warren-bench-")
			if err != nil {
				return err
			}
			batches, err := repeat(over, func() error {
				_, err := file.Write(batch)
				return errors.Join(err, syncData(file))
			})
			rates[i] = batches.perSecond
			return errors.Join(err, file.Close(), os.Remove(file.Name()))
		})
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	return slices.Min(rates), nil
}

func loopbackCopies(over time.Duration) (timing, error) {
	sent, received := make([]byte, copyChunkBytes), make([]byte, copyChunkBytes)
	return acrossLoopback(over,
		func(near *os.File) error { _, err := near.Write(sent); return err },
		func(far *os.File) error { _, err := far.Read(received); return err })
}

func loopbackRoundTrips(over time.Duration) (timing, error) {
	ping, pong := make([]byte, pingBytes), make([]byte, pingBytes)
	return acrossLoopback(over,
		func(near *os.File) (err error) {
			if _, err = near.Write(ping); err == nil {
				_, err = io.ReadFull(near, ping)
			}
			return err
		},
		func(far *os.File) (err error) {
			if _, err = io.ReadFull(far, pong); err == nil {
				_, err = far.Write(pong)
			}
			return err
		})
}

// acrossLoopback times a step at one end of a connection, while the other end repeats its own.
func acrossLoopback(over time.Duration, step, answer func(*os.File) error) (timing, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return timing{}, err
	}
	defer func() { _ = listener.Close() }()
	near, err := blocking(net.Dial("tcp", listener.Addr().String()))
	if err != nil {
		return timing{}, err
	}
	defer func() { _ = near.Close() }()
	far, err := blocking(listener.Accept())
	if err != nil {
		return timing{}, err
	}
	go func() {
		for answer(far) == nil { // It ends when the near end closes.
		}
		_ = far.Close()
	}()
	return repeat(over, func() error { return step(near) })
}

// blocking takes a socket from Go's poller, which would serve both ends from one thread, unlike two processes.
func blocking(conn net.Conn, err error) (*os.File, error) {
	if err != nil {
		return nil, err
	}
	file, err := conn.(*net.TCPConn).File()
	if err == nil {
		file.Fd() // This turns blocking on.
	}
	return file, errors.Join(err, conn.Close())
}
