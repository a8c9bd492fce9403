package admin

import "net/url"

// query is the parameters in a request's address.
type query struct{ url.Values }

// flag reports whether a parameter is "true".
func (q query) flag(name string) bool { return q.Get(name) == "true" }

// wantsReport reports whether a request asks for a body where RabbitMQ has none.
func (q query) wantsReport() bool { return q.flag("report") }

// conditions reads those of a deletion. One that is mistyped must not delete regardless.
func (q query) conditions() (ifUnused, ifEmpty bool, err error) {
	for _, name := range []string{"if-unused", "if-empty"} {
		if q.Has(name) && !q.flag(name) && q.Get(name) != "false" {
			return false, false, badRequest(name + " is true or false")
		}
	}
	return q.flag("if-unused"), q.flag("if-empty"), nil
}
