package ldapauth

import (
	"fmt"
	"regexp"
	"strings"
)

const maxDepth = 32

// term is an atom, a string, or a tuple or a list of terms.
type term struct {
	kind     termKind
	text     string
	elements []term
}

type termKind int

const (
	atom termKind = iota
	quoted
	tuple
	list
)

var (
	blank = regexp.MustCompile(`^(?:\s|%.*)*`)
	// scalar is a bare atom, a quoted one, a string or a binary.
	scalar    = regexp.MustCompile(`^(?s:([a-z]\w*)|'([^']*)'|"((?:[^"\\]|\\.)*)"|<<"((?:[^"\\]|\\.)*)">>)`)
	unescaper = strings.NewReplacer(`\\`, `\`, `\"`, `"`)
)

// parseTerm takes a full stop at the end.
func parseTerm(source string) (term, error) {
	p := &termParser{rest: source}
	t, err := p.term(0)
	if p.take("."); err == nil && p.skip() != "" {
		err = p.unexpected("the end")
	}
	return t, err
}

type termParser struct{ rest string }

// skip passes spaces and comments, and returns what is left.
func (p *termParser) skip() string {
	p.rest = p.rest[len(blank.FindString(p.rest)):]
	return p.rest
}

func (p *termParser) take(symbol string) (found bool) {
	p.rest, found = strings.CutPrefix(p.skip(), symbol)
	return found
}

func (p *termParser) unexpected(wanted string) error {
	return fmt.Errorf("want %s at %.30q", wanted, p.rest)
}

func (p *termParser) term(depth int) (term, error) {
	switch {
	case depth > maxDepth:
		return term{}, fmt.Errorf("it nests more than %d deep", maxDepth)
	case p.take("{"):
		return p.elements(tuple, "}", depth)
	case p.take("["):
		return p.elements(list, "]", depth)
	}
	found := scalar.FindStringSubmatch(p.rest)
	if found == nil {
		return term{}, p.unexpected("a word, a string in straight quotes, { or [")
	}
	p.rest = p.rest[len(found[0]):]
	if first := found[0][0]; first == '"' || first == '<' {
		return term{kind: quoted, text: unescaper.Replace(found[3] + found[4])}, nil
	}
	return term{kind: atom, text: found[1] + found[2]}, nil
}

func (p *termParser) elements(kind termKind, closing string, depth int) (term, error) {
	t := term{kind: kind}
	for !p.take(closing) {
		if len(t.elements) > 0 && !p.take(",") {
			return t, p.unexpected("a comma or " + closing)
		}
		element, err := p.term(depth + 1)
		if err != nil {
			return t, err
		}
		t.elements = append(t.elements, element)
	}
	return t, nil
}

// call returns the name that a tuple begins with, and the rest of it.
func (t term) call() (name string, arguments []term) {
	if t.kind != tuple || len(t.elements) == 0 || t.elements[0].kind != atom {
		return "", nil
	}
	return t.elements[0].text, t.elements[1:]
}

func areAll(kind termKind, terms []term) bool {
	for _, t := range terms {
		if t.kind != kind {
			return false
		}
	}
	return true
}
