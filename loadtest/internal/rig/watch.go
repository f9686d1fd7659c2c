package rig

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	"github.com/sluice-gateway/sluice/loadtest/engine"
)

// WatchChats returns a wrap for Engines that shows see the body of each chat request. See is called concurrently.
func WatchChats(see func(body []byte)) func(*engine.Engine) http.Handler {
	return func(e *engine.Engine) http.Handler {
		return http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
			if strings.HasSuffix(request.URL.Path, "/chat/completions") {
				body, _ := io.ReadAll(request.Body) // the engine refuses one that is cut short
				request.Body = io.NopCloser(bytes.NewReader(body))
				see(body)
			}
			e.ServeHTTP(reply, request)
		})
	}
}
