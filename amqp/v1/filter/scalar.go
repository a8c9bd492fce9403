package filter

import (
	"bytes"
	"cmp"
	"math"

	"github.com/warrenmq/warren/internal/amqptype"
	"github.com/warrenmq/warren/internal/field"
	"github.com/warrenmq/warren/internal/message"
)

type scalarKind uint8

const (
	// unknown is SQL's NULL, and what follows from it.
	unknown scalarKind = iota
	boolean
	integer
	fraction
	text
)

// scalar is a value of an expression. A boolean is 0 or 1 in whole, and an integer is in number too.
type scalar struct {
	kind   scalarKind
	whole  int64
	number float64
	text   []byte
}

func truth(holds bool) scalar     { return scalar{kind: boolean, whole: int64(field.Flag(holds))} }
func integerOf(n int64) scalar    { return scalar{kind: integer, whole: n, number: float64(n)} }
func fractionOf(f float64) scalar { return scalar{kind: fraction, number: f} }

func scalarOf(v amqptype.Value) scalar {
	if n, isInteger := v.AsInt(); isInteger {
		return integerOf(n)
	}
	switch v.Kind() {
	case amqptype.KindBool:
		return truth(v.IsTrue())
	case amqptype.KindUlong:
		return fractionOf(float64(v.Bits()))
	case amqptype.KindFloat, amqptype.KindDouble:
		f, _ := v.AsFloat()
		return fractionOf(f)
	case amqptype.KindBinary, amqptype.KindString, amqptype.KindSymbol, amqptype.KindUUID:
		return scalar{kind: text, text: v.Contents()}
	}
	return scalar{}
}

func (s scalar) is(holds bool) bool { return s.kind == boolean && (s.whole != 0) == holds }
func (s scalar) isNumber() bool     { return s.kind == integer || s.kind == fraction }

// order compares two numbers or two texts.
func (s scalar) order(other scalar) (order int, comparable bool) {
	switch {
	case s.kind == integer && other.kind == integer:
		return cmp.Compare(s.whole, other.whole), true
	case s.isNumber() && other.isNumber():
		return cmp.Compare(s.number, other.number), !math.IsNaN(s.number) && !math.IsNaN(other.number)
	}
	return bytes.Compare(s.text, other.text), s.kind == text && other.kind == text
}

func (s scalar) equals(other scalar) bool {
	order, comparable := s.order(other)
	return comparable && order == 0 || s.kind == boolean && other.is(s.whole != 0)
}

// compare is false for values of different kinds, except that they are unequal.
func compare(operator string, left, right scalar) scalar {
	if left.kind == unknown || right.kind == unknown {
		return scalar{}
	}
	switch order, comparable := left.order(right); operator {
	case "=":
		return truth(left.equals(right))
	case "<>", "!=":
		return truth(!left.equals(right))
	case "<":
		return truth(comparable && order < 0)
	case "<=":
		return truth(comparable && order <= 0)
	case ">":
		return truth(comparable && order > 0)
	default:
		return truth(comparable && order >= 0)
	}
}

// calculate keeps to integers for as long as they are exact.
func calculate(operator string, left, right scalar) scalar {
	const exactBelow = 1 << 62
	areWhole := left.kind == integer && right.kind == integer
	var whole int64
	var number float64
	switch {
	case !left.isNumber() || !right.isNumber():
		return scalar{}
	case operator == "+":
		whole, number = left.whole+right.whole, left.number+right.number
	case operator == "-":
		whole, number = left.whole-right.whole, left.number-right.number
	case operator == "*":
		whole, number = left.whole*right.whole, left.number*right.number
	case operator == "/" && right.number != 0:
		return fractionOf(left.number / right.number)
	case operator == "%" && areWhole && right.whole != 0:
		return integerOf(left.whole % right.whole)
	default:
		return scalar{}
	}
	if areWhole && math.Abs(number) < exactBelow {
		return integerOf(whole)
	}
	return fractionOf(number)
}

// connect is AND if decisive is false, and OR if it is true.
func connect(decisive bool, left, right expression) expression {
	return func(s *message.Sections) scalar {
		first := left(s)
		if first.is(decisive) {
			return first
		}
		if second := right(s); second.is(decisive) || second.is(!decisive) && first.is(!decisive) {
			return second
		}
		return scalar{}
	}
}

func negate(e expression) expression {
	return func(s *message.Sections) scalar {
		if v := e(s); v.kind == boolean {
			return truth(v.is(false))
		}
		return scalar{}
	}
}
