package routing

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/warrenmq/warren/internal/meta"
)

func plainTopicMatch(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return plainTopicMatch(pattern[1:], key) || len(key) > 0 && plainTopicMatch(pattern, key[1:])
	}
	return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && plainTopicMatch(pattern[1:], key[1:])
}

func matchesOf(m matcher, key string) []*binding {
	r := Route{message: parsed(nil, key)}
	m.match(&r, []byte(key))
	return r.matched
}

func TestTopicTrieAgreesWithAPlainMatcher(t *testing.T) {
	dotted := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "", "*", "#", "#"}), 0, 5), func(words []string) string {
		return strings.Join(words, ".")
	})
	rapid.Check(t, func(t *rapid.T) {
		trie := new(topicNode)
		var bound []*binding
		for _, pattern := range rapid.SliceOfN(dotted, 1, 20).Draw(t, "patterns") {
			bound = append(bound, &binding{Binding: &meta.Binding{RoutingKey: pattern}})
			trie.add(bound[len(bound)-1])
		}
		for ; len(bound) > 0; bound = bound[1:] {
			key := dotted.Draw(t, "key")
			got, want := matchesOf(trie, key), 0
			for _, b := range bound {
				matches := plainTopicMatch(topicWords(b.RoutingKey), topicWords(key))
				if matches != slices.Contains(got, b) {
					t.Fatalf("%q against %q: want %t", b.RoutingKey, key, matches)
				} else if matches {
					want++
				}
			}
			if len(got) != want {
				t.Fatalf("%q matched %d times, want %d", key, len(got), want)
			}
			trie.remove(bound[0])
		}
		if len(trie.words) > 0 || trie.star != nil || trie.hash != nil {
			t.Fatal("an empty trie kept nodes")
		}
	})
}

// A matcher that backtracks would never finish this.
func TestTopicPatternOfManyHashes(t *testing.T) {
	trie := new(topicNode)
	trie.add(&binding{Binding: &meta.Binding{RoutingKey: strings.Repeat("#.a.", 60) + "z"}})
	if key := strings.Repeat("a.", 120); len(matchesOf(trie, key+"y")) != 0 || len(matchesOf(trie, key+"z")) != 1 {
		t.Fatal("the last word did not decide the match")
	}
}

func TestConsistentHashFollowsWeightsAndMovesKeysOnlyToANewQueue(t *testing.T) {
	const keys = 20_000
	m := newHashMatcher(nil)
	bind := func(queue, weight string) {
		m.add(&binding{Binding: &meta.Binding{Destination: queue, RoutingKey: weight}})
	}
	bind("light", "1")
	bind("heavy", "3")
	before, heavy := map[string]string{}, 0
	for i := range keys {
		key := fmt.Sprint("key", i)
		if before[key] = matchesOf(m, key)[0].Destination; before[key] == "heavy" {
			heavy++
		}
	}
	if share := float64(heavy) / keys; share < 0.73 || share > 0.77 {
		t.Errorf("a weight of 3 in 4 got %.2f of the keys", share)
	}
	bind("new", "4")
	for key, was := range before {
		if now := matchesOf(m, key)[0].Destination; now != was && now != "new" {
			t.Fatalf("%s moved from %s to %s", key, was, now)
		}
	}
}
