package meter

// OverOwnLimit reports whether the request was refused for its own team's
// limits or budget. That is the service working as agreed, and so counts
// neither for an objective nor against it.
func (r *Record) OverOwnLimit() bool {
	return r.Result == Rejected && (r.Error == "rate_limit_exceeded" || r.Error == "insufficient_quota")
}
