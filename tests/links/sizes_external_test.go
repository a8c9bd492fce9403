//go:build external

package links

var (
	shovelOrdeal     = ordeal{messages: 1_000_000, breaks: 20, prefetch: 1000}
	federationOrdeal = ordeal{messages: 200_000, breaks: 20, prefetch: 500}
)
