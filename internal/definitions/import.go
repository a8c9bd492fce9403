package definitions

import (
	"crypto/sha256"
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
	all.reconcile(b)
	return all.report(b.Definitions.Define(all.entities...), logger)
}

// Check returns the error that [Import] would on a new broker with default settings. It needs no broker.
func Check(data []byte) error {
	var all batch
	if err := all.read("", data, ""); err != nil {
		return RefusedError{err}
	}
	all.dropInternalParameters()
	return all.report(broker.CheckDefinitions(all.entities...), slog.New(slog.DiscardHandler))
}

// Restore is Import for a backup's definitions, which come back as [broker.Definitions.Redefine] says.
func Restore(b *broker.Broker, data []byte, logger *slog.Logger) error {
	var all batch
	if err := all.read("", data, ""); err != nil {
		return RefusedError{err}
	}
	all.reconcile(b)
	return all.report(b.Definitions.Redefine(all.entities...), logger)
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

// Source is where a node's definitions are loaded from at boot.
type Source struct {
	// Path is a file, or a directory whose .json files are one import. Where two
	// of them define the same user or policy, the later name wins.
	Path string
	// SkipUnchanged loads them only if they differ from those that the cluster loaded last.
	SkipUnchanged bool
}

// Load imports the definitions at a source.
func Load(b *broker.Broker, source Source, logger *slog.Logger) error {
	files, err := filesAt(source.Path)
	if err != nil {
		return err
	}
	var all batch
	digest := sha256.New()
	for _, file := range files {
		data, err := ReadFile(file)
		if err != nil {
			return err
		}
		digest.Write(data)
		if err = all.read(file, data, ""); err != nil {
			return RefusedError{err}
		}
	}
	all.reconcile(b)
	// The hash is stored in the same change as the definitions, so no crash parts them.
	hash := &meta.Parameter{Name: loadedHash, JSON: fmt.Sprintf(`"%x"`, digest.Sum(nil))}
	last, known := b.Definitions.Lookup(hash.Key()).(*meta.Parameter)
	if source.SkipUnchanged && known && last.JSON == hash.JSON {
		logger.Info("skipped the definitions, which are unchanged since they were loaded")
		return nil
	}
	if source.SkipUnchanged || known {
		return all.report(b.Definitions.Define(append(all.entities, hash)...), logger)
	}
	return all.report(b.Definitions.Define(all.entities...), logger)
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

// reconcile fits the batch to what a broker has.
func (b *batch) reconcile(target *broker.Broker) {
	b.dropPresentBindings(target)
	b.dropInternalParameters()
	b.keepProtections(target)
}

// report takes the result of defining the batch, and logs it or says where the fault is.
func (b *batch) report(err error, logger *slog.Logger) error {
	if refusal, isRefusal := errors.AsType[*broker.DefinitionError](err); isRefusal {
		if place, inBatch := b.places[refusal.Entity]; inBatch {
			err = fmt.Errorf("%s: %w", place, err)
		}
		return RefusedError{err}
	} else if err != nil {
		return err
	}
	for _, w := range b.warnings {
		logger.Warn("definitions: "+w.text, "at", w.String())
	}
	logger.Info("imported definitions", "entries", len(b.places))
	return nil
}

// keepProtections keeps an entry that is silent about a limit or a protection from lifting it.
func (b *batch) keepProtections(target *broker.Broker) {
	for _, v := range b.protectionUnsaid {
		if present, exists := target.Definitions.Lookup(v.Key()).(*meta.VHost); exists {
			v.Protected = present.Protected
		}
	}
	for _, entity := range b.entities {
		if u, isUser := entity.(*meta.User); isUser && len(u.Limits) == 0 {
			if present, exists := target.Definitions.Lookup(u.Key()).(*meta.User); exists {
				u.Limits = present.Limits
			}
		}
	}
}

// dropInternalParameters keeps two brokers with the same definitions distinct, as federation takes a message from its own name for a loop.
func (b *batch) dropInternalParameters() {
	b.entities = slices.DeleteFunc(b.entities, func(entity meta.Entity) bool {
		p, isParameter := entity.(*meta.Parameter)
		return isParameter && p.Component == "" && IsInternal(p.Name)
	})
}

// dropPresentBindings keeps an import from doubling a binding that a client made with narrower integers.
func (b *batch) dropPresentBindings(target *broker.Broker) {
	present := map[meta.Key]bool{}
	for _, entity := range target.Definitions.List(meta.KindBinding) {
		if bound := entity.(*meta.Binding); len(bound.Arguments) > 0 {
			present[exportedKey(bound)] = true
		}
	}
	b.entities = slices.DeleteFunc(b.entities, func(entity meta.Entity) bool {
		bound, isBinding := entity.(*meta.Binding)
		return isBinding && len(bound.Arguments) > 0 && present[exportedKey(bound)]
	})
}
