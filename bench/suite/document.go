package suite

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	chartsDir     = "docs/charts"
	lossesHeading = "## Where Warren loses"
)

// writeSection puts a section in a Markdown file, and its chart and samples beside that.
func writeSection(document string, s *Section) error {
	dir := filepath.Join(filepath.Dir(document), chartsDir)
	if err := writeAttachments(dir, s); err != nil {
		return err
	}
	losses, err := summariseLosses(dir)
	if err != nil {
		return err
	}
	old, err := os.ReadFile(document)
	if err != nil {
		return err
	}
	text := replaceSection(string(old), lossesHeading, losses, Names())
	later := Names()[slices.Index(Names(), s.Scenario)+1:]
	text = replaceSection(text, headingEnd(s.Scenario), s.markdown(chartsDir+"/"+s.Scenario+".svg"), later)
	return replaceFile(document, []byte(text))
}

func writeAttachments(dir string, s *Section) error {
	samples, err := json.Marshal(s)
	if err = errors.Join(err, os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	stem := filepath.Join(dir, s.Scenario)
	for _, t := range s.Tables {
		if t.Charted {
			err = replaceFile(stem+".svg", []byte(t.svg()))
		}
	}
	return errors.Join(err, replaceFile(stem+".json", append(samples, '\n')))
}

func replaceFile(path string, contents []byte) error {
	if err := os.WriteFile(path+".new", contents, 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// replaceSection replaces the section whose heading has an ending. If there is
// none, the new one goes before the first of the later scenarios, or last.
func replaceSection(document, ending, replacement string, later []string) string {
	sections := splitSections(document)
	find := func(ending string) int {
		return slices.IndexFunc(sections, func(section string) bool {
			heading, _, _ := strings.Cut(section, "\n")
			return strings.HasPrefix(heading, "## ") && strings.HasSuffix(strings.TrimSpace(heading), ending)
		})
	}
	at := find(ending)
	if at < 0 {
		at = len(sections)
		for _, scenario := range later {
			if i := find(headingEnd(scenario)); i >= 0 {
				at = min(at, i)
			}
		}
		sections = slices.Insert(sections, at, "")
	}
	sections[at] = strings.TrimRight(replacement, "\n")
	return strings.Join(sections, "\n\n") + "\n"
}

func splitSections(document string) (sections []string) {
	for i, section := range strings.Split(document, "\n## ") {
		if i > 0 {
			section = "## " + section
		}
		sections = append(sections, strings.TrimRight(section, "\n"))
	}
	return sections
}

// summariseLosses reads every scenario's samples, so that it covers earlier runs too.
func summariseLosses(dir string) (string, error) {
	var compared, losses []string
	for _, scenario := range Names() {
		path := filepath.Join(dir, scenario+".json")
		samples, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		var s Section
		if err = errors.Join(err, json.Unmarshal(samples, &s)); err != nil {
			return "", fmt.Errorf("read %s: %w", path, err)
		}
		if slices.ContainsFunc(s.Tables, func(t *Table) bool { return t.Verdict }) {
			compared = append(compared, "`"+scenario+"`")
		}
		for _, loss := range s.losses() {
			losses = append(losses, fmt.Sprintf("- `%s`: %s", scenario, loss))
		}
	}
	text := "No scenario has been compared with a peer."
	if among := strings.Join(compared, ", "); len(losses) > 0 {
		text = "These are all the comparisons in " + among + " whose median is below 1×.\n\n" + strings.Join(losses, "\n")
	} else if len(compared) > 0 {
		text = "No comparison in " + among + " has a median below 1×."
	}
	return lossesHeading + "\n\n" + text, nil
}
