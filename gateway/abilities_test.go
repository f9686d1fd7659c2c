package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/meter"
)

// changingEngine is a backend whose own pages a test changes as it runs. It answers for any model.
type changingEngine struct {
	*gatewaytest.Backend
	models, metrics, props atomic.Value
	unhealthy              atomic.Bool
}

func newChangingEngine(t *testing.T, ownedBy, metrics string, answer http.HandlerFunc, models ...string) *changingEngine {
	e := new(changingEngine)
	e.models.Store(models)
	e.metrics.Store(metrics)
	e.props.Store("")
	e.Backend = gatewaytest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/v1/models":
			var cards []string
			for _, id := range e.models.Load().([]string) {
				cards = append(cards, fmt.Sprintf(`{"id":%q,"owned_by":%q}`, id, ownedBy))
			}
			fmt.Fprintf(w, `{"data":[%s]}`, strings.Join(cards, ","))
		case "/metrics":
			fmt.Fprint(w, e.metrics.Load())
		case "/props":
			fmt.Fprint(w, e.props.Load())
		case "/health":
			if e.unhealthy.Load() {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		default:
			answer(w, r)
		}
	}))
	return e
}

func startedAt(seconds int) string {
	return fmt.Sprintf("vllm:num_requests_running 0\nprocess_start_time_seconds %d\n", seconds)
}

func (g rig) awaitEngineMetrics() {
	g.t.Helper()
	g.await("its metrics are read", func() bool { return g.replica().Metrics != nil })
}

func TestWhatWasLearnedOfAnEngineIsForgottenAtItsRestart(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]func(rig, *changingEngine){
		"seen in its metrics": func(g rig, e *changingEngine) {
			e.metrics.Store(startedAt(2))
			g.await("the restart is seen", func() bool { return strings.Contains(g.Log(), "has restarted") })
		},
		"seen by health checks": func(g rig, e *changingEngine) {
			e.unhealthy.Store(true)
			g.await("it is down", func() bool { return !g.replica().Healthy })
			e.unhealthy.Store(false)
			g.await("it is up", func() bool { return g.replica().Healthy })
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			refusal := saying(400, "Got priority 40 but Priority scheduling is not enabled.")
			e := newChangingEngine(t, "vllm", startedAt(1), inTurn(refusal, replying(200, completion(cachedUsage("800"))), answering), "m")
			g := start(t, oneReplica+someClasses, e.URL)
			g.awaitEngineMetrics()
			answered(t, g.Post(chatPath, chat("m", "hi"), "X-Sluice-Class", "batch"))
			lacks(t, "the second attempt", e.Requests()[1].Body, "priority")

			restart(g, e)
			r := g.Record(answered(t, g.Post(chatPath, chat("m", "hi"), "X-Sluice-Class", "batch")).ID())
			contains(t, "after the restart", e.Requests()[2].Body, `"priority":40`)
			equal(t, "silence about the cache", r.CacheSource, meter.Unknown)
		})
	}
}

func TestCachedTokenReportingIsKnownForEachRoute(t *testing.T) {
	t.Parallel()
	const hit = `{"id":"resp_1","status":"completed","usage":{"input_tokens":1000,"output_tokens":1,"input_tokens_details":{"cached_tokens":800}}}`
	const silent = `{"id":"resp_2","status":"completed","usage":{"input_tokens":1000,"output_tokens":1}}`
	responses := inTurn(replying(200, hit), replying(200, silent))
	e := newChangingEngine(t, "vllm", startedAt(1), func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == responsesPath {
			responses(w, r)
		} else {
			answering(w, r)
		}
	}, "m")
	g := start(t, oneReplica, e.URL)
	g.awaitEngineMetrics()
	send := func(g rig, path string) meter.Record {
		return g.Record(answered(t, g.Post(path, secretRequests[path])).ID())
	}
	send(g, responsesPath)
	for _, when := range []string{"at first", "after the gateway's restart"} {
		send(g, chatPath)
		equal(t, "a repeated chat's miss, "+when, send(g, chatPath).MissCause, "unknown")
		equal(t, "silence on Responses, "+when, send(g, responsesPath).CacheSource, meter.Reported)
		contains(t, "status", g.replicaProblems(), "--enable-prompt-tokens-details")
		if when != "at first" {
			e.metrics.Store(startedAt(2))
		}
		g = rig{g.Restart(), t}
	}
	g.awaitEngineMetrics()
	equal(t, "silence on Responses, after both have restarted", send(g, responsesPath).CacheSource, meter.Unknown)
}

