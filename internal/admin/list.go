package admin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

const (
	defaultPageSize = 100
	maxPageSize     = 500
	maxSortKeys     = 8
)

// Page is the answer to a listing that names a page.
type Page[T any] struct {
	Items     []T `json:"items"`
	Page      int `json:"page"`
	PageSize  int `json:"page_size"`
	PageCount int `json:"page_count"`
	// ItemCount is this page's, FilteredCount counts what matches the name, and TotalCount everything.
	ItemCount     int `json:"item_count"`
	FilteredCount int `json:"filtered_count"`
	TotalCount    int `json:"total_count"`
	// Sum is that of the field which the request names, over the FilteredCount rows that have it. Unsummed counts the others.
	Sum      *float64 `json:"sum,omitzero"`
	Unsummed int      `json:"unsummed_count,omitzero"`
}

// listing is how a request wants its rows: which of them, in what order, and with which columns.
type listing struct{ query query }

// replyList filters, sorts and pages rows, which it may change, and answers with their columns.
func replyList[T any](c *call, rows []T, plain string) error {
	wanted := listing{c.query}
	kept, err := wanted.columns(plain)
	if err != nil {
		return err
	}
	page := Page[json.RawMessage]{TotalCount: len(rows), Items: []json.RawMessage{}}
	chosen, err := wanted.arrange(reflect.ValueOf(rows))
	if err != nil {
		return err
	}
	if c.query.Get("page") == "" {
		return c.response.sendRows(kept, chosen)
	}
	if page.Page, page.PageSize, err = wanted.pageWanted(); err != nil {
		return err
	}
	page.FilteredCount, page.PageCount = len(chosen), (len(chosen)+page.PageSize-1)/page.PageSize
	if page.Page > max(page.PageCount, 1) {
		reason := fmt.Sprintf("Page out of range, page: %d page size: %d, len: %d", page.Page, page.PageSize, len(chosen))
		return &Error{http.StatusBadRequest, "page_out_of_range", reason}
	}
	for _, row := range chosen[(page.Page-1)*page.PageSize : min(page.Page*page.PageSize, len(chosen))] {
		encoded, err := kept.appendJSON(nil, row)
		if err != nil {
			return err
		}
		page.Items = append(page.Items, encoded)
	}
	page.ItemCount = len(page.Items)
	if field := c.query.Get("sum"); field != "" {
		page.Sum = new(float64)
		for _, row := range chosen {
			if _, has := member(row, field); !has {
				page.Unsummed++
			}
			*page.Sum += sortKeyAt(row, field).number
		}
	}
	return reply(c.response, http.StatusOK, page)
}

func (r response) sendRows(kept columns, rows []reflect.Value) (err error) {
	out := []byte{'['}
	for i, row := range rows {
		if out, err = kept.appendJSON(separate(out), row); err != nil {
			return err
		} else if i == 0 {
			out = slices.Grow(out, min(len(out), 2<<10)*len(rows))
		}
	}
	return r.send(http.StatusOK, append(out, ']'))
}

func (l listing) pageWanted() (page, size int, err error) {
	pageText, sizeText := l.query.Get("page"), l.query.Get("page_size")
	page, pageErr := strconv.Atoi(pageText)
	size, sizeErr := strconv.Atoi(cmp.Or(sizeText, strconv.Itoa(defaultPageSize)))
	if pageErr != nil || sizeErr != nil || page < 1 || size < 1 || size > maxPageSize {
		reason := fmt.Sprintf("Invalid pagination parameters: page number %.20s, page size %.20s", pageText, cmp.Or(sizeText, "undefined"))
		return 0, 0, &Error{http.StatusBadRequest, "invalid_pagination_parameters", reason}
	}
	return page, size, nil
}

// arrange returns pointers to the rows whose names match, in the order that was asked for.
func (l listing) arrange(rows reflect.Value) ([]reflect.Value, error) {
	paths, err := splitPaths("sort", l.query.Get("sort"))
	if err != nil {
		return nil, err
	} else if len(paths) > maxSortKeys {
		return nil, badRequest(fmt.Sprintf("sort has more than %d keys", maxSortKeys))
	}
	chosen := make([]reflect.Value, 0, rows.Len())
	for i := range rows.Len() {
		chosen = append(chosen, rows.Index(i).Addr())
	}
	if chosen, err = l.filterByName(chosen); err != nil {
		return nil, err
	}
	if len(paths) > 0 {
		sortRows(chosen, paths)
	}
	if l.query.flag("sort_reverse") {
		slices.Reverse(chosen)
	}
	return chosen, nil
}

// sortKey orders JSON values. What is missing sorts as zero.
type sortKey struct {
	number float64
	text   string
}

func (k sortKey) compare(other sortKey) int {
	return cmp.Or(cmp.Compare(k.number, other.number), strings.Compare(k.text, other.text))
}

func sortKeyAt(value reflect.Value, path ...string) sortKey {
	for _, key := range path {
		var found bool
		if value, found = member(value, key); !found {
			return sortKey{}
		}
	}
	switch value = reflect.Indirect(value); {
	case !value.IsValid() || value.IsZero():
		return sortKey{}
	case value.CanInt():
		return sortKey{number: float64(value.Int())}
	case value.CanUint():
		return sortKey{number: float64(value.Uint())}
	case value.CanFloat():
		return sortKey{number: value.Float()}
	case value.Kind() == reflect.String:
		return sortKey{text: value.String()}
	}
	encoded, _ := json.Marshal(value.Interface()) // A failure shows when the row is written.
	if number, err := strconv.ParseFloat(string(encoded), 64); err == nil {
		return sortKey{number: number}
	}
	return sortKey{text: string(encoded)}
}

// sortRows keeps the order of equal rows, so that pages do not overlap.
func sortRows(rows []reflect.Value, paths [][]string) {
	type keyed struct {
		row      reflect.Value
		keys     []sortKey
		position int
	}
	all := make([]keyed, len(rows))
	for i, row := range rows {
		all[i] = keyed{row, make([]sortKey, len(paths)), i}
		for j, path := range paths {
			all[i].keys[j] = sortKeyAt(row, path...)
		}
	}
	slices.SortFunc(all, func(a, b keyed) int {
		return cmp.Or(slices.CompareFunc(a.keys, b.keys, sortKey.compare), a.position-b.position)
	})
	for i := range all {
		rows[i] = all[i].row
	}
}
