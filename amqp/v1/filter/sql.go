package filter

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/warrenmq/warren/internal/message"
)

// These bounds are RabbitMQ's. The second also bounds the nesting.
const (
	maxCharacters = 4096
	maxTokens     = 200
)

// tokenPattern has, in order: a string in either quotes, a name in brackets, binary, a number, a name, and an operator.
var tokenPattern = regexp.MustCompile(`^(?:'(?:[^']|'')*'|"(?:[^"]|"")*"|\[(?:[^\[\]]|\[\[|\]\])+\]|0x[0-9a-fA-F]+|` +
	`(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|[\pL_$][\pL\d_$.]*|<>|!=|<=|>=|[-+*/%=<>(),])`)

var keywords = []string{"AND", "OR", "NOT", "LIKE", "ESCAPE", "IN", "IS", "NULL", "TRUE", "FALSE", "BETWEEN", "EXISTS"}

// defaultPriority is that of a message whose header has none.
const defaultPriority = 4

// ParseSQL reads a condition on a message's application properties, properties and priority.
func ParseSQL(source string) (Test, error) {
	if utf8.RuneCountInString(source) > maxCharacters {
		return nil, fmt.Errorf("an expression has at most %d characters", maxCharacters)
	}
	var p parser
	for rest := strings.TrimSpace(source); rest != ""; {
		token := tokenPattern.FindString(rest)
		if token == "" {
			return nil, fmt.Errorf("it cannot be read from %.20q on", rest)
		}
		p.tokens, rest = append(p.tokens, token), strings.TrimSpace(rest[len(token):])
	}
	if len(p.tokens) > maxTokens {
		return nil, fmt.Errorf("an expression has at most %d tokens", maxTokens)
	}
	condition := p.disjunction()
	if len(p.tokens) > 0 {
		p.fail("the end")
	}
	if p.err != nil {
		return nil, p.err
	}
	return func(s *message.Sections) bool { return condition(s).is(true) }, nil
}

// parser has a method for each level of precedence. After an error it has no tokens, so every one returns.
type parser struct {
	tokens []string
	err    error
}

func (p *parser) fail(wanted string) {
	if p.err == nil {
		p.err = fmt.Errorf("expected %s, and not %.40q", wanted, strings.Join(p.tokens, " "))
	}
	p.tokens = nil
}

// accept takes the next token if it is one of some, and returns which. Otherwise it returns nothing.
func (p *parser) accept(choices ...string) string {
	for _, choice := range choices {
		if len(p.tokens) > 0 && strings.EqualFold(p.tokens[0], choice) {
			p.tokens = p.tokens[1:]
			return choice
		}
	}
	return ""
}

func (p *parser) expect(token string) {
	if p.accept(token) == "" {
		p.fail(token)
	}
}

func (p *parser) disjunction() expression {
	e := p.conjunction()
	for p.accept("OR") != "" {
		e = connect(true, e, p.conjunction())
	}
	return e
}

func (p *parser) conjunction() expression {
	e := p.negation()
	for p.accept("AND") != "" {
		e = connect(false, e, p.negation())
	}
	return e
}

func (p *parser) negation() expression {
	if p.accept("NOT") != "" {
		return negate(p.negation())
	}
	return p.predicate()
}

func (p *parser) predicate() expression {
	left := p.sum()
	if operator := p.accept("=", "<>", "!=", "<", "<=", ">", ">="); operator != "" {
		right := p.sum()
		return func(s *message.Sections) scalar { return compare(operator, left(s), right(s)) }
	}
	isNullTest, isNegated := p.accept("IS") != "", p.accept("NOT") != ""
	e := left
	switch {
	case isNullTest:
		p.expect("NULL")
		e = func(s *message.Sections) scalar { return truth(left(s).kind == unknown) }
	case p.accept("LIKE") != "":
		e = p.like(left)
	case p.accept("IN") != "":
		e = p.membership(left)
	case isNegated:
		p.fail("LIKE or IN")
	}
	if isNegated {
		return negate(e)
	}
	return e
}

func (p *parser) membership(left expression) expression {
	p.expect("(")
	members := []expression{p.sum()}
	for p.accept(",") != "" {
		members = append(members, p.sum())
	}
	p.expect(")")
	return func(s *message.Sections) scalar {
		v := left(s)
		if v.kind == unknown {
			return v
		}
		return truth(slices.ContainsFunc(members, func(member expression) bool { return v.equals(member(s)) }))
	}
}

