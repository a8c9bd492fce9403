package repair

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/message"
	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/vfs"
	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

func segmentsOf(t testing.TB, disk *simfs.FS, queue string) []string {
	return filesLike(disk, directories(t, disk)[queue], ".seg")
}

// survives damages a stretch of a file, which must cost only the messages in it.
func survives(t *testing.T, queue, file string, from, to int64, damage func(*simfs.FS) error) {
	t.Run(fmt.Sprintf("%s/%.17s/%d", queue, path.Base(file), from), func(t *testing.T) {
		disk := sample(t)
		lost, intact := casualtiesOf(t, disk, file, queue, from, to), read(t, disk, file)
		segments := segmentsOf(t, disk, queue)
		must(t, damage(disk))
		if now, err := disk.Bytes(file); err == nil && bytes.Equal(now, intact) {
			t.Skip("the bytes were zero already")
		}
		want := stocked.without(lost.bodies...)
		back := slices.DeleteFunc(exported(t, on(disk))[queue], func(body string) bool { return slices.Contains(stocked[queue], body) })
		found := verify(t, on(disk))
		if found.Sound() {
			t.Fatal("verify found nothing")
		}
		// The last file may lose settlements. Their messages come back, or count as lost if they were compacted away.
		if file == segments[len(segments)-1] {
			if want[queue] = append(back, want[queue]...); len(want[queue]) == 0 {
				delete(want, queue)
			}
			if queue == "packed" && found.Lost <= packedSettled {
				for i := range found.Lost {
					lost.ids = append(lost.ids, segment.MessageID(packedSettled-1-i))
				}
			}
		}
		lost.areReported(t, found, queue)
		serves(t, disk, want)
		lost.areReported(t, mend(t, disk, want), queue)
		equal(t, "damage after repair", len(serves(t, disk, want)), 0)
	})
}

func TestZeroedTruncatedAndDeletedSegments(t *testing.T) {
	const sector = 512
	intact := sample(t)
	for _, queue := range []string{"plain", "packed", latin1} {
		for _, file := range segmentsOf(t, intact, queue) {
			size := int64(len(read(t, intact, file)))
			for at := int64(0); at < size; at += sector {
				survives(t, queue, file, at, at+sector, func(disk *simfs.FS) error { return disk.Zero(file, at, min(sector, size-at)) })
			}
			for _, r := range recordsOf(t, intact, file) {
				for _, at := range []int64{r.Offset, r.Offset + 30} {
					survives(t, queue, file, at, size, func(disk *simfs.FS) error { return disk.Cut(file, at) })
				}
			}
			survives(t, queue, file, -1, math.MaxInt64, func(disk *simfs.FS) error { return disk.Remove(file) })
		}
	}
}

func TestQuarantineHasNoStaleBytes(t *testing.T) {
	for _, keepIndex := range []bool{true, false} {
		for _, at := range []int64{0, 5, 16, 40} {
			disk := sample(t)
			file := segmentsOf(t, disk, "plain")[0]
			size := int64(len(read(t, disk, file)))
			overwrite(t, disk, file, size, bytes.Repeat([]byte("another tenant's secret "), 3000))
			if !keepIndex {
				removeAll(t, disk, filesLike(disk, "", ".idx")...)
			}
			equal(t, "findings with a stale tail", verify(t, on(disk)).Findings, []Finding{})
			must(t, disk.Flip(file, size-segment.FramingBytes+at))
			endRecord := read(t, disk, file)[size-segment.FramingBytes : size]
			mend(t, disk, stocked)
			equal(t, "quarantine", read(t, disk, filesLike(disk, "quarantine", ".bad")[0]), endRecord)
		}
	}
}

func TestMissingIndexesAreNoFaultAndAreRebuiltAlike(t *testing.T) {
	intact, disk := sample(t), sample(t)
	indexes := filesLike(disk, "", ".idx")
	removeAll(t, disk, indexes...)
	equal(t, "findings", verify(t, on(disk)).Findings, []Finding{})
	serves(t, disk, stocked)
	report, err := RebuildIndex(on(disk))
	must(t, err)
	equal(t, "messages", report.Messages, stocked.count())
	equal(t, "files", disk.Files(), intact.Files())
	for _, file := range disk.Files() {
		equal(t, file, read(t, disk, file), read(t, intact, file))
	}
}

func TestRebuildingKeepsTheProofOfATruncation(t *testing.T) {
	for _, file := range segmentsOf(t, sample(t), "plain") {
		disk := sample(t)
		must(t, disk.Cut(file, int64(len(read(t, disk, file)))-segment.FramingBytes))
		report, err := RebuildIndex(on(disk))
		must(t, err)
		equal(t, "findings", len(findingsOf(report, DamagedBytes)), 1)
		equal(t, "findings afterwards", verify(t, on(disk)).Findings, report.Findings)
	}
}

