package ledger

// CacheReporting says on which routes a backend has reported a cache hit.
type CacheReporting struct {
	Routes []string `json:"routes"`
	// EngineStarted is when the engine said that it had started, in Unix seconds, or 0.
	EngineStarted float64 `json:"engine_started,omitempty"`
}

// CacheReporters is keyed by the backend's name.
var CacheReporters = Shelf[CacheReporting]{"cache_reporter"}
