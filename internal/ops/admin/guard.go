package admin

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// minUploadRate is the slowest rate, in bytes a second, at which a body can keep arriving without being cut off.
const minUploadRate = 32 << 10

// Guard wraps the admin port's handler. It logs a panic and answers it with a 500, and it ends a request whose
// body falls behind minUploadRate by more than allowance.
func Guard(next http.Handler, allowance time.Duration, log *slog.Logger) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			panicked := recover()
			if panicked == nil {
				return
			}
			if panicked != http.ErrAbortHandler { //nolint:errorlint // net/http compares it so too
				log.Error("panic on the admin port", "path", r.URL.Path, "panic", fmt.Sprint(panicked), "stack", string(debug.Stack()))
			}
			// A reply has begun once it has a Content-Type. Such a reply is aborted, since ending it normally
			// would make it look complete.
			if panicked == http.ErrAbortHandler || w.Header().Get("Content-Type") != "" { //nolint:errorlint // as above
				panic(http.ErrAbortHandler)
			}
			writeError(w, wire.Errorf(http.StatusInternalServerError, wire.CodeInternal, "The gateway failed on this request. Its log says why."))
		}()
		if r.ContentLength != 0 {
			body := &pacedBody{ReadCloser: r.Body, conn: http.NewResponseController(w), allowance: allowance, left: allowance}
			// The deadline is set now, because net/http also waits for the rest of a body that no handler reads.
			body.setDeadline()
			r = r.WithContext(r.Context())
			r.Body = body
		}
		next.ServeHTTP(w, r)
	})
}

// pacedBody is a request's body with a read deadline. Only time spent waiting for bytes counts against it, since
// an import does work between its reads.
type pacedBody struct {
	io.ReadCloser
	conn            *http.ResponseController
	allowance, left time.Duration
	err             error
}

func (b *pacedBody) setDeadline() time.Time {
	now := time.Now()
	_ = b.conn.SetReadDeadline(now.Add(b.left)) // on a closed connection the read fails anyway
	return now
}

func (b *pacedBody) Read(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err // a deadline set after the end would cancel the request
	}
	began := b.setDeadline()
	n, b.err = b.ReadCloser.Read(p)
	b.left = min(b.left-time.Since(began)+time.Duration(n)*time.Second/minUploadRate, b.allowance)
	return n, b.err
}

// guardHosts stops DNS rebinding. In that attack a web page points its own name at this port, and so passes as the
// same origin. The name still shows in the Host header, which is checked here.
func guardHosts(current func() *config.Config, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if host := hostName(r.Host); !hostAllowed(&current().Admin, host, r) {
			writeError(w, wire.Errorf(http.StatusForbidden, "host_not_allowed",
				"The admin port does not answer to the name %.100q. Add that to admin.hosts in the configuration, or use localhost or an IP address.", host))
			return
		}
		next.ServeHTTP(w, r)
	})
}

func hostAllowed(admin *config.Admin, host string, r *http.Request) bool {
	if _, err := netip.ParseAddr(host); err == nil || host == "" || config.IsLocalhost(host) || host == hostName(admin.Listen) || slices.Contains(admin.Hosts, host) {
		return true
	}
	if r.URL.Path == "/healthz" || r.URL.Path == "/readyz" {
		return true
	}
	if len(admin.Tokens) == 0 {
		return false
	}
	// An attacker's page has no token and no cookie, so admin.hosts is optional once there are tokens.
	_, hasToken := identify(admin.Tokens, r)
	return hasToken || len(admin.Hosts) == 0
}

func hostName(hostPort string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: hostPort}).Hostname()), ".")
}
