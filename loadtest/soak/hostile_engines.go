package soak

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"

	"github.com/sluice-gateway/sluice/loadtest/engine"
)

// Every engine does the same with a request that has one of these words.
const (
	wordFail   = "poison-fail"
	wordRefuse = "poison-refuse"
	wordDrop   = "poison-drop"
	wordCut    = "poison-cut"
	wordStall  = "poison-stall"
	wordHuge   = "poison-huge"
)

var poisons = []string{wordFail, wordRefuse, wordDrop, wordCut}

// instantReply is what a broken replica answers everything with.
type instantReply struct {
	status int
	body   string
}

var instantReplies = []instantReply{
	{http.StatusInternalServerError, `{"error":{"message":"This failure is simulated."}}`},
	{http.StatusOK, `{}`},
	{http.StatusBadRequest, `{"error":{"message":"This refusal is simulated."}}`},
}

func (reply instantReply) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(reply.status)
	// It is written in small pieces, since each is searched for usage. An error means that the gateway has hung up.
	_, _ = io.Copy(w, struct{ io.Reader }{strings.NewReader(reply.body)})
}

func hugeCompletion(size int) instantReply {
	return instantReply{http.StatusOK, `{"choices":[{"index":0,"finish_reason":"stop","message":{"content":"` + strings.Repeat("a", size) +
		`"}}],"usage":{"prompt_tokens":20,"completion_tokens":16}}`}
}

// hostileFleet is engines that fail any request with a poison word. The first can hang, and the second can break. Both still pass their health checks.
type hostileFleet struct {
	fleet
	hugeReply instantReply
	broken    atomic.Pointer[instantReply] // nil while all are sound
}

func (f *hostileFleet) goBad(episode int) {
	f.broken.Store(&instantReplies[episode%len(instantReplies)])
}

func (f *hostileFleet) recover() { f.broken.Store(nil) }

func (f *hostileFleet) add(e *engine.Engine) http.Handler {
	const hangs, breaks = 0, 1
	number := len(f.engines)
	return f.watch(e, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		const searched = 1 << 10 // the words come early
		start, _ := io.ReadAll(io.LimitReader(r.Body, searched))
		has := func(word string) bool { return bytes.Contains(start, []byte(word)) }
		broken := f.broken.Load()
		if r.Method != http.MethodPost || !has("poison-") && (broken == nil || number > breaks) {
			r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(start), r.Body))
			e.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body) // or the server would not notice a hang-up
		switch {
		case broken != nil && number == breaks:
			broken.write(w)
		case broken != nil && number == hangs:
			// A hung engine comes back by a restart, which drops the calls that it had.
			for hung := true; hung; {
				hung = clock.Sleep(r.Context(), 50*time.Millisecond) && f.broken.Load() == broken
			}
			panic(http.ErrAbortHandler)
		case has(wordStall):
			<-r.Context().Done()
		case has(wordFail):
			instantReplies[0].write(w)
		case has(wordRefuse):
			instantReplies[2].write(w)
		case has(wordHuge):
			f.hugeReply.write(w)
		case has(wordCut):
			_, _ = io.WriteString(w, `data: {"choices":[{"index":0,"delta":{"content":"a"}}]}`+"\n\n")
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		default:
			panic(http.ErrAbortHandler)
		}
	}))
}
