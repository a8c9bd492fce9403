package broker

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/warrenmq/warren/internal/meta"
	"github.com/warrenmq/warren/internal/pcre"
)

// pattern reports whether a name matches, anywhere in it. A match that runs out of time is no match.
type pattern func(name string) bool

func compilePattern(source string) (pattern, error) {
	compiled, err := pcre.Compile(source)
	if err != nil {
		return nil, err
	}
	return compiled.Matches, nil
}

// permissionPattern fails closed: an empty pattern matches only the empty name, and an invalid one nothing.
func permissionPattern(source string) pattern {
	compiled, err := compilePattern(cmp.Or(source, `\A\z`))
	if err != nil {
		return func(string) bool { return false }
	}
	return compiled
}

// topicPatterns returns a topic permission's patterns with their variables filled in.
func topicPatterns(p *meta.TopicPermission) (write, read string) {
	variables := strings.NewReplacer("{username}", pcre.Quote(p.User), "{vhost}", pcre.Quote(p.VHost))
	return variables.Replace(p.Write), variables.Replace(p.Read)
}

// patternsOf returns the regular expressions in an entity.
func patternsOf(entity meta.Entity) []string {
	switch e := entity.(type) {
	case *meta.Permission:
		return []string{e.Configure, e.Write, e.Read}
	case *meta.TopicPermission:
		write, read := topicPatterns(e)
		return []string{write, read}
	case *meta.Parameter:
		if e.Component != meta.PolicyComponent && e.Component != meta.OperatorPolicyComponent {
			return nil
		}
		var policy struct {
			Pattern    string `json:"pattern"`
			Definition struct {
				Upstreams string `json:"federation-upstream-pattern"`
			} `json:"definition"`
		}
		_ = json.Unmarshal([]byte(e.JSON), &policy) // A policy's other faults are found where it is parsed.
		return []string{policy.Pattern, policy.Definition.Upstreams}
	}
	return nil
}

func validatePatterns(entity meta.Entity) error {
	for _, source := range patternsOf(entity) {
		if _, err := pcre.Compile(source); err != nil {
			return err
		}
	}
	return nil
}

// RefusedPatterns describes each stored pattern that could not be set today, as
// an earlier version took some that it matched wrongly. Such a pattern matches nothing.
func (b *Broker) RefusedPatterns() (descriptions []string) {
	failures := map[string]error{}
	for _, entity := range b.List(meta.KindPermission, meta.KindTopicPermission, meta.KindParameter) {
		for _, source := range patternsOf(entity) {
			if _, tried := failures[source]; !tried {
				_, failures[source] = pcre.Compile(source)
			}
			if err := failures[source]; err != nil {
				descriptions = append(descriptions, fmt.Sprintf("%s: %v", Describe(entity.Key()), err))
			}
		}
	}
	return descriptions
}
