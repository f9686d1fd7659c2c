package engine

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
)

// reply words a job's answers in one API.
type reply interface {
	// whole returns the JSON body for a finished job that is not streamed.
	whole() any
}

// streamer is a reply that can also be streamed.
type streamer interface {
	reply
	// begin writes what comes before prefill.
	begin(out *events)
	// token writes the i-th token of a choice.
	token(out *events, c *choice, i int)
	// end writes what follows the last token of the last choice.
	end(out *events)
	// fail writes an error in place of the rest.
	fail(out *events, err *apiError)
}

// exchange is one request on its way through the engine.
type exchange struct {
	w        http.ResponseWriter
	r        *http.Request
	job      *job
	streamer streamer // nil unless the reply is streamed
	out      events
	told     []int // tokens passed on, by choice
	total    int
}

// serve runs a job and sends its reply. It returns an error only while a status
// can still be sent, and aborts the job if the client leaves.
func (e *Engine) serve(w http.ResponseWriter, r *http.Request, j *job, rep reply) error {
	fault, cleared := e.faults.takeForRequest()
	if fault.Kind == FaultStatus {
		return fault.statusError()
	}
	if err := e.scheduler.submit(j); err != nil {
		return err
	}
	defer e.scheduler.release(j)

	x := &exchange{w: w, r: r, job: j, told: make([]int, len(j.choices))}
	if s, ok := rep.(streamer); ok && j.stream {
		x.streamer = s
		w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		s.begin(&x.out)
		x.flush()
	}
	if fault.Kind != "" {
		x.relay(min(fault.After, j.outputTokens()-1))
		if fault.Kind != FaultStall {
			return e.breakOff(x, fault.Kind)
		}
		x.flush()
		x.await(cleared)
	}
	x.relay(j.outputTokens())

	if x.streamer == nil {
		writeJSON(w, http.StatusOK, rep.whole())
		return nil
	}
	x.streamer.end(&x.out)
	x.flush()
	return nil
}

// relay passes tokens on as they are generated, until upTo have been. The last
// of them are left unflushed, to go out with whatever follows.
func (x *exchange) relay(upTo int) {
	for {
		for i, c := range x.job.choices {
			for ready := int(c.generated.Load()); x.told[i] < ready && x.total < upTo; x.total++ {
				if x.streamer != nil {
					x.streamer.token(&x.out, c, x.told[i])
				}
				x.told[i]++
			}
		}
		if x.total == upTo {
			return
		}
		if x.out.Len() > 0 {
			x.flush()
		}
		x.await(x.job.progress)
	}
}

// await waits for an event. If the client leaves or the engine dies first, it
// drops the connection and does not return.
func (x *exchange) await(event <-chan struct{}) {
	select {
	case <-event:
	case <-x.r.Context().Done():
		panic(http.ErrAbortHandler)
	case <-x.job.process.dead:
		panic(http.ErrAbortHandler)
	}
}

// flush sends a stream's headers and pending events. Errors are left to await,
// since a failed write also cancels the request's context.
func (x *exchange) flush() {
	if x.streamer != nil {
		_, _ = x.out.WriteTo(x.w)
		_ = http.NewResponseController(x.w).Flush()
	}
}

// breakOff ends an exchange as the fault demands.
func (e *Engine) breakOff(x *exchange, kind FaultKind) error {
	// Both engines label their own failures as the client's.
	failure := invalidf("EngineCore encountered an issue. This failure is simulated.")
	switch {
	case kind == FaultGarbage:
		x.flush()
		_, _ = io.WriteString(x.w, "data: {\"choices\":[\x00\xff<html>\n\n")
	case kind == FaultCut, e.cfg.TensorRT && x.streamer != nil:
		x.flush()
		panic(http.ErrAbortHandler)
	case x.streamer != nil:
		x.streamer.fail(&x.out, failure)
		x.flush()
	case e.cfg.TensorRT:
		return failure
	default:
		writeJSON(x.w, http.StatusOK, e.errorBody(x.r, failure))
	}
	return nil
}

// events collects server-sent events until they are flushed.
type events struct{ bytes.Buffer }

// data adds an event with no name.
func (out *events) data(payload any) { out.paddedData(payload, "") }

func (out *events) paddedData(payload any, padding string) {
	out.WriteString("data: ")
	out.Write(mustMarshal(payload))
	out.WriteString(padding + "\n\n")
}

// named adds an event with a name.
func (out *events) named(name string, payload any) {
	out.WriteString("event: " + name + "\n")
	out.data(payload)
}

func (out *events) done() { out.WriteString("data: [DONE]\n\n") }

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(mustMarshal(body)) // it fails only if the client has left
}

// mustMarshal encodes one of this package's own reply types, which cannot fail.
func mustMarshal(v any) []byte {
	encoded, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return encoded
}

// null is a field that the real engine always sends, and this one never fills.
type null = *struct{}

// emptyList is the same for a list.
type emptyList = [0]struct{}
