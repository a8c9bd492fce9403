package architecture

import (
	"go/ast"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const root = "../.."

var (
	codeSpan   = regexp.MustCompile("`([^`\n]+)`")
	dottedName = regexp.MustCompile(`^[a-z]+(\.\w+){1,2}$`)
	sourcePath = regexp.MustCompile(`^(amqp|bench|cmd|internal|replication|tests)/\S+$`)
)

func TestTheArchitecturePageNamesWhatExists(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(root, "docs", "architecture.md"))
	if err != nil {
		t.Fatal(err)
	}
	declared := map[string]bool{}
	for _, p := range packages(t) {
		p.eachName(func(name string) { declared[path.Base(p.ImportPath)+"."+name] = true })
	}
	for _, span := range codeSpan.FindAllStringSubmatch(string(page), -1) {
		switch name := span[1]; {
		case sourcePath.MatchString(name):
			if _, err := os.Stat(filepath.Join(root, name)); err != nil {
				t.Errorf("docs/architecture.md names the path %s: %v", name, err)
			}
		case dottedName.MatchString(name) && !strings.HasSuffix(name, ".go") && !declared[name]:
			t.Errorf("docs/architecture.md names %s, which is not declared", name)
		}
	}
}

// eachName visits what a package declares. A method or a field comes as Type.name.
func (p *pkg) eachName(visit func(name string)) {
	p.inspect(func(node ast.Node) {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if node.Recv == nil {
				visit(node.Name.Name)
			} else {
				visit(p.typeOf(node.Recv.List[0].Type).name + "." + node.Name.Name)
			}
		case *ast.ValueSpec:
			for _, name := range node.Names {
				visit(name.Name)
			}
		case *ast.TypeSpec:
			visit(node.Name.Name)
			for _, member := range membersOf(node.Type) {
				for _, name := range member.Names {
					visit(node.Name.Name + "." + name.Name)
				}
			}
		}
	})
}

func membersOf(definition ast.Expr) []*ast.Field {
	switch definition := definition.(type) {
	case *ast.StructType:
		return definition.Fields.List
	case *ast.InterfaceType:
		return definition.Methods.List
	}
	return nil
}
