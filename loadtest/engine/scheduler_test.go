package engine

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-gateway/sluice/loadtest/internal/sim"
)

// complete runs a completion of four prompt tokens, and reports whether its
// connection was dropped.
func complete(ctx context.Context, e *Engine, fields string) (dropped bool) {
	defer func() {
		if cause := recover(); cause != nil {
			if dropped = cause == any(http.ErrAbortHandler); !dropped {
				panic(cause)
			}
		}
	}()
	body := strings.NewReader(`{"prompt":[1,2,3,4],` + fields + `}`)
	e.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, "/v1/completions", body))
	return false
}

func TestAnAnswerTakesTheModelsTimeOverTheSpeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := New(Config{Speed: 2})
		defer e.Close()
		time.Sleep(time.Hour) // idleness earns no credit

		start := time.Now()
		complete(t.Context(), e, `"max_tokens":3`)
		want := (3*12*time.Millisecond + 4*time.Second/16_000 + (4+5+6)*40*time.Nanosecond) / 2
		if got := time.Since(start); got != want {
			t.Errorf("took %v, want %v", got, want)
		}
	})
}

func TestALateSchedulerKeepsToItsOwnClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := sim.Config{StepTime: time.Second}
		s := &scheduler{speed: 1, process: newProcess(cfg, time.Now())}
		submit := func() *choice {
			j := &job{}
			j.choices = []*choice{{job: j, request: sim.Request{PromptTokens: 1, OutputTokens: 100}}}
			if err := s.submit(j); err != nil {
				t.Fatal(err)
			}
			return j.choices[0]
		}
		early := submit()
		time.Sleep(6500 * time.Millisecond)
		late := submit()
		time.Sleep(3 * time.Second)

		for clock := (time.Time{}); clock.Before(time.Now()); s.finishStep(s.process) {
			_, clock = s.startStep(clock)
		}
		if a, b := early.generated.Load(), late.generated.Load(); a != 10 || b != 3 {
			t.Errorf("after ten steps there are %d and %d tokens, want 10 and 3", a, b)
		}
	})
}

func TestLeavingAbortsAtEveryStage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := New(Config{MaxSequences: 1})
		defer e.Close()
		ctx, leave := context.WithCancel(t.Context())
		dropped := make(chan bool)
		for _, fields := range []string{`"max_tokens":999,"stream":true`, `"max_tokens":999`, `"n":2`} {
			go func() { dropped <- complete(ctx, e, fields) }()
			time.Sleep(50 * time.Millisecond)
		}
		if got := e.Stats(); got.Running != 1 || got.Waiting != 3 {
			t.Errorf("before leaving: %+v, want 1 running and 3 waiting", got)
		}
		leave()
		for range 3 {
			if !<-dropped {
				t.Error("a request ended as if it were complete")
			}
		}
		time.Sleep(time.Minute)
		if got, want := e.Stats(), (Stats{Requests: 3, Aborted: 3, PromptTokens: 4, GeneratedTokens: 12}); got != want {
			t.Errorf("after leaving: %+v, want %+v", got, want)
		}
	})
}

func TestPriorityRunsInEachEnginesDirection(t *testing.T) {
	for name, tc := range map[string]struct {
		cfg  Config
		want []string
	}{
		"ignored":  {Config{}, []string{"0.5", "0", "1", "0.2"}},
		"vLLM":     {Config{PriorityScheduling: true}, []string{"0.5", "0", "0.2", "1"}},
		"TensorRT": {Config{PriorityScheduling: true, TensorRT: true}, []string{"0.5", "1", "0.2", "0"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			tc.cfg.MaxSequences = 1
			e := New(tc.cfg)
			defer e.Close()
			finished := make(chan string)
			for _, priority := range []string{"0.5", "0", "1", "0.2"} {
				go func() {
					complete(t.Context(), e, `"priority":`+priority)
					finished <- priority
				}()
				time.Sleep(time.Millisecond)
			}
			if got := []string{<-finished, <-finished, <-finished, <-finished}; !slices.Equal(got, tc.want) {
				t.Errorf("%s: finished in order %v, want %v", name, got, tc.want)
			}
		})
	}
}
