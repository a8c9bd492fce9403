//go:build !external

package links

var (
	shovelOrdeal     = ordeal{messages: 20_000, breaks: 4, prefetch: 200}
	federationOrdeal = shovelOrdeal
)
