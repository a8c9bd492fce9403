package repair

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/warrenmq/warren/internal/vfs/simfs"
	"github.com/warrenmq/warren/segment"
)

const goodLine = `{"version":1,"vhost":"/","queue":"q","body":"aGk="}`

func importInto(t testing.TB, disk *simfs.FS, text string) Transfer {
	t.Helper()
	done, err := Import(on(disk), strings.NewReader(text))
	must(t, err)
	return done
}

func TestExportThenImportIsByteForByte(t *testing.T) {
	first, done := export(t, on(sample(t)))
	equal(t, "exported", done, Transfer{Queues: len(stocked), Messages: stocked.count()})
	disk := simfs.New(2)
	equal(t, "imported", importInto(t, disk, string(first)), done)
	disk = disk.PowerCut()
	second, _ := export(t, on(disk))
	equal(t, "the second export", string(second), string(first))
	_, err := RebuildIndex(on(disk))
	must(t, err)
	equal(t, "findings", verify(t, on(disk)).Findings, []Finding{})
	serves(t, disk, stocked)
}

func TestAnImportedStoreShowsDamageToItsEnd(t *testing.T) {
	disk := simfs.New(2)
	importInto(t, disk, goodLine)
	must(t, disk.Cut(segmentsOf(t, disk, "q")[0], 10))
	equal(t, "lost", mend(t, disk, contents{}).Lost, 1)
}

func TestDamageToAnUncompressedSpilledBody(t *testing.T) {
	lines, _ := export(t, on(sample(t)))
	intact := simfs.New(2)
	importInto(t, intact, string(lines))
	chunks := 0
	for _, file := range segmentsOf(t, intact, "packed") {
		for _, r := range recordsOf(t, intact, file) {
			if r.Kind == segment.KindChunk {
				chunks++
				checkFlip(t, intact, file, "packed", r.End-1)
			}
		}
	}
	equal(t, "chunks", chunks, 2)
}

func TestFatesSurviveImportAndExport(t *testing.T) {
	const head, tail = `{"version":1,"vhost":"/","queue":"q",`, `"exchange":"","routing_key":{"base64":"/w=="},"time":5,"final_ttl":true,"properties":"EAAC","body":""}` + "\n"
	text := head + `"redelivered":true,"delivery_count":3,` + tail + head + `"redelivered":true,"dead_letter":"expired",` + tail + head + tail
	disk := simfs.New(2)
	importInto(t, disk, text)
	got, _ := export(t, on(disk))
	from, to := bytes.Index(got, []byte(`"declaration"`)), bytes.Index(got, []byte(`"redelivered"`))
	equal(t, "export", string(slices.Delete(got, from, to)), text)
}

func TestImportAppendsToOneChosenQueue(t *testing.T) {
	disk := sample(t)
	lines, _ := export(t, on(disk))
	options := on(disk)
	options.Queue = "plain"
	_, err := Import(options, bytes.NewReader(lines))
	must(t, err)
	want := stocked.without()
	want["plain"] = slices.Repeat(stocked["plain"], 2)
	serves(t, disk, want)
}

func TestImportReadsWhatWindowsSaves(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(goodLine + "\r\n")
	must(t, err)
	for _, text := range []string{"\ufeff" + goodLine + "\r\n\r\n", wide} {
		disk := simfs.New(2)
		importInto(t, disk, text)
		serves(t, disk, contents{"q": {"hi"}})
	}
}

func with(field string) string { return strings.TrimSuffix(goodLine, "}") + "," + field + "}" }

var badLines = map[string]string{
	goodLine[:20]:                   "not a message",
	"[" + goodLine + "]":            "not a message",
	goodLine + goodLine:             "more after",
	`{"version":1}`:                 "required",
	`{"version":2,"new":1}`:         "version 2 is newer",
	with(`"bdy":""`):                `"bdy"`,
	with(`"body":"hello!"`):         "base64",
	with(`"queue":"caf` + "\xe9\""): "not UTF-8",
	with(`"time":1.5`):              "line 3: time cannot be a JSON number 1.5",
	with(`"ttl":-1`):                "not negative",
	with(`"delivery_count":70000`):  "at most 65536",
	with(`"dead_letter":"bored"`):   `"bored"`,
	with(`"properties":"gAA="`):     "properties",
	with(`"declaration":"AAAA"`):    "declaration is damaged",

	with(`"routing_key":"` + strings.Repeat("k", 256) + `"`):     "at most 255",
	with(`"declaration":"` + strings.Repeat("A", 300_000) + `"`): "at most 204800",
}

func TestABadLineIsNamedAndNothingIsStored(t *testing.T) {
	disk := sample(t)
	for bad, cause := range badLines {
		unchanged(t, disk, func() {
			_, err := Import(on(disk), strings.NewReader(goodLine+"\n\n"+bad+"\n"+goodLine))
			if err == nil || !strings.HasPrefix(err.Error(), "line 3: ") || !strings.Contains(err.Error(), cause) {
				t.Errorf("%.80s: got %v, want %s", bad, err, cause)
			}
		})
	}
	unchanged(t, disk, func() {
		_, err := Import(on(disk), strings.NewReader(goodLine+"\n"+with(`"delayed_exchange":true`)))
		if err == nil || !strings.Contains(err.Error(), "does not declare it") {
			t.Errorf("an undeclared exchange: %v", err)
		}
	})
}

// FuzzLine checks that a line is either refused, or stored so that it is exported again.
func FuzzLine(f *testing.F) {
	lines, _ := export(f, on(sample(f)))
	for text := range bytes.Lines(lines) {
		if len(text) < 400 {
			f.Add(text)
		}
	}
	f.Add([]byte(with(`"redelivered":true,"delivery_count":2,"dead_letter":"maxlen"`)))
	f.Fuzz(func(t *testing.T, text []byte) {
		one, err := parseLine(text)
		if err != nil || bytes.Contains(bytes.TrimSpace(text), []byte("\n")) {
			return
		}
		disk := simfs.New(1)
		if _, err = Import(on(disk), bytes.NewReader(text)); err != nil {
			equal(t, "files of a refused import", filesLike(disk, "queues", ""), []string{})
			return
		}
		equal(t, "export", exported(t, on(disk)), contents{one.key.Name: {string(one.message.Body)}})
	})
}
