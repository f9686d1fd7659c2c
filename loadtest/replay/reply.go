package replay

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice-gateway/sluice/loadtest/result"
)

const largestReply = 16 << 20 // or event

// reply reads one answer. It shares no code with the gateway, whose replies it judges.
type reply struct {
	observation result.Observation
	text        strings.Builder
	first, last time.Time // tokens
	events      int       // that carried tokens
	finished    bool
}

func (r *reply) fetch(transport http.RoundTripper, request *http.Request) error {
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	o := &r.observation
	o.Model, o.Degraded = response.Header.Get("X-Sluice-Model"), response.Header.Get("X-Sluice-Degraded")
	switch {
	case response.StatusCode != http.StatusOK:
		return r.readRefusal(response)
	case o.Streamed:
		err = r.readStream(response.Body)
	default:
		err = r.readWhole(response.Body)
	}
	if r.events == 0 { // an empty answer
		r.first = time.Now()
		r.last = r.first
	}
	o.OutputTokens = cmp.Or(o.OutputTokens, r.events)
	return err
}

func (r *reply) readRefusal(response *http.Response) error {
	if response.StatusCode == http.StatusTooManyRequests || response.StatusCode == http.StatusServiceUnavailable {
		r.observation.End, r.observation.RetryAfter = result.Refused, response.Header.Get("Retry-After")
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, largestReply)) // the status says enough without it
	return fmt.Errorf("HTTP %d: %s", response.StatusCode, cmp.Or(errorMessage(body), http.StatusText(response.StatusCode)))
}

func (r *reply) readWhole(from io.Reader) error {
	body, err := io.ReadAll(io.LimitReader(from, largestReply))
	if err != nil {
		return err
	}
	if err := r.take(body, "message"); err != nil {
		return err
	}
	if !gjson.GetBytes(body, "choices.0").Exists() {
		return errors.New("the reply has no choices")
	}
	return nil
}

func (r *reply) readStream(from io.Reader) error {
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, largestReply)
	for lines.Scan() {
		data, isData := bytes.CutPrefix(lines.Bytes(), []byte("data:"))
		if data = bytes.TrimSpace(data); !isData || len(data) == 0 {
			continue
		}
		if string(data) == "[DONE]" {
			r.finished = r.finished || r.events > 0
		} else if err := r.take(data, "delta"); err != nil {
			return err
		}
	}
	if r.finished {
		return nil
	}
	return cmp.Or(lines.Err(), errors.New("the stream ended before its answer did"))
}

// take reads a chunk or a whole completion, whose choice has its text under the given key.
func (r *reply) take(data []byte, key string) error {
	root := gjson.ParseBytes(data)
	if !root.IsObject() || !gjson.Valid(root.Raw) {
		return errors.New("the reply is not a JSON object")
	}
	for name, value := range root.ForEach {
		switch {
		case value.Type == gjson.Null:
		case name.Str == "error", name.Str == "object" && value.Str == "error":
			return errors.New("an error under HTTP 200: " + errorMessage(data))
		case name.Str == "model":
			r.observation.Model = cmp.Or(r.observation.Model, value.Str)
		case name.Str == "choices":
			r.takeChoice(value.Get("0"), key)
		case name.Str == "usage":
			r.takeUsage(value)
		}
	}
	return nil
}

func (r *reply) takeChoice(choice gjson.Result, key string) {
	r.finished = r.finished || choice.Get("finish_reason").Str != ""
	said := choice.Get(key)
	content := said.Get("content").Str
	if content == "" && !said.Get("tool_calls.0").Exists() && said.Get("reasoning_content").Str+said.Get("reasoning").Str == "" {
		return // such as the role, which some engines send before prefill
	}
	r.text.WriteString(content)
	r.last = time.Now()
	r.events++
	if r.events == 1 {
		r.first = r.last
	}
}

func (r *reply) takeUsage(usage gjson.Result) {
	o := &r.observation
	o.PromptTokens, o.OutputTokens = int(usage.Get("prompt_tokens").Int()), int(usage.Get("completion_tokens").Int())
	if cached := usage.Get("prompt_tokens_details.cached_tokens"); cached.Type == gjson.Number {
		o.CachedTokens, o.CacheReported = int(cached.Int()), true
	}
}

var longNumber = regexp.MustCompile(`\b\d{4,}\b`)

// errorMessage finds the message in any engine's error body. Long numbers are
// masked, so that refusals of prompts of different lengths count as one kind.
func errorMessage(body []byte) string {
	for _, path := range []string{"error.message", "error", "message", "detail"} {
		if message := gjson.GetBytes(body, path).Str; message != "" {
			return fmt.Sprintf("%.200s", longNumber.ReplaceAllString(strings.Join(strings.Fields(message), " "), "N"))
		}
	}
	return ""
}
