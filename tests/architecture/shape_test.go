package architecture

import (
	"go/ast"
	"go/types"
	"path"
	"regexp"
	"testing"
)

const (
	maxMethods = 50
	maxFields  = 20
)

// typeID names a type by its package's path.
type typeID struct{ path, name string }

// shape is what a type declares itself, and the types that it embeds.
type shape struct {
	methods, fields int
	embeds          []typeID
}

// shapes has the module's own types. One of a library counts as a single field.
type shapes map[typeID]shape

func (all shapes) add(p *pkg) {
	p.inspect(func(node ast.Node) {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if node.Recv != nil {
				id := p.typeOf(node.Recv.List[0].Type)
				s := all[id]
				s.methods++
				all[id] = s
			}
		case *ast.TypeSpec:
			id := p.typeOf(node.Name)
			s := all[id]
			s.declare(p, node.Type)
			all[id] = s
		}
	})
}

func (s *shape) declare(p *pkg, definition ast.Expr) {
	switch definition := definition.(type) {
	case *ast.StructType:
		for _, field := range definition.Fields.List {
			switch {
			case len(field.Names) == 0:
				s.embeds = append(s.embeds, p.typeOf(field.Type))
			case field.Tag == nil: // One with a tag is a key of a document, such as an answer of RabbitMQ's API.
				s.fields += len(field.Names)
			}
		}
	case *ast.InterfaceType:
		for _, method := range definition.Methods.List {
			s.methods += len(method.Names)
			if len(method.Names) == 0 {
				s.embeds = append(s.embeds, p.typeOf(method.Type))
			}
		}
	}
}

func (p *pkg) typeOf(expr ast.Expr) typeID {
	switch expr := expr.(type) {
	case *ast.Ident:
		return typeID{p.ImportPath, expr.Name}
	case *ast.SelectorExpr:
		for _, imported := range p.Imports {
			if path.Base(imported) == types.ExprString(expr.X) {
				return typeID{imported, expr.Sel.Name}
			}
		}
	case *ast.StarExpr:
		return p.typeOf(expr.X)
	case *ast.IndexExpr:
		return p.typeOf(expr.X)
	case *ast.IndexListExpr:
		return p.typeOf(expr.X)
	}
	return typeID{}
}

// envelope is one value, which is passed on whole. A type that adds to it takes on no job of another's.
var envelope = typeID{"internal/message", "Message"}

// size counts what a type embeds as its own.
func (all shapes) size(id typeID) (methods, fields int) {
	s := all[id]
	methods, fields = s.methods, s.fields
	for _, embedded := range s.embeds {
		if embedded == envelope {
			fields++
			continue
		}
		m, f := all.size(embedded)
		methods += m
		fields += max(f, 1)
	}
	return methods, fields
}

func TestNoTypeIsHuge(t *testing.T) {
	all := shapes{}
	for _, p := range packages(t) {
		all.add(p)
	}
	for id := range all {
		methods, fields := all.size(id)
		if methods > maxMethods || fields > maxFields {
			t.Errorf("%s.%s has %d methods and %d fields: separate its jobs", id.path, id.name, methods, fields)
		}
	}
}

func TestNoLockIsTakenOrDroppedInACondition(t *testing.T) {
	for _, p := range packages(t) {
		p.inspect(func(node ast.Node) {
			for _, part := range conditionOf(node) {
				if part != nil && callsALock(part) {
					t.Errorf("%s: give the lock a line of its own", where(part))
				}
			}
		})
	}
}

func conditionOf(node ast.Node) []ast.Node {
	switch node := node.(type) {
	case *ast.IfStmt:
		return []ast.Node{node.Init, node.Cond}
	case *ast.ForStmt:
		return []ast.Node{node.Init, node.Cond, node.Post}
	case *ast.SwitchStmt:
		return []ast.Node{node.Init, node.Tag}
	case *ast.TypeSwitchStmt:
		return []ast.Node{node.Init, node.Assign}
	case *ast.CaseClause:
		var cases []ast.Node
		for _, expr := range node.List {
			cases = append(cases, expr)
		}
		return cases
	}
	return nil
}

var lockMethod = regexp.MustCompile(`(?i)^(try)?r?(un)?lock$`)

func callsALock(root ast.Node) bool {
	for node := range ast.Preorder(root) {
		selector, ok := node.(*ast.SelectorExpr)
		if ok && lockMethod.MatchString(selector.Sel.Name) {
			return true
		}
	}
	return false
}
