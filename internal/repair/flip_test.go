package repair

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/msglog"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

// casualties are the live messages that some records hold.
type casualties struct {
	bodies []string
	ids    []segment.MessageID
}

// casualtiesOf reads the intact file, for the records that overlap a stretch of it.
func casualtiesOf(t testing.TB, disk *simfs.FS, file, queue string, from, to int64) (c casualties) {
	for _, r := range recordsOf(t, disk, file) {
		switch {
		case r.End <= from || r.Offset >= to:
		case r.Kind == segment.KindChunk || r.Flags&segment.FlagSpilled != 0:
			c.add(queue, spilledBody, r.First)
		case r.Kind == segment.KindPublish:
			walk, err := r.Messages(make([]byte, segment.MaxPayloadBytes))
			must(t, err)
			for id := r.First; walk.Next(); id++ {
				c.add(queue, string(walk.Body), id)
			}
		}
	}
	return c
}

func (c *casualties) add(queue, body string, id segment.MessageID) {
	if slices.Contains(stocked[queue], body) && !slices.Contains(c.bodies, body) {
		c.bodies, c.ids = append(c.bodies, body), append(c.ids, id)
	}
}

func (c casualties) areReported(t testing.TB, report Report, queue string) {
	t.Helper()
	var got, want []string
	for _, f := range findingsOf(report, LostMessages) {
		got = append(got, fmt.Sprintf("%q %s %s %d", f.Queue, f.First, f.Last, f.Count))
	}
	if len(c.ids) > 0 {
		want = []string{fmt.Sprintf("%q %s %s %d", queue, slices.Min(c.ids), slices.Max(c.ids), len(c.ids))}
	}
	equal(t, "lost ranges", got, want)
	equal(t, "lost", report.Lost, uint64(len(c.ids)))
}

func TestAFlippedByteCostsAtMostItsRecord(t *testing.T) {
	intact, owners := sample(t), map[string]string{}
	for name, dir := range directories(t, intact) {
		owners[path.Join(dataDir, dir)] = name
	}
	for _, file := range intact.Files() {
		queue := owners[path.Dir(file)]
		t.Run(fmt.Sprintf("%s/%.17s%s", strings.ToValidUTF8(queue, ""), path.Base(file), path.Ext(file)), func(t *testing.T) {
			t.Parallel()
			var offset int64
			defer func() {
				if t.Failed() {
					t.Logf("at offset %d", offset)
				}
			}()
			for size := int64(len(read(t, intact, file))); offset < size; offset += byteStride {
				checkFlip(t, intact, file, queue, offset)
			}
		})
	}
}

func checkFlip(t *testing.T, intact *simfs.FS, file, queue string, offset int64) {
	disk, isSegment := intact.Kill(), path.Ext(file) == segment.Extension
	must(t, disk.Flip(file, offset))
	damaged := read(t, disk, file)
	var lost casualties
	if isSegment {
		lost = casualtiesOf(t, intact, file, queue, offset, offset+1)
	}
	want, found := stocked.without(lost.bodies...), verify(t, on(disk))
	if strings.Contains(file, "/witness/") {
		// Nothing vouches for its own last record, which may pass for a torn one.
		equal(t, "lost", mend(t, disk, stocked).Lost, 0)
		equal(t, "damage", len(serves(t, disk, stocked)), 0)
		return
	}
	if found.Sound() || path.Join(dataDir, found.Findings[0].File) != file || string(found.Findings[0].Queue) != queue {
		t.Fatalf("verify found %v", found.Findings)
	}
	lost.areReported(t, found, queue)
	var lostAtBoot int
	for _, d := range serves(t, disk, want) {
		lostAtBoot += int(d.Lost)
	}
	if queue != delayer { // Nothing reads a delayed message until it is due.
		equal(t, "lost at boot", lostAtBoot, len(lost.ids))
	}
	lost.areReported(t, mend(t, disk, want), queue)
	equal(t, "damage after repair", len(serves(t, disk, want)), 0)

	var kept, bad []string
	for _, file := range filesLike(disk, "quarantine", ".bad") {
		if raw := read(t, disk, file); !bytes.Equal(raw, damaged) { // The metadata's files are kept whole as well.
			kept = append(kept, string(raw))
		}
	}
	if isSegment {
		records := recordsOf(t, intact, file)
		r := records[slices.IndexFunc(records, func(r segment.Record) bool { return offset < r.End })]
		bad = []string{string(damaged[r.Offset:r.End])}
	}
	equal(t, "quarantine", kept, bad)
}

// protectedSample returns the sample once a broker has left its queues alone for a minute.
func protectedSample(t *testing.T) *simfs.FS {
	disk := sample(t)
	synctest.Test(t, func(t *testing.T) {
		options := brokerOn(disk)
		options.Queues = msglog.Options{}
		r := boot(t, options)
		defer r.stop()
		time.Sleep(time.Minute)
	})
	return disk
}

func TestAnyDamagedBlockOfASegmentWithParityLosesNothing(t *testing.T) {
	intact := protectedSample(t)
	for _, file := range filesLike(intact, "queues", segment.Extension) {
		size := int64(len(read(t, intact, file)))
		if _, err := intact.Size(strings.TrimSuffix(file, segment.Extension) + segment.ParityExtension); err != nil {
			t.Fatalf("%s has no parity", file)
		}
		for offset := int64(0); offset < size; offset += 1500 {
			disk := intact.Kill()
			must(t, disk.Zero(file, offset, min(4096, size-offset)))
			found := verify(t, on(disk))
			if found.Sound() || found.Lost > 0 || !found.Findings[0].Mendable {
				t.Fatalf("verify found %v in %s at %d", found.Findings, file, offset)
			}
			for _, d := range serves(t, disk, stocked) {
				equal(t, "mended by the broker", d.Mended, true)
			}
			equal(t, "action", mend(t, disk, stocked).Findings[0].Action, "mended")
			equal(t, "bytes", read(t, disk, file), read(t, intact, file))
		}
	}
}

func TestDamagedParityIsFoundAndDeleted(t *testing.T) {
	disk := protectedSample(t)
	file := filesLike(disk, "queues", segment.ParityExtension)[0]
	must(t, disk.Flip(file, 500))
	equal(t, "findings", len(findingsOf(mend(t, disk, stocked), WrongParity)), 1)
}
