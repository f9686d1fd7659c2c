// Package report turns the ledger's sums into tables for people and programs.
//
// A report is a function in a file of its own, named in reports. It adds sums
// and divides last, and shows what is not known as null, never as 0.
package report

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ops/slo"
)

var reports = map[string]func(context.Context, *ledger.Reader, Request) (*Table, error){
	"usage":  usage,
	"misses": misses,
	"tasks":  tasks,
	SLO:      objectives,

	"kpis":           kpis,
	"scorecard":      scorecard,
	"allocation":     allocation,
	Packet:           packet,
	CommitmentReport: commitment,
}

// Request says what a report covers.
type Request struct {
	By       []string       // columns to group by; empty for the report's default
	From, To time.Time      // To is exclusive; a zero time sets no limit
	Zone     *time.Location // of hours, days and longer periods; nil is UTC
	Now      time.Time      // zero for the clock's

	Only ledger.Filter
	// Confined says that the reader may know only of Only.Team, and so not of the fleet's budget or who answers for it.
	Confined bool

	// Targets are those of each class. For one that is left out, the ledger's apply.
	Targets map[string]slo.Targets
	// Plan is the fleet's. With nil, the ledger's applies.
	Plan *finance.Plan
	// Config has the settings that advice on misses goes by. It may be nil.
	Config *config.Config

	Commitment        Commitment
	TargetUtilisation float64 // the share of its time that a GPU in service should be busy; 0 means 0.7
}

func (req Request) filtered() bool { return req.Only != ledger.Filter{} }

// scope names what the filter selects, to follow a title.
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

func mistake(format string, args ...any) error {
	return &RequestError{fmt.Sprintf(format, args...)}
}

func unknown(kind, name string, valid []string) error {
	return mistake("unknown %s %q: choose from %s", kind, name, strings.Join(valid, ", "))
}

// Names returns the names of the reports, sorted.
func Names() []string { return slices.Sorted(maps.Keys(reports)) }

// Run makes the named report, with the basis of its figures if they come from a ledger.
func Run(ctx context.Context, reader *ledger.Reader, name string, req Request) (*Table, error) {
	run, ok := reports[name]
	if !ok {
		return nil, unknown("report", name, Names())
	}
	if !req.To.IsZero() && req.From.After(req.To) {
		return nil, mistake("from (%s) is after to (%s)", req.From.Format(time.RFC3339Nano), req.To.Format(time.RFC3339Nano))
	}
	if req.Zone == nil {
		req.Zone = time.UTC
	}
	if req.Now.IsZero() {
		req.Now = time.Now()
	}
	table, err := run(ctx, reader, req)
	if err != nil || reader == nil {
		return table, err
	}
	if name == SLO {
		req = req.withBudgetWindow()
	}
	table.basis, err = readBasis(ctx, reader, req, table.whole)
	return table, err
}
