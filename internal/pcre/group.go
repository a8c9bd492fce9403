package pcre

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// capture is a numbered group.
type capture struct {
	name string
	// referable is set once it has closed, unless it is in a look-behind, which the engine matches backwards.
	referable bool
}

const nameSyntax = `([A-Za-z_]\w{0,31})`

var (
	namedGroupSyntax     = regexp.MustCompile(`^\?(?:P?<` + nameSyntax + `>|'` + nameSyntax + `')`)
	namedReferenceSyntax = regexp.MustCompile(`^\?P=` + nameSyntax + `\)`)
	flagSyntax           = regexp.MustCompile(`^\?([imsxU]*)(?:-([imsxU]*))?([:)])`)
	recursionSyntax      = regexp.MustCompile(`^\?(?:R|[-+]?\d|&|P>)`)
)

// group reads what follows an opening bracket.
func (t *translator) group() (fragment, error) {
	for _, opening := range []string{"?=", "?!", "?<=", "?<!"} {
		if t.take(opening) {
			return t.lookAround(opening)
		}
	}
	if parts := t.takeMatch(namedGroupSyntax); parts != nil {
		return t.captureGroup(parts[1] + parts[2])
	}
	if parts := t.takeMatch(namedReferenceSyntax); parts != nil {
		return t.reference(t.numberOf(parts[1]))
	}
	if parts := t.takeMatch(flagSyntax); parts != nil {
		return t.flagGroup(parts[1], parts[2], parts[3] == ":")
	}
	switch {
	case t.take("?>"):
		t.backtracks = true
		return t.enclosed("(?>")
	case t.take("?("):
		return fragment{}, unsupported("conditional groups")
	case recursionSyntax.MatchString(t.rest):
		return fragment{}, unsupported("recursion and subroutine calls")
	case strings.HasPrefix(t.rest, "*"):
		return fragment{}, unsupported("verbs such as (*UTF8)")
	case strings.HasPrefix(t.rest, "?"):
		return fragment{}, unsupported(fmt.Sprintf("the group that starts %.4q", "("+t.rest))
	}
	return t.captureGroup("")
}

// body reads a group's branches and its closing bracket. Flags that it sets end with it.
func (t *translator) body() ([]fragment, error) {
	if t.depth == maxDepth {
		return nil, fmt.Errorf("groups are nested more than %d deep", maxDepth)
	}
	outer := t.flags
	t.depth++
	branches, err := t.branches()
	t.depth--
	t.flags = outer
	if err == nil && !t.take(")") {
		err = errors.New("a ) is missing")
	}
	return branches, err
}

func (t *translator) enclosed(opening string) (fragment, error) {
	branches, err := t.body()
	if err != nil {
		return fragment{}, err
	}
	group := either(branches)
	group.text = opening + group.text + ")"
	group.steps++
	return group, nil
}

func (t *translator) lookAround(opening string) (fragment, error) {
	t.backtracks = true
	behind := strings.Contains(opening, "<")
	if behind {
		t.lookBehinds++
		defer func() { t.lookBehinds-- }()
	}
	branches, err := t.body()
	if err != nil {
		return fragment{}, err
	}
	if behind && slices.ContainsFunc(branches, func(branch fragment) bool { return branch.width == variable }) {
		return fragment{}, errors.New("each branch of a look-behind needs a fixed length")
	}
	inner := either(branches)
	return fragment{text: "(" + opening + inner.text + ")", steps: inner.steps + 1}, nil
}

func (t *translator) captureGroup(name string) (fragment, error) {
	if name != "" && t.numberOf(name) > 0 {
		return fragment{}, fmt.Errorf("two groups are named %s", name)
	}
	at := len(t.captures)
	t.captures = append(t.captures, capture{name: name})
	group, err := t.enclosed("(")
	t.captures[at].referable = t.lookBehinds == 0
	return group, err
}

// numberOf returns the number of the group with a name, or zero.
func (t *translator) numberOf(name string) int {
	return 1 + slices.IndexFunc(t.captures, func(c capture) bool { return c.name == name })
}

func (t *translator) reference(group int) (fragment, error) {
	if group < 1 || group > len(t.captures) || !t.captures[group-1].referable {
		return fragment{}, errors.New("a back reference needs a group that has closed before it, outside any look-behind")
	}
	t.backtracks = true
	text := fmt.Sprintf(`\k<%d>`, group)
	if t.flags.caseless {
		text = "(?i:" + text + ")"
	}
	return fragment{text: text, width: variable, steps: 1, repeatable: true}, nil
}

// flagGroup changes flags for its own body, or if it has none for the rest of the enclosing group.
func (t *translator) flagGroup(on, off string, hasBody bool) (fragment, error) {
	outer := t.flags
	t.flags.set(on, true)
	t.flags.set(off, false)
	if !hasBody {
		return fragment{}, nil
	}
	group, err := t.enclosed("(?:")
	t.flags = outer
	return group, err
}

func (f *flags) set(letters string, value bool) {
	byLetter := map[rune]*bool{'i': &f.caseless, 'm': &f.multiline, 's': &f.dotAll, 'x': &f.extended, 'U': &f.ungreedy}
	for _, letter := range letters {
		*byLetter[letter] = value
	}
}
