package engine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
)

// FaultKind is a way to fail.
type FaultKind string

// The faults that strike inference requests. A new one replaces the last.
const (
	// FaultStatus refuses the request with Fault.Status.
	FaultStatus FaultKind = "status"
	// FaultErrorEvent reports an error under HTTP 200, as an event or as the body.
	// TensorRT-LLM breaks a stream instead, and otherwise answers 400.
	FaultErrorEvent FaultKind = "error_event"
	// FaultCut drops the connection.
	FaultCut FaultKind = "cut"
	// FaultStall goes silent, and resumes only when the faults are cleared.
	FaultStall FaultKind = "stall"
	// FaultGarbage ends the reply with bytes that are not JSON.
	FaultGarbage FaultKind = "garbage"
)

// The faults of the engine as a whole, which combine with those above.
const (
	// FaultUnhealthy answers health checks with 503. Inference goes on.
	FaultUnhealthy FaultKind = "unhealthy"
	// FaultRestart acts once and at once. It cuts the open requests, empties the
	// cache, forgets stored responses, and resets the metrics and the start time.
	FaultRestart FaultKind = "restart"
)

// Fault is a failure on demand. Its JSON form is the body of POST /sim/faults.
type Fault struct {
	Kind FaultKind `json:"kind"`
	// Status is the HTTP status of FaultStatus; 500 by default.
	Status int `json:"status,omitempty"`
	// After is how many tokens are generated before an error event, a cut, a stall
	// or garbage. In an answer too short for that, the fault replaces the last token.
	After int `json:"after,omitempty"`
	// Requests is how many requests or health checks it strikes. Zero means all,
	// until the faults are cleared.
	Requests int `json:"requests,omitempty"`
}

// Inject makes the engine fail. It returns an error only for an invalid fault.
func (e *Engine) Inject(f Fault) error {
	if f.After < 0 || f.Requests < 0 {
		return fmt.Errorf("after and requests cannot be negative, and are %d and %d", f.After, f.Requests)
	}
	if f.Status != 0 && (f.Status < 400 || f.Status > 599) {
		return fmt.Errorf("status must be from 400 to 599, not %d", f.Status)
	}
	switch f.Kind {
	case FaultStatus, FaultErrorEvent, FaultCut, FaultStall, FaultGarbage, FaultUnhealthy:
		e.faults.set(f)
	case FaultRestart:
		e.scheduler.restart()
		e.responses.forgetAll()
	default:
		return fmt.Errorf("unknown fault %q: use status, error_event, cut, stall, garbage, unhealthy or restart", f.Kind)
	}
	return nil
}

// ClearFaults ends every fault, and lets stalled requests go on.
func (e *Engine) ClearFaults() { e.faults.clear() }

func (e *Engine) postFault(w http.ResponseWriter, r *http.Request) error {
	var f Fault
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&f); err != nil {
		return invalidf("read the fault: %v", err)
	}
	if err := e.Inject(f); err != nil {
		return invalidf("%v", err)
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (e *Engine) deleteFaults(w http.ResponseWriter, _ *http.Request) error {
	e.ClearFaults()
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (f Fault) statusError() error {
	status := cmp.Or(f.Status, http.StatusInternalServerError)
	if status == http.StatusServiceUnavailable || status == http.StatusTooManyRequests {
		return errorf(status, "The server is busy: too many requests are queued. This failure is simulated.")
	}
	return errorf(status, "The request failed. This failure is simulated.")
}

// faults holds what has been injected. The zero value has none.
type faults struct {
	mu      sync.Mutex
	request Fault
	health  Fault
	cleared chan struct{} // closed by the next clear
}

func (fs *faults) set(f Fault) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.cleared == nil {
		fs.cleared = make(chan struct{})
	}
	if f.Kind == FaultUnhealthy {
		fs.health = f
	} else {
		fs.request = f
	}
}

func (fs *faults) clear() {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.cleared != nil {
		close(fs.cleared)
	}
	fs.request, fs.health, fs.cleared = Fault{}, Fault{}, nil
}

// takeForRequest returns the fault that strikes a request, with no kind if none does.
func (fs *faults) takeForRequest() (f Fault, cleared <-chan struct{}) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return take(&fs.request), fs.cleared
}

func (fs *faults) takeForHealthCheck() bool {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return take(&fs.health).Kind != ""
}

// take returns a fault and uses up one of its requests.
func take(f *Fault) Fault {
	taken := *f
	switch {
	case f.Requests == 1:
		*f = Fault{}
	case f.Requests > 1:
		f.Requests--
	}
	return taken
}
