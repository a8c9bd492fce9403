package broker

import (
	"fmt"
	"regexp"
	"time"

	"github.com/dlclark/regexp2"
)

const (
	maxPatternBytes = 16 << 10
	// patternTimeout bounds a match that backtracks. One that runs out does not match.
	patternTimeout = 100 * time.Millisecond
)

// pattern reports whether a name matches, anywhere in it.
type pattern func(name string) bool

// compilePattern takes RabbitMQ's Perl-style expressions. It prefers the
// linear-time engine, and backtracks only for what that lacks, such as look-ahead.
func compilePattern(source string) (pattern, error) {
	if len(source) > maxPatternBytes {
		return nil, fmt.Errorf("the pattern is longer than %d bytes", maxPatternBytes)
	}
	if linear, err := regexp.Compile(source); err == nil {
		return linear.MatchString, nil
	}
	perl, err := regexp2.Compile(source, regexp2.RE2)
	if err != nil {
		return nil, fmt.Errorf("invalid regular expression %q: %w", source, err)
	}
	perl.MatchTimeout = patternTimeout
	return func(name string) bool {
		matched, err := perl.MatchString(name)
		return matched && err == nil
	}, nil
}

// permissionPattern fails closed: an empty or invalid pattern matches only the empty name.
func permissionPattern(source string) pattern {
	compiled, err := compilePattern(source)
	if err != nil || source == "" {
		return func(name string) bool { return name == "" && err == nil }
	}
	return compiled
}
