package engine

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// exposition builds a page in Prometheus's text format.
type exposition struct {
	page   bytes.Buffer
	prefix string
	labels string
}

func (x *exposition) family(name, kind string) {
	fmt.Fprintf(&x.page, "# TYPE %s%s %s\n", x.prefix, name, kind)
}

func (x *exposition) sample(name, labels string, value float64) {
	fmt.Fprintf(&x.page, "%s%s{%s} %s\n", x.prefix, name, labels, strconv.FormatFloat(value, 'f', -1, 64))
}

func (x *exposition) gauge(name string, value float64) {
	x.family(name, "gauge")
	x.sample(name, x.labels, value)
}

func (x *exposition) counter(name string, value int) {
	x.family(name, "counter")
	x.sample(name, x.labels, float64(value))
}

// newExposition starts a page with the series that both engines name alike.
func newExposition(prefix, labels string, now snapshot) *exposition {
	x := &exposition{prefix: prefix, labels: labels}
	fmt.Fprintf(&x.page, "# TYPE process_start_time_seconds gauge\nprocess_start_time_seconds %.3f\n",
		float64(now.started.UnixMilli())/1000)
	x.gauge("num_requests_running", float64(now.load.Running))
	x.gauge("num_requests_waiting", float64(now.load.Waiting))
	x.counter("prompt_tokens_total", now.totals.PromptTokens)
	x.counter("generation_tokens_total", now.totals.GeneratedTokens)

	const finished = "request_success_total"
	x.family(finished, "counter")
	x.sample(finished, labels+`,finished_reason="stop"`, float64(now.stopped))
	x.sample(finished, labels+`,finished_reason="length"`, float64(now.truncated))
	x.sample(finished, labels+`,finished_reason="abort"`, float64(now.totals.Aborted))
	return x
}

func (x *exposition) send(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = x.page.WriteTo(w) // it fails only if the client has left
}

func (m *monitor) vllmMetrics(w http.ResponseWriter, _ *http.Request) error {
	now := m.scheduler.snapshot()
	x := newExposition("vllm:", fmt.Sprintf(`engine="0",model_name=%q`, m.cfg.Model), now)
	x.gauge("kv_cache_usage_perc", now.load.KVUsage())
	x.counter("prefix_cache_queries_total", now.totals.PromptTokens)
	x.counter("prefix_cache_hits_total", now.totals.CachedTokens)
	x.counter("num_preemptions_total", now.load.Preemptions)
	x.family("cache_config_info", "gauge")
	x.sample("cache_config_info", fmt.Sprintf(
		`block_size="%d",cache_dtype="auto",enable_prefix_caching="True",engine="0",num_cpu_blocks="None",num_gpu_blocks="%d"`,
		m.cfg.BlockSize, now.load.TotalBlocks), 1)
	x.send(w)
	return nil
}

func (m *monitor) trtMetrics(w http.ResponseWriter, _ *http.Request) error {
	now := m.scheduler.snapshot()
	cache := m.trtCache(now)
	x := newExposition("trtllm_", fmt.Sprintf(`engine_type="pytorch",model_name=%q`, m.cfg.Model), now)
	x.counter("prompt_cached_tokens_total", now.totals.CachedTokens)
	x.counter("kv_cache_reused_blocks_total", cache.Reused)
	x.counter("kv_cache_missed_blocks_total", cache.Missed)
	x.gauge("kv_cache_utilization", now.load.KVUsage())
	x.gauge("kv_cache_hit_rate", cache.HitRate)
	x.gauge("kv_cache_max_blocks", float64(cache.Max))
	x.gauge("kv_cache_free_blocks", float64(cache.Free))
	x.gauge("kv_cache_used_blocks", float64(cache.Used))
	x.gauge("kv_cache_tokens_per_block", float64(cache.BlockSize))
	x.send(w)
	return nil
}

type trtIteration struct {
	Number    int           `json:"iter"`
	LatencyMS float64       `json:"iterLatencyMS"`
	Active    int           `json:"numActiveRequests"`
	Queued    int           `json:"numQueuedRequests"`
	Cache     trtCacheStats `json:"kvCacheStats"`
}

type trtCacheStats struct {
	Max       int     `json:"maxNumBlocks"`
	Free      int     `json:"freeNumBlocks"`
	Used      int     `json:"usedNumBlocks"`
	BlockSize int     `json:"tokensPerBlock"`
	Reused    int     `json:"reusedBlocks"`
	Missed    int     `json:"missedBlocks"`
	HitRate   float64 `json:"cacheHitRate"`
}

func (m *monitor) trtCache(now snapshot) trtCacheStats {
	return trtCacheStats{
		Max:       now.load.TotalBlocks,
		Free:      now.load.TotalBlocks - now.load.UsedBlocks,
		Used:      now.load.UsedBlocks,
		BlockSize: m.cfg.BlockSize,
		Reused:    now.totals.CachedTokens / m.cfg.BlockSize,
		Missed:    (now.totals.PromptTokens - now.totals.CachedTokens) / m.cfg.BlockSize,
		HitRate:   float64(now.totals.CachedTokens) / float64(max(now.totals.PromptTokens, 1)),
	}
}

// trtIterations serves TensorRT-LLM's queue of step records, which reading
// drains. This queue keeps only the newest.
func (m *monitor) trtIterations(w http.ResponseWriter, _ *http.Request) error {
	records := []trtIteration{}
	if now := m.scheduler.snapshot(); m.scheduler.drainSteps() {
		records = append(records, trtIteration{
			Number:    now.steps,
			LatencyMS: float64(now.lastStepTime) / float64(time.Millisecond),
			Active:    now.load.Running,
			Queued:    now.load.Waiting,
			Cache:     m.trtCache(now),
		})
	}
	writeJSON(w, http.StatusOK, records)
	return nil
}
