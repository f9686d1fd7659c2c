package gateway

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/quota/sharedquota"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

// account returns nil for a team with no limits and no budget.
func (x *exchange) account() account { return x.cfg.accounts[x.caller.Team.Name] }

// holdQuota holds what the request may use on the model that it is prepared
// for, in place of any hold for another. A spent budget may instead bar the model
// that was asked for, which sends the request to a smaller one.
func (x *exchange) holdQuota(past *failures) *wire.Error {
	if !x.api.Metered || !x.caller.Team.HasQuota() {
		return nil
	}
	if h := &x.hold; h.form == x.ticket.form && (!h.capRefused || h.plan.Cap == 0) {
		x.renewHold()
		return nil
	}
	if err := x.checkSpendingIsKnown(); err != nil {
		return err
	}
	budget := x.caller.Team.Budget
	downshifts := budget != nil && budget.WhenSpent == config.SpentDownshift
	verdict := x.takeHold()
	switch {
	case verdict.Cause == policy.Granted:
		x.ticket.barred = x.ticket.barred && x.model != x.asked
		if x.record.Stream { // its headers leave before it is settled
			x.setLimitHeaders(&verdict.Standing)
		}
		return nil
	case x.client.Context().Err() != nil:
		return x.interrupted()
	case verdict.Cause == policy.BudgetSpent && downshifts && x.model == x.asked:
		atCeiling := verdict.Budget.Spent >= verdict.Budget.Limit(true)
		unaffordable := func(m *model) bool { return x.costsMore(m) || atCeiling && !isFree(m) }
		if x.ticket.fallbacks = slices.DeleteFunc(x.ticket.fallbacks, unaffordable); len(x.ticket.fallbacks) > 0 {
			x.ticket.barred, x.hold.barredBy = true, x.quotaRefusal(&verdict)
			return nil
		}
		if x.ticket.barred && past.failed() {
			return past.last.ClientError() // a smaller model failed, and may not next time
		}
	}
	return x.quotaRefusal(&verdict)
}

func isFree(m *model) bool { return m.Price == nil || m.Price.Rates == meter.Rates{} }

// costsMore reports whether a model's input or output is dearer than that of the one that was asked for.
func (x *exchange) costsMore(m *model) bool {
	if m.Price == nil {
		return false
	}
	asked := x.asked.Price
	return asked == nil || m.Price.Rates.Input > asked.Rates.Input || m.Price.Rates.Output > asked.Rates.Output
}

// longestSilence is how long a live request can go without a chance to renew its hold.
func (x *exchange) longestSilence() time.Duration {
	const most = 30 * 24 * time.Hour // so that the sum can't overflow
	t := &x.cfg.Timeouts
	wait := t.Unstreamed
	if x.record.Stream {
		wait = t.FirstToken
	}
	return min(x.class.MaxWait, most) + min(wait, most) + 2*min(max(t.Idle, t.Silence()), most) + usageWait
}

// renewHold keeps the hold of a request that is still alive from expiring.
func (x *exchange) renewHold() {
	if x.hold.form.model == nil {
		return
	}
	if now, silence := time.Now(), x.longestSilence(); now.Sub(x.hold.renewed) > silence/2 {
		x.hold.renewed = now
		x.account().Renew(x.record.ID, now.Add(2*silence))
	}
}

// settleQuota turns the hold into what the record says was used. It must come
// before the record is appended.
func (x *exchange) settleQuota() {
	if !x.caller.Team.HasQuota() {
		return
	}
	r, account := &x.record, x.account()
	var standing policy.Standing
	if x.hold.form.model == nil {
		standing = account.Standing(time.Now())
	} else {
		// A call that failed is not billed, but it uses up the rate, or a team could repeat it without end.
		prompt, delivered := r.Tokens.Prompt, x.failures.deliveries > 0
		if delivered && r.UsageSource == "" && r.Result == meter.Failed {
			prompt = int64(x.fingerprint.Tokens())
		}
		standing = account.Settle(time.Now(), policy.Outcome{
			ID: r.ID, Arrival: r.Time, Prompt: prompt, Output: r.Tokens.Output, Choices: x.hold.need.Choices, Cost: r.Cost.Value.Total(),
			// An engine worked for it, or found fault with it.
			Counts: delivered || x.failures.turnedAway || r.UsageSource != "" || r.Result == meter.Invalid && r.Attempts > 0,
		})
		account.Line().NoteSettled()
		x.noteHiddenOutput()
		x.notePictures()
	}
	if !x.streaming {
		x.setLimitHeaders(&standing)
	}
	if standing.Budget.AlertDue {
		x.g.alert(r.Team, account)
	}
}

