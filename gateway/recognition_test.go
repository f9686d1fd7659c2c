package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
)

func (g rig) problemsOfModel(i int) string {
	return strings.Join(g.Status().Models[i].Backends[0].Problems, "\n")
}

func TestTheBaseModelDoesNotAnswerOnAnAdaptersOwnEngine(t *testing.T) {
	t.Parallel()
	for listed, setting := range map[string]string{"big": "", "org/llama": "model: org/llama"} {
		base, own := newChangingEngine(t, "vllm", "", answering, listed), newChangingEngine(t, "vllm", "", answering, listed)
		g := start(t, "models: {big: {backends: [{url: %q, %s}]}, big-sql: {backends: [%q]}}", base.URL, setting, own.URL)
		answered(t, g.Post(chatPath, chat("big", "hi")))
		refused(t, g.Post(chatPath, chat("big-sql", "hi")), http.StatusServiceUnavailable, "no_backend")
		contains(t, "status", g.problemsOfModel(1), "load that model or adapter")
	}
}

func TestStatusSaysWhenOneModelAnswersForTwo(t *testing.T) {
	t.Parallel()
	e, other := newChangingEngine(t, "vllm", "", answering, "org/llama"), newChangingEngine(t, "vllm", "", answering, "org/llama")
	for name, c := range map[string]struct {
		url, setting string
		warned       bool
	}{
		"on one engine":             {e.URL, "", true},
		"named on another engine":   {other.URL, "model: org/llama", true},
		"each alone on its backend": {other.URL, "", false},
	} {
		g := start(t, "models: {chat: {backends: [{url: %q, %s}]}, sql-lora: {backends: [%q]}}", c.url, c.setting, e.URL)
		answered(t, g.Post(chatPath, chat("sql-lora", "hi")))
		equal(t, name, strings.Contains(g.problemsOfModel(1), `its only model "org/llama" answers, as it does for "chat"`), c.warned)
	}
}

func TestAnAdapterThatIsLostWhileTheGatewayIsDownIsMissed(t *testing.T) {
	t.Parallel()
	e := newChangingEngine(t, "vllm", "", answering, "base", "m")
	g := start(t, oneReplica, e.URL)
	answered(t, g.Post(chatPath, chat("m", "hi")))

	e.models.Store([]string{"base"})
	g = rig{g.Restart(), t}
	refused(t, g.Post(chatPath, chat("m", "hi")), http.StatusServiceUnavailable, "no_backend")

	e.models.Store([]string{"merged"})
	g.await("another lone model stands in", func() bool { return g.replicaProblems() == "" })
	answered(t, g.Post(chatPath, chat("m", "hi")))
}

func TestLlamaCppAnswersToEveryName(t *testing.T) {
	t.Parallel()
	for _, listed := range []string{"qwen.gguf", "gpt-4o"} {
		e := newChangingEngine(t, "llamacpp", "", answering, listed)
		g := start(t, "models: {gpt-4o: {backends: [%q]}, gpt-4o-mini: {backends: [%[1]q]}}", e.URL)
		for i, name := range []string{"gpt-4o", "gpt-4o-mini"} {
			answered(t, g.Post(chatPath, chat(name, "hi")))
			equal(t, "problems of "+name, g.problemsOfModel(i), "")
		}
	}
}

// saltlessRanks answers from prefix caches that ignore the salt. The nth request goes to rankOf(n).
func saltlessRanks(rankOf func(n int64) int64) http.HandlerFunc {
	var (
		requests atomic.Int64
		caches   sync.Map
	)
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		cached := "0"
		if _, hit := caches.LoadOrStore(fmt.Sprint(rankOf(requests.Add(1)), saltMember.ReplaceAllString(string(body), "")), true); hit {
			cached = "128"
		}
		replying(http.StatusOK, completion(cachedUsage(cached)))(w, r)
	}
}

func TestAMissByChanceDoesNotProveTheSalt(t *testing.T) {
	t.Parallel()
	for name, rankOf := range map[string]func(int64) int64{
		"two ranks":                     func(n int64) int64 { return (n - 1) / 2 % 2 },
		"four ranks":                    func(n int64) int64 { return max(n-2, 0) % 4 },
		"a cache that keeps it no more": func(n int64) int64 { return max(n, 2) },
	} {
		e := newChangingEngine(t, "vllm", "", saltlessRanks(rankOf), "m")
		g := start(t, oneReplica+teamsAAndB, e.URL)
		equal(t, name, g.replica().Isolation[chatPath], "marker")
	}
}

func TestOneRuleSaysWhoIsAProvider(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		ownedBy, setting string
		provider         bool
	}{
		"not recognised, with a key": {"acme", "api_key: paid", true},
		"owned by a provider":        {"openai", "", true},
		"not recognised, and nearby": {"acme", "", false},
		"an engine with a key":       {"vllm", "api_key: ours", false},
		"on the operator's GPUs":     {"openai", "api_key: ours, gpu: {type: H100}", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var canaries atomic.Int64
			backend := gatewaytest.Scripted(t, c.ownedBy, func(w http.ResponseWriter, r *http.Request) {
				if strings.HasPrefix(r.Header.Get("X-Request-Id"), "canary_") {
					canaries.Add(1)
				}
				saying(http.StatusInternalServerError, "broken")(w, r)
			})
			g := start(t, "models: {m: {backends: [{url: %q, %s}]}}", backend.URL, c.setting)
			equal(t, "left out of the GPUs' hours", g.replica().Telemetry == nil, c.provider)
			for range 10 {
				g.Post(chatPath, chat("m", "hi"))
			}
			if c.provider {
				equal(t, "canaries", canaries.Load(), 0)
			} else {
				g.await("it gets a canary", func() bool { return canaries.Load() > 0 })
			}
		})
	}
}

func TestPriorityIsTriedAgainOnAnEngineWhoseRestartCannotBeSeen(t *testing.T) {
	t.Parallel()
	refusal := saying(http.StatusBadRequest, "Got priority 40 but Priority scheduling is not enabled.")
	e := newChangingEngine(t, "vllm", "", inTurn(refusal, answering), "m")
	now := &jumpingClock{Clock: gatewaytest.Clock}
	g := rig{gatewaytest.StartAt(t, now, oneReplica+someClasses, e.URL), t}
	defer g.awaitIdle()
	sendsPriority := func() bool {
		answered(t, g.Post(chatPath, chat("m", "hi"), "X-Sluice-Class", "batch"))
		seen := e.Requests()
		return strings.Contains(seen[len(seen)-1].Body, `"priority":40`)
	}
	equal(t, "on the second attempt", sendsPriority(), false)
	equal(t, "on the next request", sendsPriority(), false)

	now.jump(time.Minute)
	g.await("priority is sent again", sendsPriority)
}

// jumpingClock is a running clock that can be put forward.
type jumpingClock struct {
	clock.Clock
	ahead atomic.Int64
}

func (c *jumpingClock) Now() time.Time { return c.Clock.Now().Add(time.Duration(c.ahead.Load())) }

func (c *jumpingClock) jump(by time.Duration) { c.ahead.Add(int64(by)) }
