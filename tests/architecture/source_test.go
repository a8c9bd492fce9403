package architecture

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

const module = "github.com/warrenmq/warren/"

// pkg is a package without its tests. The module's own are named by their directories.
type pkg struct {
	ImportPath string
	Dir        string
	GoFiles    []string
	Imports    []string
	Deps       []string

	own   bool
	files []*ast.File
}

var positions = token.NewFileSet()

var loadPackages = sync.OnceValues(func() (map[string]*pkg, error) {
	listing, err := exec.Command("go", "list", "-deps", "-json=ImportPath,Dir,GoFiles,Imports,Deps", module+"...").Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, fmt.Errorf("go list: %s", exit.Stderr)
	}
	if err != nil {
		return nil, err
	}
	packages := map[string]*pkg{}
	decoder := json.NewDecoder(bytes.NewReader(listing))
	for decoder.More() {
		p := &pkg{}
		if err := decoder.Decode(p); err != nil {
			return nil, err
		}
		p.ImportPath, p.own = strings.CutPrefix(p.ImportPath, module)
		shorten(p.Imports)
		shorten(p.Deps)
		if err := p.parse(); err != nil {
			return nil, err
		}
		packages[p.ImportPath] = p
	}
	return packages, nil
})

func shorten(paths []string) {
	for i, path := range paths {
		paths[i] = strings.TrimPrefix(path, module)
	}
}

func (p *pkg) parse() error {
	if !p.own {
		return nil
	}
	// go test caches a result until something that the test itself opened changes, so this makes a new file count.
	if _, err := os.ReadDir(p.Dir); err != nil {
		return err
	}
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(positions, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		p.files = append(p.files, file)
	}
	return nil
}

// packages returns the module's packages, and the libraries that they import.
func packages(t *testing.T) map[string]*pkg {
	t.Helper()
	all, err := loadPackages()
	if err != nil {
		t.Fatal(err)
	}
	return all
}

// find fails if there is no such package, so that a rename cannot switch a rule off.
func find(t *testing.T, path string) *pkg {
	t.Helper()
	p := packages(t)[path]
	if p == nil {
		t.Fatalf("there is no package %s", path)
	}
	return p
}

func (p *pkg) inspect(visit func(ast.Node)) {
	for _, file := range p.files {
		for node := range ast.Preorder(file) {
			visit(node)
		}
	}
}

func where(node ast.Node) token.Position { return positions.Position(node.Pos()) }

// within reports whether a path is one of the roots or lies below one.
func within(path string, roots ...string) bool {
	for _, root := range roots {
		if path == root || strings.HasPrefix(path, root+"/") {
			return true
		}
	}
	return false
}
