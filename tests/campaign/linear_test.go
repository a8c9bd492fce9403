package campaign

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

// verb is what a request does to one name in the metadata, which has a value or is absent.
type verb string

const (
	// declare sets a value unless there is one, and is refused if that is another.
	declare verb = "declare"
	put     verb = "put"
	remove  verb = "delete"
	read    verb = "read"
	// probe is a passive declaration, which tells only whether there is a value.
	probe verb = "probe"
)

type request struct {
	node, name string
	verb       verb
	value      string
}

// An answer is one of these, or the value that was read.
const (
	absent  = ""
	done    = "ok"
	refused = "refused"
	unknown = "?"
)

// step returns the value after a request, and the answer that it is due.
func (r request) step(value string) (next, answer string) {
	switch {
	case r.verb == read || r.verb == probe && value == absent:
		return value, value
	case r.verb == probe:
		return value, done
	case r.verb == remove:
		return absent, done
	case r.verb == declare && value != absent && value != r.value:
		return value, refused
	}
	return r.value, done
}

var register = porcupine.Model{
	Init: func() any { return absent },
	Step: func(value, asked, answer any) (bool, any) {
		next, due := asked.(request).step(value.(string))
		return answer == due || answer == unknown, next
	},
}

// answered records a request. One with an unknown outcome may take effect at any later time, or never.
func (h *history) answered(r request, began time.Time, answer string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	operation := porcupine.Operation{Input: r, Output: answer, Call: began.UnixNano(), Return: time.Now().UnixNano()}
	if answer == unknown && (r.verb == read || r.verb == probe) {
		return
	} else if answer == unknown {
		operation.Return = math.MaxInt64
	}
	h.operations = append(h.operations, operation)
}

func (h *history) checkMetadata(found findings) {
	byName := map[string][]porcupine.Operation{}
	for _, operation := range h.operations {
		name := operation.Input.(request).name
		byName[name] = append(byName[name], operation)
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if slices.ContainsFunc(byName[name], h.beganInAFork) {
			continue // Its two histories are merged, and not put in one order.
		}
		if result := porcupine.CheckOperationsTimeout(register, byName[name], time.Minute); result != porcupine.Ok {
			found.add(unlinearizable, "%s is %s:%s", name, strings.ToLower(string(result)), describe(byName[name]))
		}
	}
}

func (h *history) beganInAFork(operation porcupine.Operation) bool {
	began := time.Unix(0, operation.Call)
	return h.mayHaveForked(began, began)
}

func describe(operations []porcupine.Operation) (text string) {
	slices.SortFunc(operations, func(a, b porcupine.Operation) int { return cmp.Compare(a.Call, b.Call) })
	for _, o := range operations {
		r, end := o.Input.(request), stamp(time.Unix(0, o.Return))
		if o.Output == unknown {
			end = "..."
		}
		text += fmt.Sprintf("\n    %s to %s: %s %s through %s: %q", stamp(time.Unix(0, o.Call)), end, r.verb, r.value, r.node, o.Output)
	}
	return text
}
