package suite

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const samplesDir = "docs/benchmarks"

// marker begins a paragraph of a document that is written from the samples, and names its digest.
var marker = regexp.MustCompile(`^<!-- ([a-z-]+) -->`)

// writeSection saves a section's samples beside a Markdown file, and rewrites that file's marked paragraphs.
func writeSection(document string, s *Section) error {
	dir := filepath.Join(filepath.Dir(document), samplesDir)
	samples, err := json.Marshal(s)
	if err = errors.Join(err, os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	if err = replaceFile(filepath.Join(dir, s.Scenario+".json"), append(samples, '\n')); err != nil {
		return err
	}
	text, err := renderDocument(document)
	if err != nil {
		return err
	}
	return replaceFile(document, []byte(text))
}

// renderDocument reads every scenario's samples, so that it covers earlier runs too.
func renderDocument(document string) (string, error) {
	report, err := readSamples(filepath.Join(filepath.Dir(document), samplesDir))
	if err != nil {
		return "", err
	}
	old, err := os.ReadFile(document)
	if err != nil {
		return "", err
	}
	paragraphs := strings.Split(strings.TrimRight(strings.ReplaceAll(string(old), "\r\n", "\n"), "\n"), "\n\n")
	for i, paragraph := range paragraphs {
		marked := marker.FindStringSubmatch(paragraph)
		if marked == nil {
			continue
		}
		digest := digests[marked[1]]
		if digest == nil {
			return "", fmt.Errorf("%s: no table is named %q", document, marked[1])
		}
		paragraphs[i] = marked[0] + "\n" + digest(report)
	}
	return strings.Join(paragraphs, "\n\n") + "\n", nil
}

func readSamples(dir string) (*Report, error) {
	report := &Report{}
	for _, scenario := range Names() {
		path := filepath.Join(dir, scenario+".json")
		samples, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		s := &Section{}
		if err = errors.Join(err, json.Unmarshal(samples, s)); err != nil {
			return nil, fmt.Errorf("read %s: %w", path, err)
		}
		report.Sections = append(report.Sections, s)
	}
	return report, nil
}

func replaceFile(path string, contents []byte) error {
	if err := os.WriteFile(path+".new", contents, 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
