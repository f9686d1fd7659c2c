package admin

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/sluice-gateway/sluice/internal/wire"
)

// slowestUpload is the pace, in bytes a second, at which a body earns back the time spent waiting for it.
const slowestUpload = 32 << 10

// Guard gives a panic a reply and a line in the log, and ends a request whose
// body falls behind by more than patience.
func Guard(next http.Handler, patience time.Duration, log *slog.Logger) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			panicked := recover()
			if panicked == nil {
				return
			}
			if panicked != http.ErrAbortHandler { //nolint:errorlint // net/http compares it so too
				log.Error("panic on the admin port", "path", r.URL.Path, "panic", fmt.Sprint(panicked), "stack", string(debug.Stack()))
			}
			// Every reply names its type as it begins. To end one that has begun would pass it off as whole.
			if panicked == http.ErrAbortHandler || w.Header().Get("Content-Type") != "" { //nolint:errorlint // as above
				panic(http.ErrAbortHandler)
			}
			writeError(w, wire.Errorf(http.StatusInternalServerError, wire.CodeInternal, "The gateway failed on this request. Its log says why."))
		}()
		if r.ContentLength != 0 {
			body := &pacedBody{ReadCloser: r.Body, conn: http.NewResponseController(w), patience: patience, left: patience}
			body.arm() // net/http waits for the rest of a body that no handler reads
			r = r.WithContext(r.Context())
			r.Body = body
		}
		next.ServeHTTP(w, r)
	})
}

// pacedBody counts only the time spent waiting, since an import also works between its reads.
type pacedBody struct {
	io.ReadCloser
	conn           *http.ResponseController
	patience, left time.Duration
	err            error
}

func (b *pacedBody) arm() time.Time {
	now := time.Now()
	_ = b.conn.SetReadDeadline(now.Add(b.left)) // on a closed connection the read fails anyway
	return now
}

func (b *pacedBody) Read(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err // a deadline set after the end would cancel the request
	}
	began := b.arm()
	n, b.err = b.ReadCloser.Read(p)
	b.left = min(b.left-time.Since(began)+time.Duration(n)*time.Second/slowestUpload, b.patience)
	return n, b.err
}
