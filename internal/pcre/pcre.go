// Package pcre matches names as RabbitMQ does: by PCRE 8, on bytes, with
// Erlang's Latin-1 tables for \w, POSIX classes and case.
//
// Go's engines give some of PCRE's syntax another meaning, so none of a
// pattern reaches them as written. It is parsed here, and spelled out in
// explicit sets of bytes and plain operators. What the parser does not know is
// refused.
package pcre

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2"
)

const (
	// MaxBytes is the length of the longest pattern.
	MaxBytes = 16 << 10
	// matchTimeout bounds a match that backtracks.
	matchTimeout = 100 * time.Millisecond
)

var (
	// ErrInvalid is wrapped by the error for a pattern that is malformed or unsupported.
	ErrInvalid = errors.New("invalid regular expression")
	// ErrTimeout is the error of a match that was given up.
	ErrTimeout = errors.New("the pattern takes too long to match")
)

// Pattern is a compiled expression. It is safe for concurrent use.
type Pattern struct {
	// linear runs in linear time, and is right for plain names. It is nil if the pattern needs backtracking.
	linear *regexp.Regexp
	// backtracking is right for all names. Most patterns never need it, so it is compiled on first use.
	backtracking func() (*regexp2.Regexp, error)
}

// Compile parses a pattern. Its error says what is wrong or unsupported, and where.
func Compile(source string) (*Pattern, error) { return compile(source, flags{}) }

// CompileCaseless is Compile for a pattern that ignores case unless it says otherwise.
func CompileCaseless(source string) (*Pattern, error) { return compile(source, flags{caseless: true}) }

func compile(source string, initial flags) (*Pattern, error) {
	if len(source) > MaxBytes {
		return nil, fmt.Errorf("the pattern is longer than %d bytes", MaxBytes)
	}
	first := newTranslator(source, initial, linearAnchors)
	plain, err := first.translate()
	if err != nil {
		return nil, fmt.Errorf("%w %.200q: %w", ErrInvalid, source, err)
	}
	p := &Pattern{backtracking: sync.OnceValues(func() (*regexp2.Regexp, error) { return compileBacktracking(source, initial) })}
	if !first.backtracks {
		p.linear, _ = regexp.Compile(plain) // It stays nil for counts above that engine's limit.
	}
	if p.linear == nil {
		_, err = p.backtracking()
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

func compileBacktracking(source string, initial flags) (*regexp2.Regexp, error) {
	exact, err := newTranslator(source, initial, exactAnchors).translate()
	if err != nil {
		return nil, err
	}
	compiled, err := regexp2.Compile(exact, regexp2.None)
	if err != nil {
		return nil, err
	}
	compiled.MatchTimeout = matchTimeout
	return compiled, nil
}

// Match reports whether the pattern matches anywhere in a name. With an error it reports false.
func (p *Pattern) Match(name string) (bool, error) {
	if p.linear != nil && isPlain(name) {
		return p.linear.MatchString(name), nil
	}
	engine, err := p.backtracking()
	if err != nil {
		return false, err
	}
	bytes := make([]rune, len(name))
	for i := range bytes {
		bytes[i] = rune(name[i])
	}
	matched, err := engine.MatchRunes(bytes)
	if err != nil {
		return false, ErrTimeout
	}
	return matched, nil
}

// Matches is Match for a caller that takes a failure as no match.
func (p *Pattern) Matches(name string) bool {
	matched, _ := p.Match(name)
	return matched
}

// isPlain reports whether a name is one line of ASCII, in which anchors need no look-around.
func isPlain(name string) bool {
	for i := range len(name) {
		if name[i] >= utf8.RuneSelf || name[i] == '\n' {
			return false
		}
	}
	return true
}

// Quote escapes the bytes that are special in a pattern.
func Quote(text string) string {
	var quoted strings.Builder
	for i := range len(text) {
		if strings.IndexByte(`\^$.|?*+()[]{}`, text[i]) >= 0 {
			quoted.WriteByte('\\')
		}
		quoted.WriteByte(text[i])
	}
	return quoted.String()
}
