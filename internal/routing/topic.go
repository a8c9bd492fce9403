package routing

import (
	"bytes"
	"slices"
	"strings"
)

// topicNode is a trie of binding patterns, one word a level. Matching follows
// all paths in step, so no pattern can make it backtrack.
type topicNode struct {
	words      map[string]*topicNode
	star, hash *topicNode
	isHash     bool
	bindings   bindingList
}

// topicWords splits a pattern. The empty one has no words, but empty words count.
func topicWords(pattern string) []string {
	if pattern == "" {
		return nil
	}
	return strings.Split(pattern, ".")
}

func (n *topicNode) child(word string) *topicNode {
	switch word {
	case "*":
		return n.star
	case "#":
		return n.hash
	}
	return n.words[word]
}

func (n *topicNode) setChild(word string, child *topicNode) {
	switch {
	case word == "*":
		n.star = child
	case word == "#":
		n.hash = child
	case child == nil:
		delete(n.words, word)
	case n.words == nil:
		n.words = map[string]*topicNode{word: child}
	default:
		n.words[word] = child
	}
}

func (n *topicNode) add(b *binding) {
	for _, word := range topicWords(b.RoutingKey) {
		if n.child(word) == nil {
			n.setChild(word, &topicNode{isHash: word == "#"})
		}
		n = n.child(word)
	}
	n.bindings.add(b)
}

func (n *topicNode) remove(b *binding) { n.prune(topicWords(b.RoutingKey), b) }

// prune removes a binding below n, and reports whether n is then empty.
func (n *topicNode) prune(words []string, b *binding) bool {
	if len(words) == 0 {
		n.bindings.remove(b)
	} else if n.child(words[0]).prune(words[1:], b) {
		n.setChild(words[0], nil)
	}
	return len(n.bindings) == 0 && len(n.words) == 0 && n.star == nil && n.hash == nil
}

// enter adds a node to a set of positions, with those that a # reaches by matching no word.
func enter(set []*topicNode, n *topicNode) []*topicNode {
	// Only a # can be reached twice: from its parent, and from itself.
	for ; n != nil; n = n.hash {
		if n.isHash && slices.Contains(set, n) {
			break
		}
		set = append(set, n)
	}
	return set
}

func (n *topicNode) match(r *Route, key []byte) {
	current, next := enter(r.topicNodes[0][:0], n), r.topicNodes[1]
	for more := len(key) > 0; more && len(current) > 0; {
		var word []byte
		word, key, more = bytes.Cut(key, []byte{'.'})
		next = next[:0]
		for _, at := range current {
			if at.isHash {
				next = enter(next, at)
			}
			next = enter(next, at.words[string(word)])
			next = enter(next, at.star)
		}
		current, next = next, current
	}
	for _, at := range current {
		r.matchOnce(at.bindings)
	}
	r.topicNodes = [2][]*topicNode{current, next}
}
