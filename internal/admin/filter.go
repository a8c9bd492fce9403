package admin

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/warrenmq/warren/internal/pcre"
)

// filterTimeout bounds the matching for one list, as each row may backtrack.
const filterTimeout = 5 * time.Second

// filterByName keeps the rows whose name matches the query's. As in RabbitMQ, case does not count.
func (l listing) filterByName(rows []reflect.Value) (kept []reflect.Value, err error) {
	if l.query.Get("name") == "" {
		return rows, nil
	}
	match, err := nameMatcher(l.query.Get("name"), l.query.flag("use_regex"))
	if err != nil {
		return nil, badRequest("name: " + err.Error())
	}
	fields, err := splitPaths("name_in", cmp.Or(l.query.Get("name_in"), "name"))
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(filterTimeout)
	for _, row := range rows {
		for _, field := range fields {
			matched, err := match(sortKeyAt(row, field...).text)
			if err != nil || time.Now().After(deadline) {
				return nil, badRequest("name: " + pcre.ErrTimeout.Error())
			}
			if matched {
				kept = append(kept, row)
				break
			}
		}
	}
	return kept, nil
}

func nameMatcher(wanted string, isPattern bool) (func(name string) (bool, error), error) {
	if len(wanted) > pcre.MaxBytes {
		return nil, fmt.Errorf("it is longer than %d bytes", pcre.MaxBytes)
	}
	if !isPattern {
		wanted = strings.ToLower(wanted)
		return func(name string) (bool, error) { return strings.Contains(strings.ToLower(name), wanted), nil }, nil
	}
	pattern, err := pcre.CompileCaseless(wanted)
	if err != nil {
		return nil, err
	}
	return pattern.Match, nil
}
