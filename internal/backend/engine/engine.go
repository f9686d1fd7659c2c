// Package engine holds what differs between the kinds of backend: how each is
// recognised and probed, and which fields it may be given.
package engine

import (
	"cmp"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
)

// Kind is one kind of inference server.
type Kind struct {
	Name string
	// Hosted marks somebody else's service, which has no health route or metrics.
	Hosted bool
	// HealthPath is under the backend's root. Without one, listing the models serves.
	HealthPath string
	// ScrapeEvery is how often its metrics are read, if it has any.
	ScrapeEvery time.Duration
	// ScrapeGap is the least time between two readings, if it needs more than others.
	ScrapeGap time.Duration
	// CacheHint says how to make the engine report its cached tokens.
	CacheHint string
	// ClosesAfterStream marks an engine that advertises keep-alive and then hangs up.
	ClosesAfterStream bool

	// knowsSalt engines honour cache_salt in some versions, on some routes.
	knowsSalt bool
	// checksSalt engines refuse an empty cache_salt on just the routes that honour it.
	checksSalt bool
	// checksModel engines refuse a model that they lack. Others answer with the one that they have.
	checksModel bool
	// namesAdapters engines list an adapter as a model of its own, once it is loaded.
	namesAdapters bool
	// servesAnyName engines are meant to answer to every name, and no name chooses an adapter.
	servesAnyName bool

	metricsPath string
	ownedBy     []string // what its model list may say
	// unreadyStatus is how its health route says no, if not with a 5xx.
	unreadyStatus int
	// strict engines answer a field that they don't know with 400.
	strict bool
	// runningUsage engines repeat usage in every chunk unless told not to.
	runningUsage bool
}

// The kinds of backend.
var (
	VLLM = &Kind{
		Name: "vllm", ownedBy: []string{"vllm", "vllm-frontend-rs"}, HealthPath: "/health", knowsSalt: true, checksSalt: true, checksModel: true,
		metricsPath: "/metrics", ScrapeEvery: 2 * time.Second, namesAdapters: true,
		CacheHint: "start vLLM with --enable-prompt-tokens-details",
	}
	TensorRT = &Kind{
		Name: "trtllm", ownedBy: []string{"tensorrt_llm"}, HealthPath: "/health", strict: true, runningUsage: true, knowsSalt: true,
		metricsPath: "/prometheus/metrics", ScrapeEvery: 2 * time.Second,
		CacheHint: "upgrade TensorRT-LLM to a version that reports prompt_tokens_details",
	}
	// Triton is Triton Inference Server's OpenAI frontend, whichever engine is behind it.
	Triton = &Kind{
		Name: "triton", ownedBy: []string{"Triton Inference Server"}, HealthPath: "/health/ready", unreadyStatus: http.StatusBadRequest, strict: true,
		metricsPath: "/metrics", ScrapeEvery: 2 * time.Second, namesAdapters: true,
		CacheHint: "serve the model with trtllm-serve or vLLM, as Triton reports no cached tokens",
	}
	// SGLang's /health runs a generation, which would wait behind real work.
	SGLang = &Kind{
		Name: "sglang", ownedBy: []string{"sglang"}, knowsSalt: true, namesAdapters: true,
		metricsPath: "/metrics", ScrapeEvery: 2 * time.Second,
		CacheHint: "start SGLang with --enable-cache-report",
	}
	// llama.cpp keeps an abandoned request running while its metrics are read several times a second.
	LlamaCPP = &Kind{
		Name: "llamacpp", ownedBy: []string{"llamacpp"}, HealthPath: "/health", ClosesAfterStream: true, servesAnyName: true,
		metricsPath: "/metrics", ScrapeEvery: 5 * time.Second, ScrapeGap: 3 * time.Second,
		CacheHint: "upgrade llama.cpp to a version that reports timings.cache_n",
	}
	// OpenAI is any hosted provider, and any server that is not recognised.
	OpenAI = &Kind{
		Name: "openai", Hosted: true,
		CacheHint: "ask the provider whether it can report cached tokens",
	}

	kinds = []*Kind{VLLM, TensorRT, Triton, SGLang, LlamaCPP, OpenAI}
)

