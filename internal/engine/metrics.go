package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"strings"

	dto "github.com/prometheus/client_model/go"

	"github.com/sluice-gateway/sluice/internal/upstream"
)

// Metrics is what an engine says of itself. What it leaves out is zero.
type Metrics struct {
	KVTokens, BlockTokens int
	Slots                 int // the most sequences that it runs at once
	CachingOff            bool

	Running, Waiting int
	KVUsage          float64 // from 0 to 1
	HasKVUsage       bool    // so that 0 means empty
	HitRate          float64 // of prompt tokens, as the engine counts it

	started      float64 // Unix seconds
	promptTokens float64 // since then
	fromSteps    bool    // it is from TensorRT-LLM's step records
}

// RestartedSince reports whether the engine has been started anew since an earlier reading.
func (m Metrics) RestartedSince(earlier Metrics) bool {
	if m.started > 0 && earlier.started > 0 {
		return m.started > earlier.started
	}
	return m.promptTokens < earlier.promptTokens
}

// ErrNoMetrics is returned by an engine that has not been told to publish any.
var ErrNoMetrics = errors.New("it publishes no metrics")

// Metrics reads a self-hosted engine's metrics. Last is the previous reading, if
// it still stands: what can't change while an engine runs is asked for only once.
func (k *Kind) Metrics(ctx context.Context, client *upstream.Client, apiKey string, last Metrics) (Metrics, error) {
	fetch := func(path string) ([]byte, error) { return get(ctx, client, client.URL().Root+path, apiKey) }
	page, err := fetch(k.metricsPath)
	if k == TensorRT && Alive(err) && err != nil {
		if last.fromSteps {
			// Reading them takes them from whoever else does, so the capacity has to do.
			return Metrics{KVTokens: last.KVTokens, BlockTokens: last.BlockTokens, fromSteps: true}, nil
		}
		page, err = fetch("/metrics") // which is Prometheus's format only behind Triton
	}
	if !Alive(err) {
		return Metrics{}, err
	}
	m, found := parseMetrics(page)
	if k == LlamaCPP {
		if m.KVTokens, m.Slots = last.KVTokens, last.Slots; m.KVTokens == 0 || m.RestartedSince(last) {
			props, _ := fetch("/props") // without it the capacity stays unknown
			m.Slots, m.KVTokens = readSlots(props)
		}
	}
	if !found && m.KVTokens == 0 {
		return Metrics{}, ErrNoMetrics
	}
	return m, nil
}

// readSlots reads llama.cpp's properties.
func readSlots(page []byte) (slots, kvTokens int) {
	var props struct {
		Slots    int `json:"total_slots"`
		Defaults struct {
			Context int `json:"n_ctx"`
		} `json:"default_generation_settings"`
	}
	_ = json.Unmarshal(page, &props) // what is wrong stays zero
	return count(float64(props.Slots)), count(float64(props.Slots) * float64(props.Defaults.Context))
}

// parseMetrics reads a page of any engine's metrics, and reports whether it has any that are known.
func parseMetrics(page []byte) (m Metrics, found bool) {
	if bytes.HasPrefix(bytes.TrimSpace(page), []byte("[")) {
		return parseIterations(page)
	}
	s := readSeries(page)
	m = Metrics{
		Running:      count(s.sum(running)),
		Waiting:      count(s.sum(waiting)),
		KVUsage:      s.mean(kvUsage),
		HasKVUsage:   len(s.find(kvUsage)) > 0,
		HitRate:      s.mean(hitRate),
		BlockTokens:  count(s.mean(blockTokens)),
		started:      s.mean(startTime),
		promptTokens: s.sum(promptTokens),
	}
	if queries := s.sum(cacheQueries); queries > 0 {
		m.HitRate = s.sum(cacheHits) / queries
	}
	m.KVTokens = count(s.sum(kvTokens) + s.sum(kvBlocks)*float64(m.BlockTokens))
	for _, config := range s.find(cacheConfig) {
		m.readCacheConfig(config, len(s.find(kvTokens)) > 0)
	}
	// Older SGLang tells its capacity only by how full it is. Its share has two decimals.
	if used := s.sum(usedTokens); m.KVTokens == 0 && m.KVUsage >= 0.1 {
		m.KVTokens = count(used / m.KVUsage)
	}
	delete(s, startTime[0].name)
	return m, len(s) > 0
}

func (m *Metrics) readCacheConfig(config *dto.Metric, sized bool) {
	var block, blocks float64
	for _, label := range config.GetLabel() {
		switch value := label.GetValue(); label.GetName() {
		case "block_size", "page_size":
			block, _ = strconv.ParseFloat(value, 64) // None is 0
		case "num_gpu_blocks", "num_pages":
			blocks, _ = strconv.ParseFloat(value, 64)
		case "enable_prefix_caching":
			m.CachingOff = strings.EqualFold(value, "false")
		}
	}
	if m.BlockTokens = count(block); !sized {
		m.KVTokens += count(block * blocks)
	}
}

// count bounds a number that an engine gave.
func count(n float64) int {
	if !(n > 0) {
		return 0
	}
	return int(math.Round(min(n, math.MaxInt32)))
}

// parseIterations reads the newest of TensorRT-LLM's step records.
func parseIterations(page []byte) (Metrics, bool) {
	var steps []struct {
		Active float64 `json:"numActiveRequests"`
		Queued float64 `json:"numQueuedRequests"`
		Cache  struct {
			Blocks  float64 `json:"maxNumBlocks"`
			Used    float64 `json:"usedNumBlocks"`
			Block   float64 `json:"tokensPerBlock"`
			HitRate float64 `json:"cacheHitRate"`
		} `json:"kvCacheStats"`
	}
	if json.Unmarshal(page, &steps) != nil || len(steps) == 0 {
		return Metrics{}, false
	}
	step := steps[len(steps)-1]
	return Metrics{
		KVTokens: count(step.Cache.Blocks * step.Cache.Block), BlockTokens: count(step.Cache.Block),
		Running: count(step.Active), Waiting: count(step.Queued),
		KVUsage: step.Cache.Used / max(step.Cache.Blocks, 1), HasKVUsage: step.Cache.Blocks > 0,
		HitRate: step.Cache.HitRate, fromSteps: true,
	}, true
}