func TestABadSealIsFoundWithoutAnIndex(t *testing.T) {
	disk := sample(t)
	removeAll(t, disk, filesLike(disk, "", ".idx")...)
	file := segmentsOf(t, disk, latin1)[0]
	must(t, disk.Flip(file, int64(len(read(t, disk, file)))-1))
	equal(t, "findings", len(findingsOf(mend(t, disk, stocked), DamagedBytes)), 1)
}

func TestQueuesAreRecoveredWithoutTheMetadata(t *testing.T) {
	for name, damage := range map[string]func(disk *simfs.FS, file string) error{
		"deleted": (*simfs.FS).Remove,
		"emptied": func(disk *simfs.FS, file string) error { return disk.Cut(file, 0) },
		"zeroed":  func(disk *simfs.FS, file string) error { return disk.Zero(file, 0, int64(len(read(t, disk, file)))) },
	} {
		t.Run(name, func(t *testing.T) {
			disk := sample(t)
			before, _ := export(t, on(disk))
			for _, file := range filesLike(disk, "metadata", "") {
				must(t, damage(disk, file))
			}
			unchanged(t, disk, func() {
				if _, err := broker.Open(brokerOn(disk)); err == nil || !strings.Contains(err.Error(), "warren store repair --data-dir") {
					t.Fatalf("booting: %v", err)
				}
			})
			equal(t, "undeclared", len(findingsOf(mend(t, disk, stocked), Undeclared)), len(stocked))
			after, _ := export(t, on(disk))
			equal(t, "messages and declarations", after, before)
			b, err := broker.Open(brokerOn(disk))
			must(t, err)
			equal(t, "users made anew", len(b.Definitions.List(meta.KindUser)), 0)
			must(t, b.Close())
			_, err = AddAdministrator(on(disk), "u")
			must(t, err)
			serves(t, disk, stocked)
		})
	}
}

func TestARecoveredQueueGivesWayToANewOneOfItsName(t *testing.T) {
	disk := sample(t)
	renamed := "plain.recovered-" + path.Base(directories(t, disk)["plain"])
	nameless := "recovered-" + path.Base(directories(t, disk)[latin1])
	file := segmentsOf(t, disk, latin1)[0]
	must(t, disk.Zero(file, 0, recordsOf(t, disk, file)[1].End))
	old, disk := disk, simfs.New(1)
	r := boot(t, brokerOn(disk))
	r.declare("plain")
	r.send("plain", "new")
	r.stop()
	for _, file := range filesLike(old, "queues", "") {
		must(t, vfs.MkdirAll(disk, path.Dir(file)))
		copied, err := disk.Create(file)
		must(t, err)
		must(t, copied.Close())
		overwrite(t, disk, file, 0, read(t, old, file))
	}
	want := maps.Clone(stocked)
	want["plain"], want[renamed], want[nameless] = []string{"new"}, stocked["plain"], stocked[latin1]
	delete(want, latin1)
	if report := fmt.Sprint(mend(t, disk, want).Findings); !strings.Contains(report, renamed) || !strings.Contains(report, nameless) {
		t.Errorf("the new names are not in %s", report)
	}
	serves(t, disk, want)
}

// leaveToJournal has the segments lose what the journal has, as they may in a power cut. It reports whether that was a message.
func leaveToJournal(t *testing.T, disk *simfs.FS, messages uint64) bool {
	t.Helper()
	if len(filesLike(disk, "journal", ".seg")) == 0 {
		return false
	}
	for _, patch := range recordsOf(t, disk, filesLike(disk, "journal", ".seg")[0]) {
		if patch.Kind == segment.KindJournal {
			file := filesLike(disk, fmt.Sprintf("queues/%x", patch.Payload[:16]), ".seg")[0]
			must(t, disk.Zero(file, int64(binary.LittleEndian.Uint64(patch.Payload[32:])), int64(len(patch.Payload)-40)))
		}
	}
	bare := disk.Kill()
	removeAll(t, bare, filesLike(bare, "journal", ".seg")...)
	return exported(t, on(bare)).count() < messages
}

