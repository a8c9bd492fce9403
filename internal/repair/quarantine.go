package repair

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/warrenmq/warren/internal/vfs"
)

// quarantine durably copies each log's bad bytes aside, with its findings: if
// repair is interrupted, its next run no longer knows what was lost.
func (s *store) quarantine(logs map[string][]Finding) error {
	for _, log := range slices.Sorted(maps.Keys(logs)) {
		if !slices.ContainsFunc(logs[log], func(f Finding) bool { return f.Problem == DamagedBytes || f.Problem == LostMessages }) {
			continue
		}
		if err := s.keepEvidence(filepath.Base(log), logs[log]); err != nil {
			return err
		}
	}
	return nil
}

func (s *store) keepEvidence(prefix string, findings []Finding) error {
	for _, f := range findings {
		if f.Problem == DamagedBytes {
			if err := s.keepBytes(prefix, f); err != nil {
				return err
			}
		}
	}
	text, err := json.MarshalIndent(struct {
		Version  int       `json:"version"`
		Findings []Finding `json:"findings"`
	}{1, findings}, "", "  ")
	if err != nil {
		return err
	}
	_, err = s.disk.Keep(fmt.Sprintf("%s-%016x.json", prefix, xxhash.Sum64(text)), bytes.NewReader(append(text, '\n')))
	return err
}

// keepBytes copies what is left of a damaged stretch.
func (s *store) keepBytes(prefix string, f Finding) (err error) {
	file, err := s.FS.OpenReadOnly(filepath.Join(s.Dir, f.File))
	if err != nil {
		return vfs.IgnoreMissing(err)
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	size, err := file.Size()
	if err != nil || min(f.Bytes, size-f.Offset) <= 0 {
		return err
	}
	stem := strings.TrimSuffix(filepath.Base(f.File), filepath.Ext(f.File))
	_, err = s.disk.Keep(fmt.Sprintf("%s-%s-%d.bad", prefix, stem, f.Offset), io.NewSectionReader(file, f.Offset, f.Bytes))
	return err
}
