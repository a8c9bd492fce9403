package repair

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/cespare/xxhash/v2"

	"github.com/warrenmq/warren/internal/vfs"
)

// quarantine durably copies a log's bad bytes aside, with the findings: if
// repair is interrupted, its next run no longer knows what was lost.
func (s *store) quarantine(prefix string, e *examination) error {
	dir := s.disk.QuarantineDir()
	if err := vfs.MkdirAll(s.FS, dir); err != nil {
		return err
	}
	for _, f := range e.files {
		for _, gap := range f.gaps {
			path := filepath.Join(dir, fmt.Sprintf("%s-%s-%d.bad", prefix, f.Stem(), gap.Offset))
			if err := s.keep(path, func(out io.Writer) error {
				_, err := io.Copy(out, io.NewSectionReader(f.File, gap.Offset, gap.End-gap.Offset))
				return vfs.IgnoreMissing(err)
			}); err != nil {
				return err
			}
		}
	}
	findings, err := json.MarshalIndent(struct {
		Version  int       `json:"version"`
		Findings []Finding `json:"findings"`
	}{1, e.Findings}, "", "  ")
	if err == nil {
		err = s.keep(filepath.Join(dir, fmt.Sprintf("%s-%016x.json", prefix, xxhash.Sum64(findings))), func(out io.Writer) error {
			_, err := out.Write(append(findings, '\n'))
			return err
		})
	}
	return errors.Join(err, s.FS.SyncDir(dir))
}

// keep writes a file over any that an interrupted run began.
func (s *store) keep(path string, write func(io.Writer) error) error {
	file, err := s.FS.Create(path)
	if errors.Is(err, fs.ErrExist) {
		file, err = s.FS.Open(path)
	}
	if err != nil {
		return err
	}
	return errors.Join(write(io.NewOffsetWriter(file, 0)), file.Sync(), file.Close())
}
