package replay

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/loadtest/result"
	"github.com/sluice-gateway/sluice/loadtest/workload"
)

const token = `data: {"choices":[{"delta":{"content":"Hi"}}]}` + "\n\n"

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func replying(status int, body string, header http.Header) *http.Response {
	return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(strings.NewReader(body))}
}

func source(w workload.Workload) Source { return Source{Workload: w, URLs: []string{"http://mock"}} }

func TestAgentsAgainstSimulatedEngines(t *testing.T) {
	e := engine.New(engine.Config{Speed: 1000, APIKey: "k"})
	defer e.Close()
	server := httptest.NewServer(e)
	defer server.Close()
	w := workload.Agents{Conversations: 6, Tidy: true}.Workload(1)
	observations, err := Run(t.Context(), Options{Speed: 1000},
		Source{Workload: w, URLs: []string{server.URL, server.URL + "/v1/"}, Model: "sim", Key: "k", Unstreamed: 0.5},
		Source{Workload: w, URLs: []string{server.URL}, Model: "sim", Key: "wrong"})
	if err != nil {
		t.Fatal(err)
	}
	good, bad, stats := result.Summarize("", observations[0], result.Terms{}), result.Summarize("", observations[1], result.Terms{}), e.Stats()
	if good.Answered != w.Requests() || *good.HitRate != float64(stats.CachedTokens)/float64(stats.PromptTokens) || *good.HitRate < 0.6 {
		t.Errorf("%+v, and the engine counted %+v", good, stats)
	}
	if bad.Requests != len(w) || bad.Problems["HTTP 401: Unauthorized"] != len(w) {
		t.Errorf("with the wrong key: %+v", bad)
	}
}

func TestTheLoopIsOpenAndTurnsWaitForAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		prompt := func(answers []string) workload.Prompt {
			return workload.Prompt{Messages: []workload.Message{{Role: "user", Content: "heard " + strings.Join(answers, "")}}}
		}
		s := source(workload.Workload{
			{Turns: []workload.Turn{{}, {Think: 6 * time.Second}}, Prompt: prompt},
			{Start: 2 * time.Second, Turns: []workload.Turn{{}}, Prompt: prompt},
		})
		s.URLs, s.Header = []string{"http://a", "http://b"}, http.Header{"x-sluice-class": {"batch"}}
		slow := transport(func(r *http.Request) (*http.Response, error) {
			body, _ := io.ReadAll(r.Body)
			time.Sleep(5 * time.Second)
			seen := r.URL.Host + " " + r.Header.Get("X-Sluice-Class")
			if strings.Contains(string(body), "heard Hi") {
				seen += " again"
			}
			return replying(200, token+"data: [DONE]\n\n", http.Header{"X-Sluice-Model": {seen}}), nil
		})
		observations, _ := Run(t.Context(), Options{Speed: 2, Transport: slow}, s)
		for i, want := range []result.Observation{{Model: "a batch"}, {Sent: 2 * time.Second, Model: "b batch"}, {Sent: 16 * time.Second, Model: "a batch again"}} {
			want.Streamed, want.TTFT, want.Total, want.OutputTokens = true, 10*time.Second, 10*time.Second, 1
			if got := observations[0][i]; got != want {
				t.Errorf("request %d: %+v, want %+v", i, got, want)
			}
		}
	})
}

func TestRepliesThatAreNotAnswers(t *testing.T) {
	for _, c := range []struct {
		status        int
		body, problem string
		end           result.End
	}{
		{429, `{"error":{"message":"over by 12345"}}`, "HTTP 429: over by N", result.Refused},
		{502, "<html>", "HTTP 502: Bad Gateway", result.Failed},
		{200, token, "ended before", result.Failed},
		{200, "data: [DONE]\n\n", "ended before", result.Failed},
		{200, token + `data: {"error":{"message":"dead"}}` + "\n\ndata: [DONE]\n\n", "dead", result.Failed},
		{200, "data: {\n\n", "not a JSON object", result.Failed},
	} {
		mock := transport(func(*http.Request) (*http.Response, error) { return replying(c.status, c.body, nil), nil })
		observations, _ := Run(t.Context(), Options{Transport: mock}, source(workload.Uniform{Requests: 1, PerSecond: 1}.Workload(1)))
		if got := observations[0][0]; got.End != c.end || !strings.Contains(got.Problem, c.problem) {
			t.Errorf("%d %q: %+v", c.status, c.body, got)
		}
	}
}

func TestLatenessTimeoutsAndInterruption(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slowToWrite := func([]string) workload.Prompt { time.Sleep(time.Second); return workload.Prompt{} }
		w := workload.Workload{{Turns: []workload.Turn{{}}, Prompt: slowToWrite}, {Start: time.Minute, Turns: []workload.Turn{{}}, Prompt: slowToWrite}}
		silent := transport(func(r *http.Request) (*http.Response, error) { <-r.Context().Done(); return nil, r.Context().Err() })
		ctx, cancel := context.WithTimeout(t.Context(), 65*time.Second)
		defer cancel()
		observations, err := Run(ctx, Options{Transport: silent, Timeout: 10 * time.Second}, source(w))
		got := result.Summarize("", observations[0], result.Terms{})
		if !errors.Is(err, context.DeadlineExceeded) || got.Requests != 1 || !got.FellBehind || got.Problems["no whole answer within 10s"] != 1 {
			t.Errorf("%+v, error %v", got, err)
		}
	})
}

func TestEndpoint(t *testing.T) {
	for base, want := range map[string]string{
		"http://h:1":                   "http://h:1/v1/chat/completions",
		"https://h/openai/v1/?v=2":     "https://h/openai/v1/chat/completions?v=2",
		"http://h/v1/chat/completions": "http://h/v1/chat/completions",
		"h:1":                          "refused",
	} {
		if got, _ := Endpoint(base); cmp.Or(got, "refused") != want {
			t.Errorf("%s gave %q", base, got)
		}
	}
}
