package soak

import (
	"bytes"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sluice-gateway/sluice/loadtest/engine"
)

// faults strike one replica at a time. One that restarts stays dead until the next fault.
var faults = []engine.Fault{
	{Kind: engine.FaultGarbage, After: 3, Requests: 4},
	{Kind: engine.FaultStall, After: 2, Requests: 4},
	{Kind: engine.FaultCut, After: 3, Requests: 4},
	{Kind: engine.FaultRestart},
	{Kind: engine.FaultErrorEvent, After: 2, Requests: 4},
	{Kind: engine.FaultStatus, Status: http.StatusServiceUnavailable, Requests: 8},
	{Kind: engine.FaultStall, Requests: 4},
	{Kind: engine.FaultStatus, Requests: 8},
	{Kind: engine.FaultGarbage, Requests: 4},
}

type tokens struct{ prompt, cached, output int64 }

func (t *tokens) add(more tokens) {
	t.prompt, t.cached, t.output = t.prompt+more.prompt, t.cached+more.cached, t.output+more.output
}

// fleet is the engines, and the usage that they have sent.
type fleet struct {
	engines []*engine.Engine
	dead    atomic.Pointer[engine.Engine]

	mu      sync.Mutex
	replies map[string]*tokens // the usage of each request's last attempt, by id
}

func (f *fleet) add(e *engine.Engine) http.Handler { return f.watch(e, e) }

// watch notes the usage that an engine's handler sends in reply to clients' requests.
func (f *fleet) watch(e *engine.Engine, handler http.Handler) http.Handler {
	f.engines, f.replies = append(f.engines, e), map[string]*tokens{}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f.dead.Load() == e {
			panic(http.ErrAbortHandler)
		}
		if r.Method == http.MethodPost && strings.HasPrefix(r.Header.Get("X-Request-Id"), "req_") { // and not the gateway's own probes
			sent := new(tokens)
			f.mu.Lock()
			f.replies[r.Header.Get("X-Request-Id")] = sent
			f.mu.Unlock()
			w = &usageRecorder{ResponseWriter: w, mu: &f.mu, sent: sent}
		}
		handler.ServeHTTP(w, r)
	})
}

// nextFault ends the last fault and begins the nth.
func (f *fleet) nextFault(n int) error {
	f.heal()
	fault, victim := faults[n%len(faults)], f.engines[n%len(f.engines)]
	if fault.Kind == engine.FaultRestart {
		f.dead.Store(victim)
	}
	return victim.Inject(fault)
}

func (f *fleet) heal() {
	f.dead.Store(nil)
	for _, e := range f.engines {
		e.ClearFaults()
	}
}

func (f *fleet) usage() map[string]tokens {
	f.mu.Lock()
	defer f.mu.Unlock()
	usage := make(map[string]tokens, len(f.replies))
	for id, sent := range f.replies {
		usage[id] = *sent
	}
	return usage
}

// usageRecorder notes the usage in a reply. An engine writes whole events, and its counts only rise.
type usageRecorder struct {
	http.ResponseWriter
	mu   *sync.Mutex
	sent *tokens
}

func (w *usageRecorder) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *usageRecorder) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(`_tokens":`)) {
		read := lastCount(p, "cache_read_input_tokens") // which the Messages API leaves out of input_tokens
		w.mu.Lock()
		w.sent.prompt = max(w.sent.prompt, lastCount(p, "prompt_tokens"), lastCount(p, "input_tokens")+read)
		w.sent.cached = max(w.sent.cached, lastCount(p, "cached_tokens"), read)
		w.sent.output = max(w.sent.output, lastCount(p, "completion_tokens"), lastCount(p, "output_tokens"))
		w.mu.Unlock()
	}
	return w.ResponseWriter.Write(p)
}

// lastCount returns the number under the last key of this name, or 0.
func lastCount(reply []byte, name string) (n int64) {
	key := []byte(`"` + name + `":`)
	at := bytes.LastIndex(reply, key)
	if at < 0 {
		return 0
	}
	for _, c := range reply[at+len(key):] {
		if c < '0' || c > '9' {
			break
		}
		n = 10*n + int64(c-'0')
	}
	return n
}