func TestDataThatIsOnlyInTheJournalIsSeen(t *testing.T) {
	live, want := simfs.New(1), contents{}
	options := brokerOn(live)
	options.Store = segment.Options{DirectSyncs: 1, ReserveBytes: 1}
	r := boot(t, options)
	defer r.stop()
	names := numbered("q", 0, 8, 0)
	for _, name := range names {
		r.declare(name)
	}
	var disk *simfs.FS
	for round := 0; disk == nil || !leaveToJournal(t, disk, want.count()); round++ {
		if round == 1000 {
			t.Fatal("nothing depended on the journal")
		}
		for _, name := range names {
			body := fmt.Sprint(name, "/", round)
			r.stage("", name, message.Properties{}, body)
			want[name] = append(want[name], body)
		}
		r.publisher.Await()
		disk = live.Kill()
	}
	unchanged(t, disk, func() {
		equal(t, "findings", mend(t, disk, want).Findings, []Finding{})
		queues, err := Inspect(on(disk))
		must(t, err)
		for _, q := range queues {
			equal(t, "messages", q.Messages, uint64(len(want[string(q.Queue)])))
		}
	})
	serves(t, disk, want)
	_, err := RebuildIndex(on(disk))
	must(t, err)
	equal(t, "journal files", filesLike(disk, "journal", ""), []string{})
	equal(t, "findings", mend(t, disk, want).Findings, []Finding{})
}

func TestDryRunAndOneQueue(t *testing.T) {
	disk := sample(t)
	for _, queue := range []string{"plain", latin1} {
		must(t, disk.Flip(segmentsOf(t, disk, queue)[0], 10))
	}
	unchanged(t, disk, func() {
		plan, err := Repair(on(disk), true)
		must(t, err)
		equal(t, "findings", len(plan.Findings), 2)
		equal(t, "action", plan.Findings[0].Action, "would move them to the quarantine")
	})
	for i, choice := range []string{"plain", path.Base(directories(t, disk)[latin1])} {
		options := on(disk)
		options.Queue = choice
		report, err := Repair(options, false)
		must(t, err)
		equal(t, "queues and findings", []int{report.Queues, len(report.Findings)}, []int{1, 1})
		equal(t, "findings left", len(verify(t, on(disk)).Findings), 1-i)
	}
}

func TestAFailedRepairStillReportsTheDamage(t *testing.T) {
	disk := sample(t)
	must(t, disk.Flip(segmentsOf(t, disk, "plain")[0], 10))
	disk.SetCapacity(disk.UsedBytes())
	report, err := Repair(on(disk), false)
	if err == nil || len(report.Findings) != 1 || report.Findings[0].Action != "" {
		t.Fatalf("on a full disk: %v, %v", report.Findings, err)
	}
	disk.SetCapacity(1 << 30)
	mend(t, disk, stocked)
}

func raiseVersion(t *testing.T, disk *simfs.FS, file string) {
	name, _ := segment.ParseName(path.Base(file))
	raw := read(t, disk, file)
	for _, r := range recordsOf(t, disk, file)[:2] {
		raw[r.Offset+segment.FramingBytes+8]++
		sum := xxhash.NewWithSeed(name.Seed ^ uint64(r.Offset))
		_, _ = sum.Write(raw[r.Offset+16 : r.End])
		binary.LittleEndian.PutUint64(raw[r.Offset+8:], sum.Sum64())
	}
	overwrite(t, disk, file, 0, raw)
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	lines, _ := export(t, on(sample(t)))
	commands := map[string]func(Options) error{
		"verify":        func(o Options) error { _, err := Verify(o); return err },
		"rebuild-index": func(o Options) error { _, err := RebuildIndex(o); return err },
		"repair":        func(o Options) error { _, err := Repair(o, false); return err },
		"inspect":       func(o Options) error { _, err := Inspect(o); return err },
		"export":        func(o Options) error { _, err := Export(o, io.Discard); return err },
		"import":        func(o Options) error { _, err := Import(o, bytes.NewReader(lines)); return err },
	}
	for _, file := range filesLike(sample(t), "", ".seg") {
		disk := sample(t)
		raiseVersion(t, disk, file)
		removeAll(t, disk, filesLike(disk, "", ".idx")[0])
		for name, command := range commands {
			unchanged(t, disk, func() {
				if err := command(on(disk)); !errors.Is(err, segment.ErrNewerFormat) {
					t.Errorf("%s with a newer %s: %v", name, file, err)
				}
			})
		}
	}
}

func TestTheBrokerLeavesANewerFormatUntouched(t *testing.T) {
	disk := sample(t)
	for _, file := range segmentsOf(t, disk, "plain") {
		raiseVersion(t, disk, file)
	}
	unchanged(t, disk, func() {
		r := boot(t, brokerOn(disk))
		defer r.stop()
		if _, err := r.session.Purge("plain"); err == nil || r.Definitions.Lookup(meta.QueueKey("/", "plain")) == nil {
			t.Errorf("purging a newer queue: %v", err)
		}
	})
	raiseVersion(t, disk, filesLike(disk, "metadata", ".seg")[0])
	unchanged(t, disk, func() {
		if _, err := broker.Open(brokerOn(disk)); !errors.Is(err, segment.ErrNewerFormat) {
			t.Errorf("booting: %v", err)
		}
	})
}
