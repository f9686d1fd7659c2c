package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/sluice-gateway/sluice/internal/backend/profile"

	dto "github.com/prometheus/client_model/go"

	"github.com/sluice-gateway/sluice/internal/backend/upstream"
)

// Metrics is what an engine says of itself. What it leaves out is zero.
type Metrics struct {
	KVTokens, BlockTokens int
	Slots                 int // the most sequences that it runs at once
	CachingOff            bool
	Asleep                bool // it has given up its memory, and answers nothing until it is woken

	Running, Waiting int
	KVUsage          float64 // from 0 to 1
	HasKVUsage       bool    // KVUsage was published, so 0 means an empty cache
	HitRate          float64 // of prompt tokens, as the engine counts it
	// Progress rises at every decoding step. It is 0 if the engine has no such counter.
	Progress float64

	Started      float64 // in Unix seconds
	promptTokens float64 // counted since Started; negative if the page's count was damaged
	fromSteps    bool    // the reading came from TensorRT-LLM's step records
}

// RestartedSince reports whether the engine has been started anew since an earlier reading.
func (m Metrics) RestartedSince(earlier Metrics) bool {
	// The start time may be that of a front end which outlives the engine.
	return earlier.Started > 0 && m.Started > earlier.Started || m.promptTokens < earlier.promptTokens
}

// ErrNoMetrics is returned by an engine that has not been told to publish any.
var ErrNoMetrics = errors.New("it publishes no metrics")

// Metrics reads a self-hosted engine's metrics. Last is the previous reading, if
// it still stands: what can't change while an engine runs is asked for only once.
func (k *Kind) Metrics(ctx context.Context, client *upstream.Client, apiKey string, last Metrics) (Metrics, error) {
	fetch := func(path string) ([]byte, error) { return get(ctx, client, client.URL().Root+path, apiKey) }
	page, err := fetch(k.MetricsPath)
	if k.StepRecordsPath != "" && Alive(err) && err != nil {
		if last.fromSteps {
			// Reading step records removes them, which would starve other readers.
			// So they are read only once, for the capacity.
			return Metrics{KVTokens: last.KVTokens, BlockTokens: last.BlockTokens, fromSteps: true}, nil
		}
		page, err = fetch(k.StepRecordsPath)
	}
	if !Alive(err) {
		return Metrics{}, err
	}
	m, found := parseMetrics(page)
	m.Started = cmp.Or(m.Started, last.Started)
	if m.promptTokens < 0 {
		m.promptTokens = last.promptTokens
	}
	if !k.CountsSteps {
		m.Progress = 0
	}
	if k.PropertiesPath != "" {
		m.KVTokens, m.Slots = last.KVTokens, last.Slots
		if m.KVTokens == 0 || m.RestartedSince(last) {
			props, _ := fetch(k.PropertiesPath) // without it the capacity stays unknown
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
	_ = json.Unmarshal(page, &props) // a field that can't be read stays zero
	slots, each := count(float64(props.Slots)), count(float64(props.Defaults.Context))
	// Without --parallel it has four slots in one pool, and says that each has all of it.
	// That looks the same as --parallel 4, and assuming too much capacity makes requests fail.
	const sharingSlots = 4
	if slots == sharingSlots {
		return slots, each
	}
	return slots, count(float64(slots) * float64(each))
}

// parseMetrics reads a page of any engine's metrics, and reports whether it has any that are known.
func parseMetrics(page []byte) (m Metrics, found bool) {
	if bytes.HasPrefix(bytes.TrimSpace(page), []byte("[")) {
		return parseIterations(page)
	}
	s := readSeries(page)
	m = Metrics{
		Running:      s.requests(profile.Running),
		Waiting:      s.requests(profile.Waiting),
		KVUsage:      s.mean(profile.KVUsage),
		HasKVUsage:   len(s.find(profile.KVUsage)) > 0,
		HitRate:      s.mean(profile.HitRate),
		BlockTokens:  count(s.mean(profile.BlockTokens)),
		Asleep:       s.sum(profile.Awake) < float64(len(s.find(profile.Awake))) || s.sum(profile.Offloaded)+s.sum(profile.Discarded) > 0,
		Progress:     s.sum(profile.Progress),
		Started:      s.mean(profile.StartTime),
		promptTokens: s.sum(profile.PromptTokens),
	}
	if s.damaged(profile.PromptTokens) {
		m.promptTokens = -1
	}
	if queries := s.sum(profile.CacheQueries); queries > 0 {
		m.HitRate = ratio(s.sum(profile.CacheHits), queries)
	}
	m.KVTokens = count(s.sum(profile.KVTokens) + s.sum(profile.KVBlocks)*float64(m.BlockTokens))
	m.KVTokens = cmp.Or(m.KVTokens, m.readCacheConfig(s.find(profile.CacheConfig)))
	// Older SGLang tells its capacity only by how full it is. Its share has two decimals.
	if used := s.sum(profile.UsedTokens); m.KVTokens == 0 && m.KVUsage >= 0.1 {
		m.KVTokens = count(used / m.KVUsage)
	}
	delete(s, startTimeSeries) // any process publishes it, so it is no sign of an engine
	return m, len(s) > 0
}

// readCacheConfig reads the cache's settings, of which each data-parallel rank
// gives its own copy, and returns the tokens that they hold together.
func (m *Metrics) readCacheConfig(ranks []*dto.Metric) (tokens int) {
	var stated, paged, blocked float64
	for _, rank := range ranks {
		number := func(name string) float64 {
			text, _ := label(rank, name)
			n, _ := strconv.ParseFloat(text, 64) // None is 0
			return float64(count(n))
		}
		block := cmp.Or(number("block_size"), number("page_size"))
		stated += number("kv_cache_size_tokens") // the only true figure for a model with several kinds of layer
		paged += block * number("num_pages")
		blocked = max(blocked, block*number("num_gpu_blocks")) // vLLM has already added up its ranks' blocks
		caching, _ := label(rank, "enable_prefix_caching")
		m.BlockTokens, m.CachingOff = int(block), strings.EqualFold(caching, "false")
	}
	return count(cmp.Or(stated, paged, blocked))
}

// count rounds a number that an engine gave. One that no engine could mean is 0.
func count(n float64) int {
	if !plausible(n, mostTokens) {
		return 0
	}
	return int(math.Round(n))
}

// ratio returns a part's share of a whole, or 0 if the two make no sense together.
func ratio(part, whole float64) float64 {
	if share := part / whole; whole > 0 && plausible(share, mostRatio) {
		return share
	}
	return 0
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
		KVTokens: count(float64(count(step.Cache.Blocks)) * step.Cache.Block), BlockTokens: count(step.Cache.Block),
		Running: count(step.Active), Waiting: count(step.Queued),
		KVUsage: ratio(step.Cache.Used, step.Cache.Blocks), HasKVUsage: count(step.Cache.Blocks) > 0,
		HitRate: ratio(step.Cache.HitRate, 1), fromSteps: true,
	}, true
}
