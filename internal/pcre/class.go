package pcre

import (
	"errors"
	"strings"
)

// posixPrefix returns what PCRE takes for a POSIX class or a collating element, valid or not, at the start of a text.
func posixPrefix(text string) string {
	if len(text) < 2 || text[0] != '[' || !strings.Contains(":.=", text[1:2]) {
		return ""
	}
	opening, closing := text[:2], text[1:2]+"]"
	for i := len(opening); i+1 < len(text); i++ {
		switch pair := text[i : i+2]; {
		case pair == `\]`, pair == `\\`:
			i++
		case pair == opening, pair[0] == ']':
			return ""
		case pair == closing:
			return text[:i+2]
		}
	}
	return ""
}

// member is one item between a class's brackets: a byte, or else a set such as \d.
type member struct {
	value byte
	set   *byteSet
	// hyphen is a - that is neither escaped nor quoted, and so may make a range.
	hyphen bool
}

// class reads what follows an opening square bracket.
func (t *translator) class() (fragment, error) {
	negated := t.take("^")
	members, err := t.members()
	if err != nil {
		return fragment{}, err
	}
	var bytes, sets byteSet
	for len(members) > 0 {
		first := members[0]
		switch isRange := len(members) >= 3 && members[1].hyphen; {
		case first.set != nil:
			sets.add(*first.set)
			members = members[1:]
		case !isRange:
			bytes[first.value] = true
			members = members[1:]
		case members[2].set != nil:
			return fragment{}, errors.New("a range ends in a class")
		case members[2].value < first.value:
			return fragment{}, errors.New("a range is out of order")
		default:
			bytes.addRange(first.value, members[2].value)
			members = members[3:]
		}
	}
	if t.flags.caseless {
		bytes = bytes.folded()
	}
	bytes.add(sets)
	if negated {
		bytes = bytes.inverse()
	}
	return oneOf(bytes), nil
}

// members reads up to the closing bracket. One that comes first is a member.
func (t *translator) members() (members []member, err error) {
	for len(members) == 0 || !t.take("]") {
		if t.rest == "" {
			return nil, errors.New("a ] is missing")
		}
		if !t.take(`\Q`) {
			next, err := t.member()
			if err != nil {
				return nil, err
			}
			members = append(members, next)
			continue
		}
		var quoted string
		quoted, t.rest, _ = strings.Cut(t.rest, `\E`)
		if quoted == "" {
			return nil, unsupported(`an empty \Q\E in a class`)
		}
		for i := range len(quoted) {
			members = append(members, member{value: quoted[i]})
		}
	}
	return members, nil
}

func (t *translator) member() (member, error) {
	if posix := posixPrefix(t.rest); posix != "" {
		t.take(posix)
		return t.posixMember(posix)
	}
	if t.take(`\b`) {
		return member{value: '\b'}, nil
	}
	if !t.take(`\`) {
		b := t.takeByte()
		return member{value: b, hyphen: b == '-'}, nil
	}
	set, found, err := t.takeEscapedClass()
	if found {
		return member{set: &set}, err
	}
	b, err := t.escapedByte()
	return member{value: b}, err
}

func (t *translator) posixMember(whole string) (member, error) {
	name, negated := strings.CutPrefix(whole[2:len(whole)-2], "^")
	if t.flags.caseless && (name == "upper" || name == "lower") {
		name = "alpha"
	}
	set, known := posixClasses[name]
	if !known || whole[1] != ':' {
		return member{}, unsupported("the class " + whole)
	}
	if negated {
		set = set.inverse()
	}
	return member{set: &set}, nil
}
