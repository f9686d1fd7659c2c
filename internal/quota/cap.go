package quota

import "github.com/sluice-gateway/sluice/internal/wire"

// Cap returns the limit on each choice's tokens that the request must be sent with, or 0
// if there is none. A request is capped when its answer can't be stopped partway, and the
// team has too little left to hold its worst case.
func (h *Hold) Cap() int64 { return h.granted.Cap }

// WithdrawCap reports whether an engine may have refused the request only for its
// cap. If so, the request must be sent again, with a new hold that needs no cap.
func (h *Hold) WithdrawCap(fault *wire.Fault) bool {
	if h.granted.Cap == 0 || fault.Blame != wire.BlameRequest {
		return false
	}
	h.capRefused = true
	return true
}

// CutBy names the team's setting whose cap stopped a finished answer. It returns "" if the answer ended by itself.
func (h *Hold) CutBy(reply *wire.Reply) string {
	switch {
	case !h.reachedCap(reply):
		return ""
	case h.cappedByBudget:
		return "budget"
	}
	return "tokens_per_minute"
}

// CapError returns the error that ends a stream that was stopped by its cap, or nil.
func (h *Hold) CapError(reply *wire.Reply) *wire.Error {
	if !h.reachedCap(reply) {
		return nil
	}
	return errAnswerCut(h.account.team, h.cappedByBudget)
}

func (h *Hold) reachedCap(reply *wire.Reply) bool {
	limit := h.granted.Cap
	if limit == 0 {
		return false
	}
	output := reply.Usage().Output
	if reply.FinishReason == "length" {
		return !output.Known || output.N >= limit
	}
	// Some engines give a tool call as the reason even if it was cut.
	return reply.FinishReason != "stop" && output.N >= limit*h.basis.estimate.Choices
}
