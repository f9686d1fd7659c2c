package meter

import "time"

// JudgeSLO sets WithinSLO against a class's objectives, of which a zero one
// does not apply. The record's result, error and times must be set.
func (r *Record) JudgeSLO(ttft, tbt, total time.Duration) {
	if ttft == 0 && tbt == 0 && total == 0 || r.OverOwnLimit() {
		return
	}
	within := func(took, objective time.Duration) bool { return objective == 0 || took <= objective }
	switch r.Result {
	case Answered:
		switch {
		case !within(r.Total, total):
			r.WithinSLO = Some(false)
		case r.Stream && r.TTFT.Known:
			r.WithinSLO = Some(within(r.TTFT.Value, ttft) && within(r.TBTMean.Value, tbt))
		case ttft > 0 && (tbt > 0 || r.Tokens.Output <= 1):
			// An unstreamed answer has only a total time. That can be judged only if both its parts have an objective.
			r.WithinSLO = Some(float64(r.Total) <= float64(ttft)+float64(tbt)*float64(r.Tokens.Output))
		case total > 0:
			r.WithinSLO = Some(true)
		}
	case Cancelled:
		if !r.TTFT.Known && !within(r.Total, ttft) || !within(r.Total, total) {
			r.WithinSLO = Some(false)
		}
	case Rejected, Failed:
		r.WithinSLO = Some(false)
	case Invalid:
	}
}

// OverOwnLimit reports whether the request was refused for its own team's
// limits or budget. That is the service working as agreed, and so counts
// neither for an objective nor against it.
func (r *Record) OverOwnLimit() bool {
	return r.Result == Rejected && (r.Error == "rate_limit_exceeded" || r.Error == "insufficient_quota")
}