// KindOf returns the kind that is configured by name, else the one that the
// catalog shows, else the one that assumes least.
func KindOf(configured string, catalog Catalog) *Kind {
	for _, kind := range kinds {
		if kind.Name == configured {
			return kind
		}
	}
	return cmp.Or(catalog.Kind, OpenAI)
}

// Prioritize gives a request the priority of a class that ranks so far above the
// usual one. Setting is the backend's. Only vLLM gets the field unasked: it ignores
// one that it has no use for, where others refuse it. A client's own priority
// can put its request later, and never sooner.
func (k *Kind) Prioritize(out *wire.Outgoing, above int, setting meter.Opt[bool]) {
	// rank is the engine's number, and sooner the sign of the direction in which it runs first.
	var rank, sooner float64
	switch k {
	case VLLM:
		rank, sooner = float64(-above), -1
	case SGLang:
		rank, sooner = float64(above), 1
	case TensorRT:
		const halfway = 50 // to either end of its range of 0 to 1
		rank, sooner = math.Round(5000+5000*float64(above)/(math.Abs(float64(above))+halfway))/10000, 1
	default:
		out.Remove(wire.FieldPriority) // an engine behind a proxy may obey it, in either direction
		return
	}
	asksForLater := func(own []byte) bool {
		n, err := strconv.ParseFloat(string(own), 64)
		return err == nil && n*sooner <= rank*sooner
	}
	switch own, takes := out.Request().Value(wire.FieldPriority), setting.Value || !setting.Known && k == VLLM; {
	case takes && len(own) > 0 && asksForLater(own):
	case takes && (above != 0 || k == SGLang): // SGLang ranks a request without one below all others
		out.Set(wire.FieldPriority, strconv.AppendFloat(nil, rank, 'f', -1, 64))
	default:
		out.Remove(wire.FieldPriority)
	}
}

// Adapt makes the edits that a request needs to be metered on this engine.
func (k *Kind) Adapt(out *wire.Outgoing) {
	request := out.Request()
	if request.Stream && request.API.UsageOptIn && (!request.WantUsage || k.runningUsage) {
		out.Set(wire.FieldStreamOptions, k.withUsage(request.Value(wire.FieldStreamOptions)))
	}
	if k.strict {
		// These were meant for the gateway, as the class and the end user.
		out.Remove(wire.FieldServiceTier)
		out.Remove(wire.FieldSafetyIdentifier)
	}
	if k == TensorRT && request.API == wire.Chat && request.Value(wire.FieldMaxCompletionTokens).Kind() != jsonscan.Null {
		out.Remove(wire.FieldMaxTokens) // there they are two names of one field
	}
	if request.API.Stores {
		out.Remove(wire.FieldRequestID) // vLLM would name the response by it, and could replace another team's
	}
}

var (
	usageOnly      = jsonscan.Value(`{"include_usage":true}`)
	finalUsageOnly = jsonscan.Value(`{"include_usage":true,"continuous_usage_stats":false}`)
)

// withUsage returns the client's stream_options with usage turned on.
func (k *Kind) withUsage(options jsonscan.Value) jsonscan.Value {
	ours := usageOnly
	if k.runningUsage {
		ours = finalUsageOnly
	}
	if options.Kind() == jsonscan.Null {
		return ours
	}
	merged := []byte("{")
	s := jsonscan.New(options)
	for members := s.Object(); members.Next(); {
		switch string(members.Key) {
		case "include_usage":
			continue
		case "continuous_usage_stats":
			ours = usageOnly
		}
		merged = append(append(merged, options[members.Start:s.Span().End]...), ',')
	}
	return append(merged, ours[1:]...)
}
