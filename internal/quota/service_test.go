package quota

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/sluice-gateway/sluice/internal/cluster/redislink"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/restate"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/testkit/clocktest"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/meter/usage"
)

// A token costs a tenth of a cent on the model m, so an answer of 1,000 tokens in all costs a dollar.
const models = `
models:
  m: {backends: [h:1], price: {input: 1000, output: 1000}}
  cheap: {backends: [h:2], price: {input: 1, output: 1}}
  dear: {backends: [h:3], price: {input: 1000, output: 2000}}
  free: {backends: [h:4]}
`

const dollar meter.USD = 1e9

// rig is a Service with a real ledger, on a clock that is stopped years from the system's.
type rig struct {
	*Service
	t        testing.TB
	clock    *clocktest.Stopped
	opts     Options
	cfg      *config.Config
	accounts Accounts

	mu     sync.Mutex
	alerts []string
}

// newRig starts at noon in Tokyo on the last day of a month. Redis may be nil.
func newRig(t testing.TB, redis *redislink.Link, team string) *rig {
	r := &rig{t: t, clock: clocktest.At(time.Date(2021, 3, 31, 3, 0, 0, 0, time.UTC))}
	dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
	store, err := ledger.Location{DataDir: dir, Clock: r.clock}.Open(log)
	if err != nil {
		t.Fatal(err)
	}
	r.opts = Options{Clock: r.clock, Ledger: store, Redis: redis, DataDir: dir, Log: log, Audit: func(e audit.Entry) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.alerts = append(r.alerts, e.Time.Format(time.DateOnly)+" "+e.Text)
	}}
	r.Service = New(r.opts)
	t.Cleanup(func() {
		r.Close()
		store.Close(context.Background())
	})
	r.configure(team)
	return r
}

// configure gives the one team, a, new settings.
func (r *rig) configure(team string) {
	cfg, err := config.Parse("test", []byte(models+"timezone: Asia/Tokyo\nteams: {a: {keys: [k], "+team+"}}"), config.Overrides{})
	if err != nil {
		r.t.Fatal(err)
	}
	r.cfg, r.accounts = cfg, r.Configure(cfg)
}

func (r *rig) restart() {
	r.Close()
	r.Service = New(r.opts)
	r.accounts = r.Configure(r.cfg)
}

func (r *rig) budget() *status.Budget { return r.Teams()[0].Budget }

func (r *rig) model(name string) *config.Model {
	for _, m := range r.cfg.Models {
		if m.Name == name {
			return m
		}
	}
	panic("no model " + name)
}

// request returns a chat request for the model m, with further members in its body.
func (r *rig) request(members string) *Request {
	body := scanned(r.t, wire.Chat, `"messages":[{"role":"user","content":"hi"}],`+members)
	return &Request{
		ID: "req_" + ulid.Make().String(), Arrival: r.clock.Now(), Team: r.cfg.Teams[0], Class: r.cfg.Classes[config.UsualClass], Timeouts: &r.cfg.Timeouts,
		Asked: r.model("m"), Model: r.model("m"), Estimator: new(meter.Estimator), Body: body, Prompt: new(usage.PromptOf(body)),
	}
}

func (r *rig) take(request *Request) (*Hold, *Refusal) {
	h := new(Hold)
	h.Begin(r.accounts["a"])
	_, refusal := h.Take(r.t.Context(), request)
	return h, refusal
}

func (r *rig) granted(request *Request) *Hold {
	r.t.Helper()
	h, refusal := r.take(request)
	if refusal != nil {
		r.t.Fatalf("refused: %s", refusal.Err.Message)
	}
	return h
}

func (r *rig) refused(code string) *Refusal {
	r.t.Helper()
	_, refusal := r.take(r.request(`"max_tokens":10`))
	if refusal == nil || refusal.Err.Code != code {
		r.t.Fatalf("got the refusal %+v, want %s", refusal, code)
	}
	return refusal
}

// finish ends a request with an answer of 1,000 tokens in all.
func (r *rig) finish(h *Hold, request *Request) {
	record := &meter.Record{
		ID: request.ID, Time: request.Arrival, Team: "a", Model: "m", Result: meter.Answered, UsageSource: meter.Reported,
		Tokens: meter.Tokens{Prompt: 10, Output: 990},
	}
	_, cost := request.Model.Price.Charge(record.Tokens)
	record.Cost = meter.Some(cost)
	h.Settle(record, new(wire.Reply), Attempts{})
	r.opts.Ledger.Append(record)
	r.NoteRecord(record)
	h.Publish()
}

func (r *rig) spendADollar() {
	r.t.Helper()
	request := r.request(`"max_tokens":990`)
	r.finish(r.granted(request), request)
}

func same[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func TestAnAlertIsRaisedOnceInAPeriodEvenAcrossARestart(t *testing.T) {
	r := newRig(t, nil, "budget: {usd: 4, per: month, alerts: [25%]}")
	r.spendADollar()
	r.restart()
	r.spendADollar()
	r.clock.Advance(24 * time.Hour)
	r.spendADollar()
	r.mu.Lock()
	defer r.mu.Unlock()
	const text = " Team a has reached 25% of its budget: it has spent $1 of $4 for the month, which ends at "
	same(t, "alerts", strings.Join(r.alerts, "\n"), "2021-03-31"+text+"2021-04-01T00:00:00+09:00.\n2021-04-01"+text+"2021-05-01T00:00:00+09:00.")
}

func TestANewBudgetCountsEarlierRequestsAndThoseThatWereOpen(t *testing.T) {
	r := newRig(t, nil, "org: x")
	r.spendADollar()
	request := r.request(`"n":1`)
	open := r.granted(request)
	r.configure("budget: {usd: 5, per: day}")
	same(t, "spent before there was a budget", r.budget().Spent, dollar)

	r.finish(open, request)
	awaitSpending(r, 2*dollar)
}

func TestARepricingLowersWhatABudgetHasSpent(t *testing.T) {
	r := newRig(t, nil, "budget: {usd: 1, per: month}")
	r.spendADollar()
	r.refused(wire.CodeBudgetSpent)
	if err := r.opts.Ledger.CatchUp(t.Context()); err != nil {
		t.Fatal(err)
	}
	cheaper := restate.Request{Definition: r.cfg.Qualified, Prices: meter.Prices{"m": r.model("cheap").Price}}
	if err := restate.Run(t.Context(), r.opts.Ledger.Reader().Editor("test"), cheaper, func(restate.Progress) {}); err != nil {
		t.Fatal(err)
	}
	awaitSpending(r, dollar/1000)
	r.spendADollar()
}

// awaitSpending waits for the recount that runs in the background.
func awaitSpending(r *rig, want meter.USD) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); r.budget().Spent != want; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("$%s is spent, want $%s", r.budget().Spent, want)
		}
	}
}

func TestRemovingATeamsLimitsFreesItsOpenRequests(t *testing.T) {
	r := newRig(t, nil, "limits: {concurrency: 1}")
	r.granted(r.request(`"n":1`))
	r.refused(wire.CodeRateLimit)
	before := r.accounts
	r.configure("org: x")
	same(t, "accounts", len(r.accounts), 0)
	r.accounts = before
	r.granted(r.request(`"n":1`))
}
