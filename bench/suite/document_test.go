package suite

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// compared returns a section in which Warren and a peer had these rates.
func compared(scenario, row string, own, peer float64) *Section {
	s := &Section{Scenario: scenario}
	s.table(rateTable).compare(row, perSecond, []entry[float64]{{&contestant{column: ownColumn}, own}, {&contestant{column: "RabbitMQ 4.2.5 quorum", peer: true}, peer}})
	return s
}

func writeDocument(t *testing.T, text string) string {
	document := filepath.Join(t.TempDir(), "B.md")
	if err := os.WriteFile(document, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return document
}

func TestDocumentChangesOnlyWhatIsMarked(t *testing.T) {
	const old = "# Title\n\n<!-- one-queue -->\nStale.\n\nKept.\n\n<!-- shapes -->\n\n<!-- holes -->\n\n<!-- losses -->\n"
	const want = `# Title

<!-- one-queue -->
| One node, msg/s | Warren | quorum |
|---|---:|---:|
| slow | 1.00 | 4.00 (0.25×) |

Kept.

<!-- shapes -->
| One node, msg/s | Warren | quorum |
|---|---:|---:|
| 9 queues, 1,000 in flight | 6.00 | 2.00 (3.00×) |

<!-- holes -->
Not measured.

<!-- losses -->
- ` + "`throughput`, rate, to quorum: slow (0.25×).\n"
	for _, lineEnd := range []string{"\n", "\r\n"} {
		document := writeDocument(t, strings.ReplaceAll(old, "\n", lineEnd))
		for _, s := range []*Section{compared("throughput", "slow", 1, 4), compared("queues", "was slow", 1, 2), compared("queues", "9 queues", 6, 2)} {
			if err := writeSection(document, s); err != nil {
				t.Fatal(err)
			}
		}
		if written, err := os.ReadFile(document); err != nil || string(written) != want {
			t.Errorf("got %v and\n%s", err, written)
		}
	}
}

func TestUnknownMarkerIsNamed(t *testing.T) {
	if _, err := renderDocument(writeDocument(t, "<!-- one-qeue -->\n")); err == nil || !strings.Contains(err.Error(), "one-qeue") {
		t.Errorf("got %v", err)
	}
}

func TestBenchmarksShowTheirSamples(t *testing.T) {
	const document, limit = "../../BENCHMARKS.md", 15_000
	rendered, err := renderDocument(document)
	if err != nil {
		t.Fatal(err)
	}
	if written, _ := os.ReadFile(document); strings.ReplaceAll(string(written), "\r\n", "\n") != rendered {
		t.Errorf("%s differs from its samples, which give\n%s", document, rendered)
	}
	if strings.Contains(rendered, notMeasured) || len(rendered) >= limit {
		t.Errorf("%s lacks a figure, or its %d bytes are not under %d", document, len(rendered), limit)
	}
}
