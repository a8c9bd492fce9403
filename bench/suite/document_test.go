package suite

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// compared returns a section in which Warren and a peer had these rates.
func compared(scenario, row string, own, peer float64) *Section {
	s := &session{section: &Section{Scenario: scenario, Title: "New " + scenario, Method: "How."}}
	s.compare(s.section.chart("Rate"), row, perSecond, []entry[float64]{{&contestant{column: ownColumn}, own}, {&contestant{column: "Peer", peer: true}, peer}})
	return s.section
}

func TestDocumentChangesOnlyTheSectionsThatRan(t *testing.T) {
	document := filepath.Join(t.TempDir(), "B.md")
	old := "# Title\n\nIntro.\n\n## Old (`throughput`)\n\nStale.\n\n## Kept (`shovel`)\n\nKept text.\n"
	if err := os.WriteFile(document, []byte(old), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, s := range []*Section{compared("throughput", "slow", 1, 4), compared("queues", "was slow", 1, 2), compared("queues", "fast", 6, 2)} {
		if err := writeSection(document, s); err != nil {
			t.Fatal(err)
		}
	}
	written, err := os.ReadFile(document)
	if err != nil {
		t.Fatal(err)
	}
	rest := string(written)
	for _, want := range []string{
		"# Title\n\nIntro.\n\n## Where Warren loses", "\n- `throughput`: slow, against Peer: 0.25×\n\n## New throughput (`throughput`)",
		"(docs/charts/throughput.svg)", "| slow | **0.25×** |", "## New queues (`queues`)", "| fast | 3.00× |", "## Kept (`shovel`)\n\nKept text.\n",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("%q is missing or out of order in\n%s", want, written)
		}
	}
	if strings.Contains(string(written), "Stale") || strings.Contains(string(written), "was slow") {
		t.Errorf("old figures are left in\n%s", written)
	}
}

func TestChartScalesBarsAndKeepsNamesAsText(t *testing.T) {
	var chart struct {
		Texts []string `xml:"text"`
		Rects []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(compared("queues", "<a> & b", 400, 100).Tables[0].svg()), &chart); err != nil {
		t.Fatal(err)
	}
	if chart.Texts[1] != "<a> & b" || chart.Rects[1].Width != "440" || chart.Rects[2].Width != "110" {
		t.Errorf("got %+v", chart)
	}
}