func TestASleepingVLLMIsTakenOutUntilItWakes(t *testing.T) {
	t.Parallel()
	state := func(awake int) string {
		return fmt.Sprintf("vllm:engine_sleep_state{sleep_state=\"awake\"} %d\nvllm:engine_sleep_state{sleep_state=\"weights_offloaded\"} %d\n", awake, 1-awake)
	}
	e := newChangingEngine(t, "vllm", state(0), answering, "m")
	g := start(t, oneReplica, e.URL)
	g.await("it is out", func() bool { return !g.replica().Healthy })
	contains(t, "status", g.replicaProblems(), "asleep")
	refused(t, g.Post(chatPath, chat("m", "hi")), http.StatusServiceUnavailable, "no_backend")

	e.metrics.Store(state(1))
	g.await("it is back", func() bool { return g.replica().Healthy })
	equal(t, "status", g.replicaProblems(), "")
	answered(t, g.Post(chatPath, chat("m", "hi")))
}

func TestStatusShowsWhatAnEnginesMetricsMean(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ ownedBy, metrics, props, want string }{
		"odd samples": {
			"vllm", "vllm:kv_cache_usage_perc{engine=\"0\"} 1e308\nvllm:kv_cache_usage_perc{engine=\"1\"} 1e308\nvllm:num_requests_running -1\nvllm:num_requests_waiting NaN\n", "",
			"vllm {Running:0 Waiting:0 KVTokens:0 KVUsage:0 HitRate:0}",
		},
		"SGLang with priorities": {
			"sglang", "sglang:num_running_reqs{priority=\"\"} 3\nsglang:num_running_reqs{priority=\"0\"} 3\n", "",
			"sglang {Running:3 Waiting:0 KVTokens:0 KVUsage:0 HitRate:0}",
		},
		"data-parallel vLLM": {
			"vllm", strings.Repeat("vllm:cache_config_info{block_size=\"16\",num_gpu_blocks=\"100\"} 1\n", 4), "",
			"vllm {Running:0 Waiting:0 KVTokens:1600 KVUsage:0 HitRate:0}",
		},
		"llama.cpp without --parallel": {
			"llamacpp", "", `{"total_slots":4,"default_generation_settings":{"n_ctx":8192}}`,
			"llamacpp {Running:0 Waiting:0 KVTokens:8192 KVUsage:0 HitRate:0}",
		},
		"vLLM's Rust front end": {"vllm-frontend-rs", "vllm:num_requests_running 2\n", "", "vllm {Running:2 Waiting:0 KVTokens:0 KVUsage:0 HitRate:0}"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newChangingEngine(t, c.ownedBy, c.metrics, answering, "m")
			e.props.Store(c.props)
			g := start(t, oneReplica, e.URL)
			g.awaitEngineMetrics()
			equal(t, "status", fmt.Sprintf("%s %+v", g.replica().Engine, *g.replica().Metrics), c.want)
		})
	}
}

func TestTheBaseModelDoesNotAnswerForAnAdapterThatIsNotLoaded(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ ownedBy, listed, base, adapter string }{
		"the base is listed by its name":       {"vllm", "big", "", ""},
		"the base's name is set":               {"vllm", "org/llama", "model: org/llama", ""},
		"neither is named":                     {"vllm", "org/llama", "", ""},
		"the engine would answer to any model": {"sglang", "big", "", "model: sql"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newChangingEngine(t, c.ownedBy, "", answering, c.listed)
			g := start(t, "models: {big: {backends: [{url: %q, %s}]}, big-sql: {backends: [{url: %[1]q, %[3]s}]}}", e.URL, c.base, c.adapter)
			answered(t, g.Post(chatPath, chat("big", "hi")))
			reply := g.Post(chatPath, chat("big-sql", "hi"))
			refused(t, reply, http.StatusServiceUnavailable, "no_backend")
			contains(t, "the error", reply.Body, "loaded")
			contains(t, "status", fmt.Sprint(g.Status().Models[1].Backends[0].Problems), "load that model or adapter")

			e.models.Store([]string{c.listed, "big-sql", "sql"})
			g.await("the adapter is seen", func() bool { return len(g.Status().Models[1].Backends[0].Problems) == 0 })
			answered(t, g.Post(chatPath, chat("big-sql", "hi")))
			contains(t, "the model sent", e.Requests()[1].Body, `sql"`)
		})
	}
}

func TestAReplicaWithoutAnAdapterThatAnotherHasGetsNoneOfItsRequests(t *testing.T) {
	t.Parallel()
	without, with := newChangingEngine(t, "vllm", "", answering, "base"), newChangingEngine(t, "vllm", "", answering, "base", "m")
	g := start(t, twoReplicas, without.URL, with.URL)
	for i := range 20 {
		answered(t, g.Post(chatPath, chat("m", fmt.Sprint(i))))
	}
	equal(t, "requests to the base model", len(without.Requests()), 0)
}

func TestALoneModelServesUnderOtherNames(t *testing.T) {
	t.Parallel()
	e := newChangingEngine(t, "vllm", "", answering, "org/llama")
	g := start(t, "models: {chat: {backends: [%q]}, nightly: {backends: [%[1]q]}}", e.URL)
	for i, name := range []string{"chat", "nightly"} {
		answered(t, g.Post(chatPath, chat(name, "hi")))
		equal(t, name, e.Requests()[i].Body, chat("org/llama", "hi"))
	}
}
