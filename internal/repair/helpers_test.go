package repair

import (
	"bytes"
	"encoding/json"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

const dataDir = "/data"

var smallSegments = segment.Options{SegmentBytes: 1200, ReserveBytes: 1}

func on(disk *simfs.FS) Options { return Options{FS: disk, Dir: dataDir, Store: smallSegments} }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %.60v\nwant %.60v", what, got, want)
	}
}

// contents has each queue's bodies, in order of delivery.
type contents map[string][]string

func (c contents) without(bodies ...string) contents {
	left := contents{}
	for name, all := range c {
		for _, body := range all {
			if !slices.Contains(bodies, body) {
				left[name] = append(left[name], body)
			}
		}
	}
	return left
}

func (c contents) sorted() contents {
	sorted := contents{}
	for name, bodies := range c {
		sorted[name] = slices.Sorted(slices.Values(bodies))
	}
	return sorted
}

func (c contents) count() (n uint64) {
	for _, bodies := range c {
		n += uint64(len(bodies))
	}
	return n
}

func read(t testing.TB, disk *simfs.FS, file string) []byte {
	t.Helper()
	raw, err := disk.Bytes(file)
	must(t, err)
	return raw
}

func overwrite(t testing.TB, disk *simfs.FS, file string, offset int64, raw []byte) {
	t.Helper()
	handle, err := disk.Open(file)
	must(t, err)
	_, err = handle.WriteAt(raw, offset)
	must(t, err)
	must(t, handle.Close())
}

func filesLike(disk *simfs.FS, prefix, suffix string) []string {
	return slices.DeleteFunc(disk.Files(), func(file string) bool {
		return !strings.HasPrefix(file, path.Join(dataDir, prefix)) || !strings.HasSuffix(file, suffix)
	})
}

func removeAll(t testing.TB, disk *simfs.FS, files ...string) {
	t.Helper()
	for _, file := range files {
		must(t, disk.Remove(file))
	}
}

// unchanged fails if action changes a byte or a name.
func unchanged(t testing.TB, disk *simfs.FS, action func()) {
	t.Helper()
	snapshot := func() map[string]string {
		files := map[string]string{}
		for _, file := range disk.Files() {
			files[file] = string(read(t, disk, file))
		}
		return files
	}
	before := snapshot()
	action()
	if after := snapshot(); !maps.Equal(before, after) {
		t.Fatalf("the store changed:\nfrom %v\n  to %v", slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(after)))
	}
}

func export(t testing.TB, options Options) ([]byte, Transfer) {
	t.Helper()
	var out bytes.Buffer
	done, err := Export(options, &out)
	must(t, err)
	return out.Bytes(), done
}

// exported returns the bodies of an export, sorted.
func exported(t testing.TB, options Options) contents {
	t.Helper()
	raw, _ := export(t, options)
	found := contents{}
	for text := range bytes.Lines(raw) {
		var l line
		must(t, json.Unmarshal(text, &l))
		found[string(l.Queue)] = append(found[string(l.Queue)], string(l.Body))
	}
	return found.sorted()
}

func verify(t testing.TB, options Options) Report {
	t.Helper()
	report, err := Verify(options)
	must(t, err)
	return report
}

func findingsOf(report Report, problem Problem) []Finding {
	return slices.DeleteFunc(slices.Clone(report.Findings), func(f Finding) bool { return f.Problem != problem })
}

// mend repairs a store, which must then be sound, hold what is wanted, and need nothing more.
func mend(t testing.TB, disk *simfs.FS, want contents) Report {
	t.Helper()
	report, err := Repair(on(disk), false)
	must(t, err)
	for _, finding := range report.Findings {
		if finding.Action == "" {
			t.Fatalf("nothing was done about %v", finding)
		}
	}
	equal(t, "open files", disk.OpenFiles(), 0)
	unchanged(t, disk, func() {
		again, err := Repair(on(disk), false)
		must(t, err)
		equal(t, "findings after repair", again.Findings, []Finding{})
		equal(t, "messages after repair", again.Messages, want.count())
		equal(t, "contents after repair", exported(t, on(disk)), want.sorted())
	})
	return report
}

func recordsOf(t testing.TB, disk *simfs.FS, file string) (records []segment.Record) {
	t.Helper()
	name, _ := segment.ParseName(path.Base(file))
	for r, err := range segment.Scan(bytes.NewReader(read(t, disk, file)), name.Seed, 0) {
		must(t, err)
		r.Payload = bytes.Clone(r.Payload)
		records = append(records, r)
	}
	return records
}
