package webhook

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func webhookAt(url string) config.Webhook {
	return config.Webhook{Name: "ops", URL: url, Events: []audit.Kind{audit.Level}}
}

func level(text string) audit.Entry {
	return audit.Entry{Kind: audit.Level, Text: text}.Stamped(time.Now())
}

// script is a transport that touches no network, and so runs on the fake clock.
// A reply is a status with an optional Retry-After, or "hang". The last one repeats.
type script struct {
	mu      sync.Mutex
	replies []string
	texts   []string
	times   []time.Time
}

func (s *script) RoundTrip(r *http.Request) (*http.Response, error) {
	var body struct{ Entry audit.Entry }
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		return nil, err
	}
	s.mu.Lock()
	status, retryAfter, _ := strings.Cut(s.replies[min(len(s.texts), len(s.replies)-1)], " ")
	s.texts, s.times = append(s.texts, body.Entry.Text), append(s.times, time.Now())
	s.mu.Unlock()
	if status == "hang" {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	code, err := strconv.Atoi(status)
	return &http.Response{StatusCode: code, Header: http.Header{"Retry-After": {retryAfter}}, Body: http.NoBody}, err
}

func scripted(replies ...string) (*Notifier, *script) {
	n, s := New(clock.System, slog.New(slog.DiscardHandler)), &script{replies: replies}
	n.client.Transport = s
	n.Configure("gw", []config.Webhook{webhookAt("http://hook.invalid")})
	return n, s
}

func TestRetriesKeepTheOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		date := time.Now().Add(10 * time.Minute).UTC().Format(http.TimeFormat)
		n, s := scripted("500", "503", "429 90", "503 "+date, "hang", "200", "404", "204")
		for _, entry := range []audit.Entry{level("a"), {Kind: audit.Key}, level("b"), level("c")} {
			n.Notify(entry)
		}
		time.Sleep(time.Minute)
		if h := n.Health()[0]; h.Queued != 3 || h.Problem != "it answered 429 Too Many Requests" || time.Since(h.FailingSince) != time.Minute {
			t.Errorf("while it fails: %+v", h)
		}
		time.Sleep(time.Hour)
		n.Close(t.Context())
		if h := n.Health()[0]; strings.Join(s.texts, "") != "aaaaaabc" || h.Sent != 2 || h.Dropped != 1 || h.Problem != "" {
			t.Fatalf("sent %q; %+v", s.texts, h)
		}
		gap := func(i int) time.Duration { return s.times[i].Sub(s.times[i-1]) }
		if gap(1) < firstPause/2 || gap(2) <= gap(1) || gap(3) != 90*time.Second || s.times[4].Sub(s.times[0]) != 10*time.Minute {
			t.Errorf("the attempts came at %v", s.times)
		}
	})
}

func TestTheQueueIsBoundedInSizeAndAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, s := scripted("500")
		for i := range maxQueued + 10 {
			n.Notify(level(strconv.Itoa(i)))
		}
		if h := n.Health()[0]; h.Queued != maxQueued || h.Dropped != 10 {
			t.Errorf("when it is full: %+v", h)
		}
		time.Sleep(24 * time.Hour)
		n.Close(t.Context())
		tried := slices.Compact(s.texts)
		if h := n.Health()[0]; h.Queued != 0 || h.Dropped != maxQueued+10 || len(tried) != maxQueued || tried[0] != "0" || tried[1] != "11" {
			t.Errorf("a day later: %+v, after trying %q", h, tried)
		}
	})
}

func TestClose(t *testing.T) {
	const grace = 3 * time.Second
	for name, c := range map[string]struct {
		replies []string
		sent    string
		takes   time.Duration
	}{
		"cuts a back-off short":    {[]string{"500", "200"}, "aab", 0},
		"tries only once more":     {[]string{"500"}, "aa", 0},
		"honours Retry-After":      {[]string{"429 2", "200"}, "aab", 2 * time.Second},
		"does not wait for long":   {[]string{"429 60", "200"}, "a", grace},
		"leaves one that is stuck": {[]string{"hang"}, "a", grace},
	} {
		synctest.Test(t, func(t *testing.T) {
			n, s := scripted(c.replies...)
			n.Notify(level("a"))
			n.Notify(level("b"))
			synctest.Wait()
			ctx, cancel := context.WithTimeout(t.Context(), grace)
			defer cancel()
			start := time.Now()
			n.Close(ctx)
			if sent := strings.Join(s.texts, ""); sent != c.sent || time.Since(start) != c.takes {
				t.Errorf("%s: sent %q in %v", name, sent, time.Since(start))
			}
		})
	}
}

func TestConfigureKeepsTheQueueOfAURL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, s := scripted("429 600")
		n.Notify(level("a"))
		synctest.Wait()
		renamed := webhookAt("http://hook.invalid")
		renamed.Name = "renamed"
		n.Configure("gw", []config.Webhook{webhookAt("http://other.invalid"), renamed})
		if h := n.Health(); h[0].Queued != 0 || h[1].Name != "renamed" || h[1].Queued != 1 {
			t.Errorf("got %+v", h)
		}
		n.Configure("gw", nil)
		n.Notify(level("b"))
		time.Sleep(time.Hour)
		n.Close(t.Context())
		if len(s.texts) != 1 {
			t.Errorf("a webhook that was removed got %q", s.texts)
		}
	})
}

func TestTextStaysText(t *testing.T) {
	entry := level("big is at shed.")
	entry.By, entry.Reason = "<@U1>", "<!channel> &lt;\n<https://a.example|b>"+strings.Repeat("é", 5000)
	var got struct {
		Text   string
		Mrkdwn *bool
		Entry  audit.Entry
	}
	if err := json.Unmarshal(event{gateway: "gw", entry: entry}.body(), &got); err != nil {
		t.Fatal(err)
	}
	if !strings.HasPrefix(got.Text, "[gw] big is at shed. Reason: &lt;!channel&gt; &amp;lt; &lt;https://a.example|b&gt;é") ||
		!strings.HasSuffix(got.Text, "é (by &lt;@U1&gt;)") || len([]rune(got.Text)) > 3000 || *got.Mrkdwn || got.Entry.Reason != entry.Reason {
		t.Errorf("got %+v", got)
	}
}

func TestFailuresKeepTheURLSecret(t *testing.T) {
	for says, handler := range map[string]http.HandlerFunc{
		"no HTTP reply": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"302 Found":     func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, r.URL.Path, http.StatusFound) },
		"404 Not Found": func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.URL.Path[1:], http.StatusNotFound) },
		"(is_archived)": func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "is_archived", http.StatusGone) },
		"certificate":   nil,
	} {
		receiver := httptest.NewUnstartedServer(handler)
		receiver.Config.ErrorLog = slog.NewLogLogger(slog.NewTextHandler(io.Discard, nil), slog.LevelError)
		if handler == nil {
			receiver.StartTLS()
		} else {
			receiver.Start()
		}
		var log bytes.Buffer
		n := New(clock.System, slog.New(slog.NewTextHandler(&log, nil)))
		n.Configure("gw", []config.Webhook{webhookAt(receiver.URL + "/top_secret")})
		n.Notify(level("a"))
		n.Close(t.Context())
		receiver.Close()
		all := fmt.Sprint(n.Health(), &log)
		if !strings.Contains(n.Health()[0].Problem, says) || strings.Contains(all, "top_secret") || strings.Contains(all, "127.0.0.1") {
			t.Errorf("want %q and no part of the URL in %s", says, all)
		}
	}
}
