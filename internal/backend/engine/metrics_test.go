package engine

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/backend/upstream"
	"github.com/sluice-gateway/sluice/internal/config"
)

func recordedMetrics(t *testing.T, engine string) string {
	page, err := os.ReadFile("../../../e2e/captures/testdata/" + engine + "/metrics.response.http")
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

const steps = `[{"numActiveRequests":9},{"numActiveRequests":3,"numQueuedRequests":2,"kvCacheStats":{"maxNumBlocks":100,"usedNumBlocks":25,"tokensPerBlock":32,"cacheHitRate":0.5}}]`

func TestMetricsOfEveryEngineOldAndNew(t *testing.T) {
	usual := Metrics{KVTokens: 3200, BlockTokens: 32, Running: 3, Waiting: 2, KVUsage: 0.25, HasKVUsage: true, HitRate: 0.5}
	but := func(change func(*Metrics)) Metrics {
		m := usual
		change(&m)
		return m
	}
	for name, c := range map[string]struct {
		page string
		want Metrics
	}{
		"vLLM, recorded": {recordedMetrics(t, "vllm"), Metrics{
			KVTokens: 262144, BlockTokens: 16, HasKVUsage: true, HitRate: 29568.0 / 67795, Started: 1.79817268795e+09, promptTokens: 67795, Progress: 2140,
		}},
		"llama.cpp, recorded": {recordedMetrics(t, "llama-server"), Metrics{promptTokens: 76997, Progress: 3989}},
		"vLLM, old": {`
			vllm:num_requests_running{model_name="a \"b\" }"} 3
			vllm:num_requests_waiting 2.0
			vllm:gpu_cache_usage_perc 0.25
			vllm:gpu_prefix_cache_hits_total 50
			vllm:gpu_prefix_cache_queries_total 100
			vllm:cache_config_info{block_size="32",num_gpu_blocks="100",enable_prefix_caching="False"} 1`,
			but(func(m *Metrics) { m.CachingOff = true })},
		"vLLM, two ranks, both names, and damage": {`
			vllm:num_requests_running{engine="0"} 1
			vllm:num_requests_running{engine="1"} 2
			vllm:num_requests_running{engine="2} 7
			vllm:num_requests_waiting 2
			vllm:num_requests_waiting{engine="1"} NaN
			vllm:gpu_cache_usage_perc 0.9
			vllm:kv_cache_usage_perc{engine="0"} 0.5
			vllm:kv_cache_usage_perc{engine="1"} 0
			vllm:prefix_cache_hits_total 5e1
			vllm:prefix_cache_queries_total 100
			vllm:cache_config_info{engine="0",block_size="32",num_gpu_blocks="100"} 1
			vllm:cache_config_info{engine="1",block_size="32",num_gpu_blocks="100",num_cpu_blocks="None"} 1`, usual},
		"TensorRT-LLM": {`
			trtllm_num_requests_running 3
			trtllm_num_requests_waiting 2
			trtllm_kv_cache_utilization 0.25
			trtllm_kv_cache_hit_rate 0.5
			trtllm_kv_cache_max_blocks 100
			trtllm_kv_cache_tokens_per_block 32`, usual},
		"TensorRT-LLM's steps": {steps, but(func(m *Metrics) { m.fromSteps = true })},
		"Triton": {`
			nv_trt_llm_request_metrics{request_type="scheduled"} 3
			nv_trt_llm_request_metrics{request_type="waiting"} 2
			nv_trt_llm_kv_cache_block_metrics{kv_cache_block_type="fraction"} 0.25
			nv_trt_llm_kv_cache_block_metrics{kv_cache_block_type="max"} 100
			nv_trt_llm_kv_cache_block_metrics{kv_cache_block_type="tokens_per"} 32`, but(func(m *Metrics) { m.HitRate = 0 })},
		"SGLang": {`
			sglang_num_running_reqs 3
			sglang_num_queue_reqs 2
			sglang_token_usage 0.25
			sglang_cache_hit_rate 0.5
			sglang_max_total_num_tokens 3200
			sglang_cache_config_info{page_size="32",num_pages="100"} 1`, usual},
		"SGLang, with priorities and two GPUs to a rank": {`
			sglang:num_running_reqs{priority="",tp_rank="0"} 3
			sglang:num_running_reqs{priority="",tp_rank="1"} 3
			sglang:num_running_reqs{priority="50",tp_rank="0"} 1
			sglang:num_running_reqs{priority="0",tp_rank="0"} 2
			sglang:num_queue_reqs{dp_rank="0",tp_rank="0"} 1
			sglang:num_queue_reqs{dp_rank="1",tp_rank="1"} 1`, Metrics{Running: 3, Waiting: 2}},
		"vLLM, two ranks of a model with several kinds of layer": {`
			vllm:cache_config_info{engine="0",block_size="4",num_gpu_blocks="100",kv_cache_size_tokens="1600"} 1
			vllm:cache_config_info{engine="1",block_size="4",num_gpu_blocks="100",kv_cache_size_tokens="1600"} 1`, Metrics{KVTokens: 3200, BlockTokens: 4}},
		"vLLM, awake": {`
			vllm:engine_sleep_state{sleep_state="awake"} 1
			vllm:engine_sleep_state{sleep_state="weights_offloaded"} 0
			vllm:engine_sleep_state{sleep_state="discard_all"} 0`, Metrics{}},
		"vLLM, one rank asleep": {`
			vllm:engine_sleep_state{engine="0",sleep_state="awake"} 1
			vllm:engine_sleep_state{engine="1",sleep_state="awake"} 0`, Metrics{Asleep: true}},
		"numbers that no engine could mean": {`
			vllm:num_requests_running{engine="0"} 3
			vllm:num_requests_running{engine="1"} 1e308
			vllm:num_requests_waiting{engine="0"} 2
			vllm:num_requests_waiting{engine="1"} -7
			vllm:kv_cache_usage_perc{engine="0"} 1e308
			vllm:kv_cache_usage_perc{engine="1"} 1e308
			vllm:prefix_cache_hits_total 1
			vllm:prefix_cache_queries_total 1e-320
			process_start_time_seconds 1e308
			vllm:engine_sleep_state{sleep_state="awake"} NaN
			vllm:cache_config_info{block_size="NaN",num_gpu_blocks="1e308"} 1`, Metrics{Running: 3, Waiting: 2}},
		"such numbers in TensorRT-LLM's steps": {
			`[{"numActiveRequests":1e308,"kvCacheStats":{"maxNumBlocks":-1,"usedNumBlocks":1e308,"tokensPerBlock":-32,"cacheHitRate":7}}]`, Metrics{fromSteps: true},
		},
		"SGLang, old": {"sglang:token_usage 0.25\r\nsglang:num_used_tokens 800\r\n", Metrics{KVTokens: 3200, KVUsage: 0.25, HasKVUsage: true}},
	} {
		if got, found := parseMetrics([]byte(strings.ReplaceAll(c.page, "\t", ""))); !found || got != c.want {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, c.want)
		}
	}
	for _, page := range []string{"", "[]", "<html>", "process_start_time_seconds 5\n"} {
		if got, found := parseMetrics([]byte(page)); found {
			t.Errorf("found %+v in %q", got, page)
		}
	}
}

