package ldapauth

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/go-ldap/ldap/v3"

	"github.com/warrenmq/warren/internal/pcre"
)

const userDN = "user_dn"

// variables are what a pattern's ${NAME} stands for.
type variables map[string]string

var reference = regexp.MustCompile(`\$\{(\w+)\}`)

func asText(_, value string) string { return value }

func (v variables) fill(pattern string, escape func(name, value string) string) string {
	return reference.ReplaceAllStringFunc(pattern, func(braced string) string {
		name := braced[len("${") : len(braced)-1]
		if value, known := v[name]; known {
			return escape(name, value)
		}
		return braced
	})
}

// fillDN keeps a value from adding parts to a DN. A pattern that is only a variable, such as DOMAIN\user, is no DN.
func (v variables) fillDN(pattern string) string {
	return v.fill(pattern, func(name, value string) string {
		if name == userDN || pattern == "${"+name+"}" {
			return value
		}
		return ldap.EscapeDN(value)
	})
}

// query decides a right. An error is never taken for false, so that no negation makes a right of it.
type query func(*search, variables) (bool, error)

// valuesQuery gives an attribute's values, or one string with its variables escaped.
type valuesQuery func(s *search, v variables, escape func(name, value string) string) ([]string, error)

type tagQuery struct {
	tag   string
	query query
}

func compileTags(t term) (tags []tagQuery, err error) {
	if t.kind != list {
		return nil, errors.New("want a list such as [{administrator, QUERY}]")
	}
	for _, pair := range t.elements {
		tag, rest := pair.call()
		if len(rest) != 1 {
			return nil, errors.New("want {TAG, QUERY} in the list")
		}
		q, err := compile(rest[0])
		if err != nil {
			return nil, err
		}
		tags = append(tags, tagQuery{tag, q})
	}
	return tags, nil
}

func compile(t term) (query, error) {
	name, arguments := t.call()
	count, areStrings := len(arguments), areAll(quoted, arguments)
	switch {
	case name == "constant" && count == 1 && (arguments[0].text == "true" || arguments[0].text == "false"):
		return func(*search, variables) (bool, error) { return arguments[0].text == "true", nil }, nil
	case name == "exists" && count == 1 && areStrings:
		return entryQuery(arguments[0].text, func(variables) string { return anyEntry }), nil
	case name == "in_group" && (count == 1 || count == 2) && areStrings:
		attribute := memberAttribute(arguments)
		return entryQuery(arguments[0].text, func(v variables) string { return equality(attribute, v[userDN]) }), nil
	case name == "in_group_nested" && count >= 1 && count <= 3 && areAll(quoted, arguments[:min(count, 2)]):
		return nestedQuery(arguments), nil
	case name == "not" && count == 1:
		return compileNot(arguments[0])
	case (name == "and" || name == "or") && count == 1 && arguments[0].kind == list:
		return compileUntil(name == "or", arguments[0].elements)
	case name == "for" && count == 1 && arguments[0].kind == list:
		return compileFor(arguments[0].elements)
	case name == "equals" && count == 2:
		return compileComparison(arguments, asText, func(left, right string) bool { return left == right })
	case name == "match" && count == 2:
		return compileComparison(arguments, func(_, value string) string { return pcre.Quote(value) }, matches)
	}
	return nil, fmt.Errorf("{%s, …} with %d arguments is not a query", name, count)
}

func memberAttribute(arguments []term) string {
	if len(arguments) > 1 {
		return arguments[1].text
	}
	return "member"
}

func entryQuery(dn string, filter func(variables) string) query {
	return func(s *search, v variables) (bool, error) {
		found, err := s.find(v.fillDN(dn), ldap.ScopeBaseObject, filter(v), noAttributes)
		return len(found) > 0, err
	}
}

func nestedQuery(arguments []term) query {
	scope := ldap.ScopeWholeSubtree
	if len(arguments) == 3 && slices.Contains([]string{"singlelevel", "single_level", "onelevel", "one_level"}, arguments[2].text) {
		scope = ldap.ScopeSingleLevel
	}
	return func(s *search, v variables) (bool, error) {
		return s.isNestedMember(v[userDN], v.fillDN(arguments[0].text), memberAttribute(arguments), scope)
	}
}

func compileNot(t term) (query, error) {
	inner, err := compile(t)
	return func(s *search, v variables) (bool, error) {
		holds, err := inner(s, v)
		return !holds && err == nil, err
	}, err
}

// compileUntil stops at the first query whose result is decisive.
func compileUntil(decisive bool, terms []term) (_ query, err error) {
	queries := make([]query, len(terms))
	for i := 0; i < len(terms) && err == nil; i++ {
		queries[i], err = compile(terms[i])
	}
	return func(s *search, v variables) (bool, error) {
		for _, q := range queries {
			if holds, err := q(s, v); err != nil || holds == decisive {
				return holds, err
			}
		}
		return !decisive, nil
	}, err
}

// compileFor takes the first {VARIABLE, VALUE, QUERY} whose variable has that value.
func compileFor(cases []term) (_ query, err error) {
	queries := make([]query, len(cases))
	for i := 0; i < len(cases) && err == nil; i++ {
		if _, rest := cases[i].call(); len(rest) != 2 {
			return nil, errors.New("want {VARIABLE, VALUE, QUERY} in the list of a for")
		}
		queries[i], err = compile(cases[i].elements[2])
	}
	return func(s *search, v variables) (bool, error) {
		for i, c := range cases {
			if value, known := v[c.elements[0].text]; known && value == c.elements[1].text {
				return queries[i](s, v)
			}
		}
		return false, errors.New("no case of a for query applies")
	}, err
}

func matches(text, pattern string) bool {
	compiled, err := pcre.Compile(pattern)
	return err == nil && compiled.Matches(text)
}

// compileComparison holds if it does for any two values of its sides. Escape is for the variables on the right.
func compileComparison(sides []term, escape func(name, value string) string, holds func(left, right string) bool) (query, error) {
	left, leftErr := compileValues(sides[0])
	right, rightErr := compileValues(sides[1])
	return func(s *search, v variables) (bool, error) {
		lefts, leftErr := left(s, v, asText)
		rights, rightErr := right(s, v, escape)
		found := slices.ContainsFunc(lefts, func(l string) bool {
			return slices.ContainsFunc(rights, func(r string) bool { return holds(l, r) })
		})
		return found, errors.Join(leftErr, rightErr)
	}, errors.Join(leftErr, rightErr)
}

func compileValues(t term) (valuesQuery, error) {
	name, arguments := t.call()
	switch {
	case t.kind == quoted:
		return func(_ *search, v variables, escape func(name, value string) string) ([]string, error) {
			return []string{v.fill(t.text, escape)}, nil
		}, nil
	case name == "string" && len(arguments) == 1:
		return compileValues(arguments[0])
	case name == "attribute" && len(arguments) == 2 && areAll(quoted, arguments):
		return func(s *search, v variables, _ func(name, value string) string) ([]string, error) {
			found, err := s.find(v.fillDN(arguments[0].text), ldap.ScopeBaseObject, anyEntry, arguments[1].text)
			if len(found) == 0 {
				return nil, err
			}
			return found[0].GetEqualFoldAttributeValues(arguments[1].text), nil
		}, nil
	}
	return nil, errors.New(`want "TEXT", {string, "TEXT"} or {attribute, "DN", "NAME"} in a comparison`)
}
