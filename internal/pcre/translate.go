package pcre

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	// maxDepth and maxCount are PCRE's limits on nested groups and on a quantifier.
	maxDepth = 250
	maxCount = 65535
	// maxSteps bounds the items of a pattern once its counts are written out.
	maxSteps = 100_000
	// variable is the width of what can match more than one length, and the count with no upper bound.
	variable = -1
)

// flags are those that (?imsxU) sets.
type flags struct{ caseless, multiline, dotAll, extended, ungreedy bool }

// anchors are how an engine spells the positions whose meaning depends on the name's bytes.
type anchors struct{ lineStart, lineEnd, textEnd, boundary, notBoundary string }

// linearAnchors hold for one line of ASCII.
var linearAnchors = anchors{lineStart: `\A`, lineEnd: `\z`, textEnd: `\z`, boundary: `\b`, notBoundary: `\B`}

var exactAnchors = anchors{
	lineStart:   `(?:\A|(?<=\n)(?!\z))`,
	lineEnd:     `(?=\n|\z)`,
	textEnd:     `(?=\n?\z)`,
	boundary:    fmt.Sprintf(`(?:(?<=%[1]s)(?!%[1]s)|(?<!%[1]s)(?=%[1]s))`, posixClasses["word"]),
	notBoundary: fmt.Sprintf(`(?:(?<=%[1]s)(?=%[1]s)|(?<!%[1]s)(?!%[1]s))`, posixClasses["word"]),
}

// fragment is a translated part of a pattern.
type fragment struct {
	text string
	// width is the number of bytes that it matches, or variable.
	width int
	// steps counts towards maxSteps.
	steps int
	// repeatable says that a quantifier may follow it.
	repeatable bool
}

func oneOf(set byteSet) fragment {
	return fragment{text: set.String(), width: 1, steps: 1, repeatable: true}
}

func assertion(text string) fragment { return fragment{text: text, steps: 1} }

// translator reads one pattern by recursive descent.
type translator struct {
	source, rest string
	anchors      anchors
	flags        flags
	// quoting is set between \Q and \E.
	quoting bool
	depth   int
	// lookBehinds is how many of those are open.
	lookBehinds int
	captures    []capture
	// backtracks is set once the pattern has something that the linear engine lacks.
	backtracks bool
}

func newTranslator(source string, initial flags, dialect anchors) *translator {
	return &translator{source: source, rest: source, flags: initial, anchors: dialect}
}

func (t *translator) translate() (string, error) {
	if strings.ContainsRune(t.source, 0) {
		return "", errors.New(`it has a zero byte: write \x00`)
	}
	branches, err := t.branches()
	if err == nil && t.rest != "" {
		err = errors.New("a ) closes no group")
	}
	if err != nil {
		return "", fmt.Errorf("%w, near byte %d", err, len(t.source)-len(t.rest))
	}
	return either(branches).text, nil
}

func unsupported(what string) error { return errors.New("there is no support for " + what) }

// take consumes a prefix if it is there.
func (t *translator) take(prefix string) (found bool) {
	t.rest, found = strings.CutPrefix(t.rest, prefix)
	return found
}

// takeMatch consumes what an anchored expression matches, and returns its submatches, or nil.
func (t *translator) takeMatch(syntax *regexp.Regexp) []string {
	parts := syntax.FindStringSubmatch(t.rest)
	if parts != nil {
		t.rest = t.rest[len(parts[0]):]
	}
	return parts
}

func (t *translator) takeByte() byte {
	b := t.rest[0]
	t.rest = t.rest[1:]
	return b
}

var (
	commentSyntax = regexp.MustCompile(`^\(\?#[^)]*\)`)
	spaceSyntax   = regexp.MustCompile(`^(?:[\t-\r ]+|#[^\n]*)`)
	countSyntax   = regexp.MustCompile(`^\{(\d+)(,?)(\d*)\}`)
)

// skipIgnored passes what matches nothing: comments, quoting marks, and under (?x) spaces.
func (t *translator) skipIgnored() {
	for {
		switch {
		case t.take(`\E`):
			t.quoting = false
		case t.quoting:
			return
		case t.take(`\Q`):
			t.quoting = true
		case t.takeMatch(commentSyntax) != nil:
		case t.flags.extended && t.takeMatch(spaceSyntax) != nil:
		default:
			return
		}
	}
}

// branches reads alternatives, up to a closing bracket or the end.
func (t *translator) branches() (branches []fragment, err error) {
	for more := true; more; more = t.take("|") {
		branch, err := t.sequence()
		if err != nil {
			return nil, err
		}
		branches = append(branches, branch)
	}
	return branches, nil
}

