package observe

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/slo"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/meter"
)

// oneBackend is a gateway with the team support, and the model big on the backend gpu-1.
type oneBackend struct{}

func (oneBackend) BurnRates() []slo.Rate { return nil }

func (oneBackend) Config() *config.Config {
	return &config.Config{Teams: []*config.Team{{Name: "support"}}, Classes: map[string]*config.Class{"interactive": {}}}
}

func (oneBackend) Status() status.Status {
	return status.Status{Models: []status.Model{{Name: "big", Backends: []status.Backend{{Name: "gpu-1"}}}}}
}

// observing returns an Observer, which traces a share of requests if one is given.
func observing(t testing.TB, share string) *Observer {
	if share != "" {
		collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		t.Cleanup(collector.Close)
		setenv(t, "TRACES_SAMPLER=traceidratio TRACES_SAMPLER_ARG="+share+" EXPORTER_OTLP_TRACES_ENDPOINT="+collector.URL)
	}
	o, err := New("a", clock.System, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	o.Start(oneBackend{})
	t.Cleanup(o.Close)
	return o
}

func answer() *meter.Record {
	return &meter.Record{
		Time: time.Now(), Team: "support", Class: "interactive", Endpoint: "/v1/chat/completions", Stream: true, Model: "big", Backend: "gpu-1",
		Result: meter.Answered, Status: 200, Tokens: meter.Tokens{Prompt: 2000, Cached: 1500, Output: 200}, UsageSource: meter.Reported, CacheSource: meter.Reported,
		MissCause: "tool_order", Queue: time.Millisecond, TTFT: meter.Some(300 * time.Millisecond), TBTMean: meter.Some(20 * time.Millisecond), Total: 4 * time.Second,
	}
}

// follow does all that the gateway does for a request with one attempt.
func follow(o *Observer, record *meter.Record) {
	var r Request
	var header [TraceparentLength]byte
	r.Begin(o, nil, nil, true)
	record.TraceID = r.TraceID()
	r.Wait()
	r.Attempt(Target{Model: record.Model, Backend: record.Backend, Engine: "vllm"}, record.Time)
	r.AppendTraceparent(header[:0])
	r.End(record, record.Model)
}

func BenchmarkRequest(b *testing.B) {
	for _, mode := range []struct{ name, share string }{{"metrics", ""}, {"unsampled", "0"}, {"sampled", "1"}} {
		b.Run(mode.name, func(b *testing.B) {
			o, record := observing(b, mode.share), answer()
			b.ReportAllocs()
			for b.Loop() {
				follow(o, record)
			}
		})
	}
}

func TestARequestWithoutSpansAllocatesNothing(t *testing.T) {
	for _, share := range []string{"", "0"} {
		o, record := observing(t, share), answer()
		if n := testing.AllocsPerRun(1000, func() { follow(o, record) }); n != 0 {
			t.Errorf("with the share %q, a request allocates %v times", share, n)
		}
	}
}

func TestWhatHasGoneIsForgottenOnceIdle(t *testing.T) {
	o := observing(t, "")
	for _, rename := range []func(*meter.Record){
		func(*meter.Record) {},
		func(r *meter.Record) { r.Backend = "gone" },
		func(r *meter.Record) { r.Model = "gone" },
		func(r *meter.Record) { r.Team = "gone" },
		func(r *meter.Record) { r.Class = "gone" },
	} {
		record := answer()
		rename(record)
		follow(o, record)
	}
	for _, step := range []struct {
		idleSince time.Time
		want      string
	}{{time.Now().Add(-time.Minute), "3 3 4 3 3"}, {time.Now().Add(time.Minute), "1 1 1 1 1"}} {
		o.traffic.prune(oneBackend{}, step.idleSince)
		all := &o.traffic
		if got := fmt.Sprint(len(all.timings.rows), len(all.queues.rows), len(all.usage.rows), len(all.misses.rows), len(all.attempts.rows)); got != step.want {
			t.Errorf("the tables have %s rows, want %s", got, step.want)
		}
	}
	if kept := o.traffic.attempts.snapshot()[0]; kept.labels.backend != "gpu-1" || kept.sums[0] != 3 {
		t.Errorf("what is kept is %+v", kept)
	}
}

func TestTheSamplerAgreesWithTheSDK(t *testing.T) {
	for _, share := range []float64{0, 0.1, 0.5, 1} {
		for range 1000 {
			id := newTraceID()
			want := sdktrace.TraceIDRatioBased(share).ShouldSample(sdktrace.SamplingParameters{ParentContext: t.Context(), TraceID: id}).Decision == sdktrace.RecordAndSample
			if got := newSampler(true, share).samples(traceparent{trace: id}); got != want {
				t.Fatalf("at %v, the trace %s is sampled: %t, want %t", share, id, got, want)
			}
		}
	}
}

func TestTraceparent(t *testing.T) {
	const ids = "-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-"
	for header, want := range map[string]string{
		"00" + ids + "01":      "00" + ids + "01",
		"01" + ids + "ff-more": "00" + ids + "03",
		"00" + ids + "01-more": "",
		"01" + ids + "01more":  "",
		"ff" + ids + "01":      "",
		"00" + ids + "0A":      "",
		"00" + ids + "0g":      "",
		"00" + ids + "0":       "",
		"00-00000000000000000000000000000000-00f067aa0ba902b7-01": "",
		"00-4bf92f3577b34da6a3ce929d0e0e4736-0000000000000000-01": "",
	} {
		var got string
		if parsed := parseTraceparent([]byte(header)); parsed != (traceparent{}) {
			got = string(parsed.appendTo(nil))
		}
		if got != want {
			t.Errorf("%s reads as %q, want %q", header, got, want)
		}
	}
}
