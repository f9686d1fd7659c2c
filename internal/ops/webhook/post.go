package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/sluice-gateway/sluice/internal/wire"

	"github.com/sluice-gateway/sluice/internal/process/version"
)

// failure is an attempt that did not deliver.
type failure struct {
	problem    string
	final      bool // trying again would not help
	retryAfter time.Duration
}

// slackError matches the likes of channel_is_archived. Any other reply might quote the URL.
var slackError = regexp.MustCompile(`^[a-z]+(_[a-z]+){1,5}$`)

func (h *hook) post(ctx context.Context, body []byte) *failure {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url, bytes.NewReader(body))
	if err != nil {
		return &failure{problem: "its URL is malformed", final: true}
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "sluice/"+version.String())
	response, err := h.client.Do(request)
	if err != nil {
		return &failure{problem: describeError(err)}
	}
	defer response.Body.Close()
	reply, _ := io.ReadAll(io.LimitReader(response.Body, 64)) // the status has said how it went

	code := response.StatusCode
	if code/100 == 2 {
		return nil
	}
	f := &failure{
		problem:    strings.TrimSpace(fmt.Sprintf("it answered %d %s", code, http.StatusText(code))),
		final:      code < http.StatusInternalServerError && code != http.StatusRequestTimeout && code != http.StatusTooManyRequests,
		retryAfter: wire.RetryAfter{Value: response.Header.Get("Retry-After")}.Wait(time.Now(), patience),
	}
	if word := string(bytes.TrimSpace(reply)); slackError.MatchString(word) && !strings.Contains(h.url, word) {
		f.problem += " (" + word + ")"
	}
	return f
}

// describeError never uses the error's own text, which names the URL or its host.
func describeError(err error) string {
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "its host name was not resolved"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "its certificate is not trusted"
	}
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return "it did not answer in " + attemptTimeout.String()
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return "the connection failed: " + errno.Error()
	}
	return "the connection gave no HTTP reply"
}
