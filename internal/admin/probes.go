package admin

import (
	"net/http"

	"github.com/warrenmq/warren/internal/broker"
)

// WithProbes answers /livez and /readyz, which need no login, and passes other requests on.
// An alarm fails neither, as consumers are what ends it.
func WithProbes(b *broker.Broker, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path, refusal := r.URL.Path, b.InService(); {
		case path != "/livez" && path != "/readyz":
			next.ServeHTTP(w, r)
		case path == "/readyz" && refusal != nil:
			http.Error(w, refusal.Error(), http.StatusServiceUnavailable)
		default:
			w.WriteHeader(http.StatusOK)
		}
	})
}

// withPrefix serves only the paths below a prefix, and leads a browser there.
func withPrefix(prefix string, next http.Handler) http.Handler {
	if prefix == "" {
		return next
	}
	below := http.StripPrefix(prefix, next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" || r.URL.Path == prefix {
			http.Redirect(w, r, prefix+"/", http.StatusFound)
			return
		}
		below.ServeHTTP(w, r)
	})
}
