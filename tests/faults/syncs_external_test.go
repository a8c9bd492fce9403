//go:build external

package faults

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// outsideTheSeam has the sources whose syncs are not the store's: the file
// systems themselves, the benchmarks, the tests, and what writes a user's own files: exports and the cookie.
var outsideTheSeam = []string{"internal/vfs/os", "internal/vfs/simfs/", "internal/vfs/overlay/", "internal/faulty/", "bench/", "tests/", "cmd/", "internal/cli/", "internal/mesh/cookie"}

func findSites(root string) (sites []*site, err error) {
	err = filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		name := filepath.ToSlash(strings.TrimPrefix(path, root+string(filepath.Separator)))
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") ||
			slices.ContainsFunc(outsideTheSeam, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			return err
		}
		positions := token.NewFileSet()
		file, err := parser.ParseFile(positions, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		// Any other package syncs through a log, whose own syncs are sites.
		importsVFS := slices.ContainsFunc(file.Imports, func(i *ast.ImportSpec) bool { return strings.HasSuffix(i.Path.Value, `/vfs"`) })
		if !importsVFS && file.Name.Name != "segment" {
			return nil
		}
		for _, declaration := range file.Decls {
			// The wrapper File.sync counts by its callers.
			if function, ok := declaration.(*ast.FuncDecl); ok && function.Name.Name != "sync" {
				for _, call := range syncsIn(function) {
					sites = append(sites, &site{name, function.Name.Name, call.Name, positions.Position(call.Pos()).Line})
				}
			}
		}
		return nil
	})
	return sites, err
}

func syncsIn(function *ast.FuncDecl) (calls []*ast.Ident) {
	ast.Inspect(function, func(n ast.Node) bool {
		if selector, ok := n.(*ast.SelectorExpr); ok && slices.Contains([]string{"Sync", "SyncDir", "sync"}, selector.Sel.Name) {
			if touchesFile(selector.X) {
				calls = append(calls, selector.Sel)
			}
		}
		return true
	})
	return calls
}

// touchesFile leaves out the metadata's Sync, which only waits for its logs', and that of a log's links, whose own syncs are sites.
func touchesFile(receiver ast.Expr) bool {
	switch r := receiver.(type) {
	case *ast.SelectorExpr:
		return r.Sel.Name != "meta" && r.Sel.Name != "links"
	case *ast.Ident:
		return r.Name != "links"
	}
	return true
}

// likeliest has the mode that soonest misses a function's syncs, where that is not a plain power cut.
var likeliest = map[string]mode{
	"finish": kills, "ProtectSealed": kills, "applyPatches": kills, "mend": failures, "secure": failures, "Keep": repairs, "writeWhole": repairs, "Mend": repairs,
}

// testedElsewhere has the sites that the simulator has no use for, and why.
var testedElsewhere = map[string]string{
	"Copy.Sync":   "the simulated disk has hard links; the body package cuts the power on one that has none",
	"append.sync": "it only spreads out the writes of a large body, which is synced again when it is whole",
}

func TestEverySyncIsNeeded(t *testing.T) {
	root, err := filepath.Abs("../..")
	check(t, err)
	sites, err := findSites(root)
	check(t, err)
	if len(sites) == 0 {
		t.Fatal("no sync call was found")
	}
	sites = slices.DeleteFunc(sites, func(s *site) bool {
		return strings.HasPrefix(s.file, "internal/body/") && testedElsewhere[s.String()] != ""
	})
	if testing.Short() {
		sites = sites[:1]
	}
	for _, skipped := range sites {
		t.Run(skipped.String(), func(t *testing.T) {
			t.Parallel()
			if skipped.function == "cutFile" { // Only a replica cuts its log, and the simulator runs one node.
				if check(t, interruptCuts(t, nil)); interruptCuts(t, skipped) == nil {
					t.Errorf("cuts are durable without the sync at %s:%d", skipped.file, skipped.line)
				}
				return
			}
			const seeds = 60
			m, special := likeliest[skipped.function]
			if !special {
				m = powerCuts
			}
			for s := (&simulation{seed: *firstSeed, without: skipped}); s.seed < *firstSeed+seeds; s.seed++ {
				s.sinceSkip.Store(1 << 30)
				if err := s.simulate(t, m); err != nil {
					cause, _, _ := strings.Cut(err.Error(), "\n")
					t.Logf("%s:%d is missed after %d crashes: %.200s", skipped.file, skipped.line, s.crashes, cause)
					return
				}
			}
			t.Errorf("the simulator passes without the sync at %s:%d", skipped.file, skipped.line)
		})
	}
}