func either(branches []fragment) fragment {
	joined := fragment{width: branches[0].width, repeatable: true}
	var texts []string
	for _, branch := range branches {
		texts = append(texts, branch.text)
		joined.steps += branch.steps
		if branch.width != joined.width {
			joined.width = variable
		}
	}
	joined.text = strings.Join(texts, "|")
	return joined
}

func (t *translator) sequence() (whole fragment, err error) {
	var text strings.Builder
	for t.skipIgnored(); t.rest != "" && (t.quoting || t.rest[0] != '|' && t.rest[0] != ')'); t.skipIgnored() {
		item, err := t.atom()
		if err == nil {
			item, err = t.repeated(item)
		}
		if err != nil {
			return whole, err
		}
		text.WriteString(item.text)
		whole.steps += item.steps
		if whole.steps > maxSteps {
			return whole, fmt.Errorf("it repeats more than %d items", maxSteps)
		}
		if whole.width == variable || item.width == variable {
			whole.width = variable
		} else {
			whole.width += item.width
		}
	}
	whole.text = text.String()
	return whole, nil
}

func (t *translator) atom() (fragment, error) {
	switch {
	case t.quoting:
		return t.literal(t.takeByte()), nil
	case strings.IndexByte("*+?", t.rest[0]) >= 0, countSyntax.MatchString(t.rest):
		return fragment{}, errors.New("a quantifier has nothing to repeat")
	case posixPrefix(t.rest) != "":
		return fragment{}, errors.New("a POSIX class belongs inside brackets, as in [[:alpha:]]")
	case t.take("("):
		return t.group()
	case t.take("["):
		return t.class()
	case t.take(`\`):
		return t.escape()
	}
	switch b := t.takeByte(); {
	case b == '.' && t.flags.dotAll:
		return oneOf(anyByte), nil
	case b == '.':
		return oneOf(notNewline), nil
	case b == '^' && t.flags.multiline:
		return assertion(t.anchors.lineStart), nil
	case b == '^':
		return assertion(`\A`), nil
	case b == '$' && t.flags.multiline:
		return assertion(t.anchors.lineEnd), nil
	case b == '$':
		return assertion(t.anchors.textEnd), nil
	default:
		return t.literal(b), nil
	}
}

func (t *translator) literal(b byte) fragment {
	var set byteSet
	set[b] = true
	if t.flags.caseless {
		set = set.folded()
	}
	return oneOf(set)
}

// repeated applies the quantifier that follows an item, if one does.
func (t *translator) repeated(item fragment) (fragment, error) {
	t.skipIgnored()
	if t.quoting {
		return item, nil
	}
	least, most, found := t.takeCounts()
	switch {
	case !found:
		return item, nil
	case !item.repeatable:
		return item, unsupported("a quantifier on an anchor, an assertion or a flag")
	case least > maxCount || most > maxCount:
		return item, fmt.Errorf("a count is above %d", maxCount)
	case most != variable && most < least:
		return item, errors.New("the counts are out of order")
	}
	counts := fmt.Sprintf("{%d,%d}", least, most)
	if most == variable {
		counts = fmt.Sprintf("{%d,}", least)
	}
	result := fragment{text: "(?:" + item.text + ")" + counts, width: variable, steps: min(item.steps, maxSteps+1) * max(least, most, 1)}
	if least == most && least > 0 && item.width != variable {
		result.width = least * item.width
	}
	for t.flags.extended && t.takeMatch(spaceSyntax) != nil {
	}
	if t.take("+") {
		t.backtracks = true
		result.text = "(?>" + result.text + ")"
	} else if t.take("?") != t.flags.ungreedy {
		result.text += "?"
	}
	return result, nil
}

// takeCounts consumes a quantifier. A brace that starts none, as in {,2}, is a literal.
func (t *translator) takeCounts() (least, most int, found bool) {
	switch {
	case t.take("*"):
		return 0, variable, true
	case t.take("+"):
		return 1, variable, true
	case t.take("?"):
		return 0, 1, true
	}
	parts := t.takeMatch(countSyntax)
	switch {
	case parts == nil:
		return 0, 0, false
	case parts[2] == "":
		return number(parts[1], 10), number(parts[1], 10), true
	case parts[3] == "":
		return number(parts[1], 10), variable, true
	}
	return number(parts[1], 10), number(parts[3], 10), true
}

// number reads digits. No digits give zero, and too many a number above every limit.
func number(digits string, base int) int {
	n, _ := strconv.ParseInt(digits, base, 32)
	return int(n)
}
