package definitions

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/broker"
	"github.com/warrenmq/warren/internal/meta"
)

// RefusedError is a fault in the definitions, not in the broker or its disk. Nothing was changed.
type RefusedError struct{ error }

// Unwrap returns the fault.
func (e RefusedError) Unwrap() error { return e.error }

// Import defines everything in an export, or nothing. With a vhost, it takes
// only what belongs in a virtual host, and puts it all in that one.
func Import(b *broker.Broker, data []byte, vhost string, logger *slog.Logger) error {
	var all batch
	if err := all.read("", data, vhost); err != nil {
		return RefusedError{err}
	}
	return all.define(b, logger)
}

// Skipped says, a line each, what a successful [Import] of the data leaves out.
func Skipped(data []byte, vhost string) []string {
	var all batch
	_ = all.read("", data, vhost) // Import reports the error.
	lines := []string{}
	for _, w := range all.warnings {
		lines = append(lines, fmt.Sprintf("%s: %s", w.place, w.text))
	}
	return lines
}

// Load imports a file, or a directory's .json files as one. Where two of them
// define the same user or policy, the later name wins.
func Load(b *broker.Broker, path string, logger *slog.Logger) error {
	files, err := filesAt(path)
	if err != nil {
		return err
	}
	var all batch
	for _, file := range files {
		data, err := ReadFile(file)
		if err != nil {
			return err
		}
		if err = all.read(file, data, ""); err != nil {
			return RefusedError{err}
		}
	}
	return all.define(b, logger)
}

func filesAt(path string) (files []string, err error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if name := entry.Name(); !entry.IsDir() && !strings.HasPrefix(name, ".") && strings.EqualFold(filepath.Ext(name), ".json") {
			files = append(files, filepath.Join(path, name))
		}
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s has no .json files", path)
	}
	return files, nil
}

// ReadFile reads a file of definitions, but no more than shows that it is too large.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	return data, errors.Join(err, file.Close())
}

func (b *batch) define(target *broker.Broker, logger *slog.Logger) error {
	count := len(b.entities)
	b.dropPresentBindings(target)
	b.dropClusterID()
	err := target.Define(b.entities...)
	if refusal, isRefusal := errors.AsType[*broker.DefinitionError](err); isRefusal {
		return RefusedError{fmt.Errorf("%s: %w", b.places[refusal.Entity], err)}
	} else if err != nil {
		return err
	}
	for _, w := range b.warnings {
		logger.Warn("definitions: "+w.text, "at", w.String())
	}
	logger.Info("imported definitions", "entries", count)
	return nil
}

// dropClusterID keeps two brokers with the same definitions distinct, as federation takes a message from its own name for a loop.
func (b *batch) dropClusterID() {
	key := (&meta.Parameter{Name: ClusterID}).Key()
	b.entities = slices.DeleteFunc(b.entities, func(entity meta.Entity) bool { return entity.Key() == key })
}

// dropPresentBindings keeps an import from doubling a binding that a client made with narrower integers.
func (b *batch) dropPresentBindings(target *broker.Broker) {
	present := map[meta.Key]bool{}
	for _, entity := range target.List(meta.KindBinding) {
		if bound := entity.(*meta.Binding); len(bound.Arguments) > 0 {
			present[exportedKey(bound)] = true
		}
	}
	b.entities = slices.DeleteFunc(b.entities, func(entity meta.Entity) bool {
		bound, isBinding := entity.(*meta.Binding)
		return isBinding && len(bound.Arguments) > 0 && present[exportedKey(bound)]
	})
}