func TestARestartShowsInTheStartTimeOrElseACounter(t *testing.T) {
	for _, c := range []struct {
		was, now  Metrics
		restarted bool
	}{
		{Metrics{}, Metrics{Started: 5, promptTokens: 1}, false},
		{Metrics{Started: 5, promptTokens: 1}, Metrics{Started: 6, promptTokens: 2}, true},
		{Metrics{Started: 5, promptTokens: 9}, Metrics{Started: 5, promptTokens: 9}, false},
		{Metrics{Started: 5, promptTokens: 9}, Metrics{Started: 5, promptTokens: 1}, true},
		{Metrics{promptTokens: 9}, Metrics{promptTokens: 1}, true},
	} {
		if c.now.RestartedSince(c.was) != c.restarted {
			t.Errorf("%+v after %+v", c.now, c.was)
		}
	}
}

func TestACapacityThatIsCostlyToAskForIsAskedForOnce(t *testing.T) {
	for kind, route := range map[*Kind][2]string{
		tensorRT: {"/metrics", steps},
		llamaCPP: {"/props", `{"total_slots":2,"default_generation_settings":{"n_ctx":1600}}`},
	} {
		var asked atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != route[0] {
				http.NotFound(w, r)
				return
			}
			asked.Add(1)
			_, _ = w.Write([]byte(route[1]))
		}))
		t.Cleanup(server.Close)
		address := server.Listener.Addr().String()
		client := upstream.NewClient(config.URL{Host: address, Addr: address}, nil)
		t.Cleanup(client.Close)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		t.Cleanup(cancel)
		var last Metrics
		for range 3 {
			var err error
			if last, err = kind.Metrics(ctx, client, "", last); err != nil || last.KVTokens != 3200 || asked.Load() != 1 {
				t.Errorf("%s: %+v, %v, asked %d times", kind.Name, last, err, asked.Load())
			}
		}
	}
}

func TestADamagedCounterIsNoRestart(t *testing.T) {
	last := Metrics{Started: 5, promptTokens: 9}
	client := serving(t, "/metrics", http.StatusOK, "vllm:prompt_tokens_total NaN\nprocess_start_time_seconds 1e308\n")
	if now, err := vllm.Metrics(bounded(t), client, key, last); err != nil || now != last {
		t.Errorf("got %+v, %v", now, err)
	}
}
