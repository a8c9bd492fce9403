package pcre

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"unicode"
)

var (
	numberedSyntax = regexp.MustCompile(`^(?:([1-9]\d*)|g(-?\d+)|g\{(-?\d+)\})`)
	namedSyntax    = regexp.MustCompile(`^(?:k<` + nameSyntax + `>|k'` + nameSyntax + `'|[gk]\{` + nameSyntax + `\})`)
	propertySyntax = regexp.MustCompile(`^([pP])(?:([A-Z])|\{(\^?)(\w+)\})`)
	hexSyntax      = regexp.MustCompile(`^x(?:\{([[:xdigit:]]+)\}|([[:xdigit:]]{1,2}))`)
	octalSyntax    = regexp.MustCompile(`^(?:o\{([0-7]+)\}|([0-7]{1,3}))`)
	controlSyntax  = regexp.MustCompile(`^c([ -~])`)
	// longOctalSyntax is a byte, not a reference, in a pattern with fewer groups than that.
	longOctalSyntax = regexp.MustCompile(`^[1-3][0-7]{2}(?:\D|$)`)
)

var namedBytes = map[byte]byte{'a': '\a', 'e': 0x1b, 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// escape reads what follows a backslash outside a class.
func (t *translator) escape() (fragment, error) {
	switch {
	case t.take("A"), t.take("G"):
		return assertion(`\A`), nil
	case t.take("z"):
		return assertion(`\z`), nil
	case t.take("Z"):
		return assertion(t.anchors.textEnd), nil
	case t.take("b"):
		return assertion(t.anchors.boundary), nil
	case t.take("B"):
		return assertion(t.anchors.notBoundary), nil
	case strings.HasPrefix(t.rest, "N{") && !countSyntax.MatchString(t.rest[1:]):
		return fragment{}, unsupported(`\N{name}`)
	case t.take("N"):
		return oneOf(notNewline), nil
	}
	if group, found := t.takeReference(); found {
		return t.reference(group)
	}
	set, found, err := t.takeEscapedClass()
	if found {
		return oneOf(set), err
	}
	b, err := t.escapedByte()
	return t.literal(b), err
}

// takeReference consumes a back reference, and returns the number of its group.
func (t *translator) takeReference() (group int, found bool) {
	if longOctalSyntax.MatchString(t.rest) && len(t.captures) < number(t.rest[:3], 10) {
		return 0, false
	}
	if parts := t.takeMatch(namedSyntax); parts != nil {
		return t.numberOf(strings.Join(parts[1:], "")), true
	}
	parts := t.takeMatch(numberedSyntax)
	if parts == nil {
		return 0, false
	}
	group = number(strings.Join(parts[1:], ""), 10)
	if group < 0 {
		group += len(t.captures) + 1
	}
	return group, true
}

// takeEscapedClass consumes the rest of an escape such as \d or \p{Lu}. Case does not affect these.
func (t *translator) takeEscapedClass() (set byteSet, found bool, err error) {
	if parts := t.takeMatch(propertySyntax); parts != nil {
		set, known := propertyClass(parts[2] + parts[4])
		if !known {
			return set, true, unsupported(`the property \` + parts[0])
		}
		if (parts[1] == "P") != (parts[3] == "^") {
			set = set.inverse()
		}
		return set, true, nil
	}
	for letter, set := range escapeClasses {
		if t.take(string(rune(letter))) {
			return set, true, nil
		}
		if t.take(string(rune(letter - caseDistance))) {
			return set.inverse(), true, nil
		}
	}
	return set, false, nil
}

// escapedByte reads the rest of an escape that stands for one byte.
func (t *translator) escapedByte() (byte, error) {
	if parts := t.takeMatch(hexSyntax); parts != nil {
		return asByte(number(parts[1]+parts[2], 16))
	}
	if parts := t.takeMatch(octalSyntax); parts != nil {
		return asByte(number(parts[1]+parts[2], 8))
	}
	if parts := t.takeMatch(controlSyntax); parts != nil {
		return strings.ToUpper(parts[1])[0] ^ 0x40, nil
	}
	if t.rest == "" {
		return 0, errors.New("it ends in a backslash")
	}
	b := t.takeByte()
	if named, isNamed := namedBytes[b]; isNamed {
		return named, nil
	}
	if b <= unicode.MaxASCII && posixClasses["alnum"][b] {
		return 0, unsupported(fmt.Sprintf(`this use of \%c`, b))
	}
	return b, nil
}

func asByte(code int) (byte, error) {
	if code > math.MaxUint8 {
		return 0, errors.New("a character's code must fit in a byte, as names are matched byte by byte")
	}
	return byte(code), nil
}
