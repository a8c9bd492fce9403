//go:build external

package soak

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// heapSampleBytes is how often the nodes sample their allocations.
const heapSampleBytes = 32 << 10

// tally is an amount for each stack or name.
type tally map[string]int

// parseProfile sums the records of one of Go's text profiles by their innermost frames.
func parseProfile(profile string, amountOf func(heading string) int) tally {
	const depth = 6
	sums := tally{}
	_, records, _ := strings.Cut(profile, "\n")
	for record := range strings.SplitSeq(records, "\n\n") {
		lines := strings.Split(record, "\n")
		var frames []string
		for _, line := range lines[1:] {
			if fields := strings.Split(line, "\t"); len(fields) > 2 && len(frames) < depth {
				function, _, _ := strings.Cut(fields[2], "+0x")
				frames = append(frames, function[strings.LastIndex(function, "/")+1:])
			}
		}
		sums[strings.Join(frames, " < ")] += amountOf(lines[0])
	}
	return sums
}

func goroutinesOf(heading string) (count int) {
	_, _ = fmt.Sscanf(heading, "%d @", &count) // What is no record counts as 0.
	return count
}

// heapKiBOf scales a record's sampled bytes by the chance that an object of its size is sampled.
func heapKiBOf(heading string) int {
	var objects, bytes float64
	if _, err := fmt.Sscanf(heading, "%g: %g", &objects, &bytes); err != nil || objects == 0 {
		return 0
	}
	return int(bytes/(1-math.Exp(-bytes/objects/heapSampleBytes))) >> 10
}

// growthSince lists what has grown most.
func (now tally) growthSince(before tally) string {
	const shown = 15
	growth := func(key string) int { return now[key] - before[key] }
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(now)), func(key string) bool { return growth(key) <= 0 })
	slices.SortStableFunc(keys, func(a, b string) int { return cmp.Compare(growth(b), growth(a)) })
	var text strings.Builder
	for _, key := range keys[:min(len(keys), shown)] {
		fmt.Fprintf(&text, "%+7d  %s\n", growth(key), key)
	}
	return text.String()
}
