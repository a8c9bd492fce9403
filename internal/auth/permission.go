package auth

import (
	"cmp"
	"strings"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/pcre"
)

// Right is a kind of access to a queue, an exchange or a routing key.
type Right uint8

// The rights.
const (
	Configure Right = iota
	Write
	Read
)

func (r Right) String() string { return [...]string{"configure", "write", "read"}[r] }

// Permission has a pattern for each right. It fails closed: an empty pattern
// matches only the empty name, and one that is invalid or runs out of time matches nothing.
type Permission struct {
	// An invalid pattern is nil.
	patterns [Read + 1]*pcre.Pattern
}

func newPermission(configure, write, read string) *Permission {
	p := new(Permission)
	for right, source := range [...]string{Configure: configure, Write: write, Read: read} {
		if compiled, err := pcre.Compile(cmp.Or(source, `\A\z`)); err == nil {
			p.patterns[right] = compiled
		}
	}
	return p
}

// Allows reports whether a right's pattern matches anywhere in a name.
func (p *Permission) Allows(right Right, name string) bool {
	pattern := p.patterns[right]
	return pattern != nil && pattern.Matches(name)
}

// TopicPatterns returns a topic permission's patterns with their variables filled in.
func TopicPatterns(p *meta.TopicPermission) (write, read string) {
	variables := strings.NewReplacer("{username}", pcre.Quote(p.User), "{vhost}", pcre.Quote(p.VHost))
	return variables.Replace(p.Write), variables.Replace(p.Read)
}
