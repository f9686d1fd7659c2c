// Package report turns the ledger's sums into tables for people and programs.
//
// A report is a function in a file of its own, listed in definitions. tasks.go is the shortest example. Two rules
// hold for all of them. A ratio is one sum divided by another, and never a mean of ratios. A value that is not
// known is shown as null, and never as 0.
package report

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/ops/slo"
)

// The names of the reports that the command line treats specially.
const (
	SLO              = "slo"        // the only report that can find a breach
	Packet           = "packet"     // a page of HTML
	CommitmentReport = "commitment" // which can also be made from a file, with no ledger
)

// Definition is what the admin API needs to know to serve a report.
type Definition struct {
	run func(context.Context, *ledger.Reader, Request) (*Report, error)

	FleetOnly       bool   // a token that is limited to a team may not read it
	TakesCommitment bool   // it reads [CommitmentParameters]
	DefaultFormat   string // in the admin API; empty means JSON
}

// definitions lists every report. The admin API and the command line both take their list from it.
var definitions = map[string]Definition{
	"usage":          {run: usage},
	"misses":         {run: misses},
	"tasks":          {run: tasks},
	SLO:              {run: objectives},
	"kpis":           {run: kpis},
	"scorecard":      {run: scorecard},
	"allocation":     {run: allocation},
	Packet:           {run: packet, TakesCommitment: true, DefaultFormat: "html"},
	CommitmentReport: {run: commitment, TakesCommitment: true, FleetOnly: true},
}

// Lookup finds a report by its name.
func Lookup(name string) (Definition, bool) {
	d, ok := definitions[name]
	return d, ok
}

// Request says what a report covers.
type Request struct {
	By       []string       // columns to group by; empty for the report's default
	From, To time.Time      // To is exclusive; a zero time sets no limit
	Zone     *time.Location // of hours, days and longer periods; nil is UTC
	Now      time.Time      // the present, by the gateway's clock; zero means the system's

	Only rollup.Filter
	// Confined is set for a caller who may know only about Only.Team. The report then leaves out the fleet's
	// budget, and who must act on a breach.
	Confined bool

	// Targets are the objectives of each class. A class that is left out has those that are stored in the ledger.
	Targets map[string]slo.Targets
	// Plan is the fleet's budget and rules. If it is nil, the plan that is stored in the ledger is used.
	Plan *finance.Plan
	// Config is used to advise on cache misses, and to tell which backends are hosted providers. It may be nil.
	Config *config.Config

	Commitment        Commitment
	TargetUtilisation float64 // the share of its time that a GPU in service should be busy; 0 means 0.7
}

func (req Request) filtered() bool { return req.Only != rollup.Filter{} }

// scope describes the filter, as text to append to a title.
func (req Request) scope() (text string) {
	if req.Only.Team != "" {
		text += ", team " + sheet.Printable(req.Only.Team)
	}
	if req.Only.Model != "" {
		text += ", model " + sheet.Printable(req.Only.Model)
	}
	return text
}

// RequestError is a mistake in what the caller asked for. Its message says
// what would be right.
type RequestError struct{ message string }

func (e *RequestError) Error() string { return e.message }

func requestErrorf(format string, args ...any) error {
	return &RequestError{fmt.Sprintf(format, args...)}
}

func unknownChoice(kind, name string, valid []string) error {
	return requestErrorf("unknown %s %q: choose from %s", kind, name, strings.Join(valid, ", "))
}

// Names returns the names of the reports, sorted.
func Names() []string { return slices.Sorted(maps.Keys(definitions)) }

// Run makes the named report. Unless reader is nil, it adds the basis of the figures.
func Run(ctx context.Context, reader *ledger.Reader, name string, req Request) (*Report, error) {
	definition, ok := definitions[name]
	if !ok {
		return nil, unknownChoice("report", name, Names())
	}
	if !req.To.IsZero() && req.From.After(req.To) {
		return nil, requestErrorf("from (%s) is after to (%s)", req.From.Format(time.RFC3339Nano), req.To.Format(time.RFC3339Nano))
	}
	if req.Zone == nil {
		req.Zone = time.UTC
	}
	if req.Now.IsZero() {
		req.Now = clock.System.Now()
	}
	report, err := definition.run(ctx, reader, req)
	if err != nil || reader == nil {
		return report, err
	}
	if name == SLO {
		req = req.withBudgetWindow()
	}
	report.basis, err = readBasis(ctx, reader, req, report.periodSums)
	return report, err
}

// plan returns the request's plan for the fleet, or else the ledger's.
func (req Request) plan(ctx context.Context, reader *ledger.Reader) (finance.Plan, error) {
	if req.Plan != nil {
		return *req.Plan, nil
	}
	return reader.Plan(ctx)
}

// withBudgetWindow gives a request that has no start the start of the error budget's window. That is rounded to a
// quarter of an hour, since the ledger keeps sums for those.
func (req Request) withBudgetWindow() Request {
	if req.From.IsZero() {
		end := req.To
		if end.IsZero() {
			end = req.Now
		}
		req.From = end.Add(-slo.BudgetWindow.Length()).Truncate(15 * time.Minute)
	}
	return req
}