// publishQuota follows the appending of the record, so that other gateways hear
// of no spending that a crash could keep from the ledger.
func (x *exchange) publishQuota() {
	q, held := &x.g.quotas, x.hold
	x.hold = hold{}
	q.noteRecord(&x.record)
	if q.keeper == nil || held.form.model == nil {
		return
	}
	if shared, ok := x.account().(*sharedquota.Account); ok {
		shared.Flush(held.waited)
		if !x.streaming {
			x.setLimitHeaders(new(shared.Standing(time.Now())))
		}
	}
}

func (x *exchange) quotaRefusal(v *policy.Verdict) *wire.Error {
	team := x.caller.Team
	refuse := func(format string, args ...any) *wire.Error {
		if v.Alone {
			format += " That goes by this gateway's share, while it can't reach the others."
		}
		return wire.Errorf(http.StatusTooManyRequests, wire.CodeRateLimit, "Team %s "+format+" Try again after the time in Retry-After.",
			append([]any{team.Name}, args...)...).After(v.RetryAfter)
	}
	switch v.Cause {
	case policy.StoreDown:
		return wire.Errorf(http.StatusServiceUnavailable, wire.CodeLimitsDown,
			"The gateway can't check the limits of team %s just now. Try again after the time in Retry-After.", team.Name).After(v.RetryAfter)
	case policy.TooManyRequests:
		return refuse("has reached its limit of %d requests a minute.", v.Requests.Limit)
	case policy.TooManyTokens:
		return refuse("has %d of its %d tokens a minute left, which is too few for this request.", v.Tokens.Remaining, v.Tokens.Limit)
	case policy.TooManyOpen:
		return refuse("has %d requests open, which is its limit.", v.Open)
	case policy.BudgetHeld:
		return refuse("has $%s of its budget left, all held for its open requests. A lower max_tokens holds less.", v.Budget.Remaining())
	}
	terms, ceiling := v.Budget.Terms, ""
	if terms.Ceiling > 0 && v.Budget.Spent >= terms.Ceiling {
		ceiling = ", and has reached the ceiling of $" + terms.Ceiling.String() + " for smaller models"
	}
	err := wire.Errorf(http.StatusTooManyRequests, wire.CodeBudgetSpent,
		"Team %s has spent its budget of $%s a %s%s. It resets at %s. To go on sooner, ask the gateway's operator to raise it.",
		team.Name, terms.USD, terms.Per, ceiling, v.Budget.Period.End.Format(time.RFC3339)).After(v.RetryAfter)
	err.Permanent = true
	return err
}

// limitHeaders names the headers of one rate limit.
type limitHeaders struct{ limit, remaining, reset []byte }

func limitHeadersOf(unit string) limitHeaders {
	return limitHeaders{[]byte("X-Ratelimit-Limit-" + unit), []byte("X-Ratelimit-Remaining-" + unit), []byte("X-Ratelimit-Reset-" + unit)}
}

var requestHeaders, tokenHeaders = limitHeadersOf("Requests"), limitHeadersOf("Tokens")

func (x *exchange) setLimitHeaders(s *policy.Standing) {
	requestHeaders.set(&x.http.Response.Header, s.Requests, x.digits[:0])
	tokenHeaders.set(&x.http.Response.Header, s.Tokens, x.digits[:0])
}

func (names *limitHeaders) set(header *fasthttp.ResponseHeader, a policy.Allowance, room []byte) {
	if a.Limit > 0 {
		header.SetCanonical(names.limit, strconv.AppendInt(room, a.Limit, 10))
		header.SetCanonical(names.remaining, strconv.AppendInt(room, a.Remaining, 10))
		header.SetCanonical(names.reset, append(room, a.Reset.String()...))
	}
}
