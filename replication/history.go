package replication

import "sort"

// indexed is a value, and the index of the entry that it belongs to.
type indexed[T any] struct {
	index uint64
	value T
}

// history is values in order of index. Each is in force until the next.
type history[T any] []indexed[T]

// countThrough is the number of values at or before an index.
func (h history[T]) countThrough(index uint64) int {
	return sort.Search(len(h), func(i int) bool { return h[i].index > index })
}

// since returns the value in force at an index, and all later ones.
func (h history[T]) since(index uint64) history[T] { return h[max(0, h.countThrough(index)-1):] }

// at returns the value in force at an index, or else the first.
func (h history[T]) at(index uint64) indexed[T] { return h.since(index)[0] }

func (h history[T]) latest() indexed[T] { return h[len(h)-1] }