func (p *parser) like(left expression) expression {
	pattern, escape := p.quoted(), ""
	if p.accept("ESCAPE") != "" {
		if escape = p.quoted(); utf8.RuneCountInString(escape) != 1 {
			p.fail("one character after ESCAPE")
		}
	}
	translated, isEscaped := "", false
	for _, r := range pattern {
		switch c := string(r); {
		case !isEscaped && c == escape:
			isEscaped = true
		case !isEscaped && c == "%":
			translated += ".*"
		case !isEscaped && c == "_":
			translated += "."
		default:
			translated, isEscaped = translated+regexp.QuoteMeta(c), false
		}
	}
	matcher, err := regexp.Compile(`(?s)^` + translated + `$`)
	if err != nil || isEscaped {
		p.fail("a pattern that does not end in its escape")
	}
	return func(s *message.Sections) scalar {
		if v := left(s); v.kind == text {
			return truth(matcher.Match(v.text))
		}
		return scalar{}
	}
}

func (p *parser) quoted() string {
	if len(p.tokens) == 0 || !strings.ContainsAny(p.tokens[0][:1], `'"`) {
		p.fail("a string")
		return ""
	}
	token, quote := p.tokens[0], p.tokens[0][:1]
	p.tokens = p.tokens[1:]
	return strings.ReplaceAll(token[1:len(token)-1], quote+quote, quote)
}

func (p *parser) sum() expression     { return p.chain(p.product, "+", "-") }
func (p *parser) product() expression { return p.chain(p.signed, "*", "/", "%") }

func (p *parser) chain(operand func() expression, operators ...string) expression {
	e := operand()
	for operator := p.accept(operators...); operator != ""; operator = p.accept(operators...) {
		e = arithmetic(operator, e, operand())
	}
	return e
}

func arithmetic(operator string, left, right expression) expression {
	return func(s *message.Sections) scalar { return calculate(operator, left(s), right(s)) }
}

func constant(v scalar) expression { return func(*message.Sections) scalar { return v } }

func (p *parser) signed() expression {
	if sign := p.accept("+", "-"); sign != "" {
		return arithmetic(sign, constant(integerOf(0)), p.signed())
	}
	return p.primary()
}

func (p *parser) primary() expression {
	switch word := p.accept("(", "TRUE", "FALSE", "UTC"); {
	case word == "(":
		defer p.expect(")")
		return p.disjunction()
	case word == "UTC":
		p.expect("(")
		p.expect(")")
		return func(*message.Sections) scalar { return integerOf(time.Now().UnixMilli()) }
	case word != "":
		return constant(truth(word == "TRUE"))
	case len(p.tokens) > 0 && strings.ContainsAny(p.tokens[0][:1], `'"`):
		return constant(scalar{kind: text, text: []byte(p.quoted())})
	case len(p.tokens) > 0:
		if e := operandOf(p.tokens[0]); e != nil {
			p.tokens = p.tokens[1:]
			return e
		}
	}
	p.fail("a value or a field")
	return constant(scalar{})
}

// operandOf returns nil for a token that is no number, binary or field.
func operandOf(token string) expression {
	first, _ := utf8.DecodeRuneInString(token)
	digits, isBinary := strings.CutPrefix(token, "0x")
	switch {
	case isBinary:
		if decoded, err := hex.DecodeString(digits); err == nil {
			return constant(scalar{kind: text, text: decoded})
		}
	case first == '.' || unicode.IsDigit(first):
		if n, err := strconv.ParseInt(token, 10, 64); err == nil {
			return constant(integerOf(n))
		}
		if f, err := strconv.ParseFloat(token, 64); err == nil {
			return constant(fractionOf(f))
		}
	case first == '[':
		return applicationProperty(strings.NewReplacer("[[", "[", "]]", "]").Replace(token[1 : len(token)-1]))
	case (unicode.IsLetter(first) || first == '_' || first == '$') && !slices.Contains(keywords, strings.ToUpper(token)):
		return fieldNamed(token)
	}
	return nil
}

// fieldNamed takes a name with no section for an application property's.
func fieldNamed(name string) expression {
	section, own, isQualified := strings.Cut(name, ".")
	switch place := slices.Index(propertyNames, strings.ReplaceAll(own, "_", "-")); {
	case !isQualified:
		return applicationProperty(name)
	case section == "a" || section == "application_properties":
		return applicationProperty(own)
	case (section == "p" || section == "properties") && place >= 0:
		return property(place)
	case (section == "h" || section == "header") && own == "priority":
		return func(s *message.Sections) scalar {
			if priority := scalarOf(message.FieldAt(s.Header, message.HeaderPriority)); priority.kind != unknown {
				return priority
			}
			return integerOf(defaultPriority)
		}
	}
	return nil
}
