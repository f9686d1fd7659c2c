// Package fleet works out what the GPUs really cost, and who used them.
//
// It joins three things in the ledger: what each replica did in each hour, the bill, and the sums of the records.
// It stores nothing, since a bill that is imported later changes the past.
//
// It goes through time in order. Each UTC hour is cut into slices (slicer.go), and the bill's lines are matched to
// the replicas of each slice (slice.go). A replica's busy cost goes to the callers of that hour, by their work
// (replica.go). Its idle cost waits for the end of the UTC day, and goes to that day's callers (day.go).
//
// Two invariants hold. A team's cost does not depend on a report's zone or grouping: where a period ends inside an
// hour, that hour's costs are divided by time. And money is only ever split into parts that add up exactly.
// docs/reference/reports.md has the formulas.
package fleet

import (
	"cmp"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/meter"
)

// Line says what some cost was for.
type Line int

// The lines. Their spend adds up to the bill.
const (
	Busy        Line = iota // a replica's work on someone's calls
	Direct                  // the bill names the team
	Idle                    // a replica that had no work
	Shared                  // configured costs beside the GPUs
	Unused                  // a commitment that the bill says was not used
	Unseen                  // paid for, with no sample of what it did
	Unallocated             // work that no record explains, or a rule that found nobody
	lineCount
)

func (l Line) String() string {
	return [...]string{"busy", "direct", "idle", "shared", "unused", "unseen", "unallocated"}[l]
}

// Query says what to allocate, and which rows to keep apart.
type Query struct {
	rollup.Grouping // its periods must start on local hours
	Zone            *time.Location
	Now             time.Time
	Plan            finance.Plan
	Providers       []string // backends that are hosted providers, beside those that the ledger knows
}

// Row is the calls and the costs that share a period and some labels.
type Row struct {
	rollup.Group
	Lines    [lineCount]Amount
	OffFleet OffFleet

	NamedBusy  float64 // the busy GPU hours that have a product
	BestOutput float64 // the tokens that its allocated time would give at the best rate seen

	allocatedIn map[*pool]float64
}

// Add adds other's calls and costs to r.
func (r *Row) Add(other *Row) {
	r.Sums.Add(other.Sums)
	for line := range r.Lines {
		r.Lines[line].Add(other.Lines[line])
	}
	r.OffFleet.add(other.OffFleet)
	r.NamedBusy += other.NamedBusy
	r.BestOutput += other.BestOutput
}

// Total returns the sum of the lines.
func (r *Row) Total() (total Amount) {
	for _, amount := range &r.Lines {
		total.Add(amount)
	}
	return total
}

// Allocation is the fleet's cost over a stretch of time.
type Allocation struct {
	// Rows are always split by team, whatever the query groups by.
	Rows []*Row
	// Credits and Tax are in no row.
	Credits, Tax Adjustment
	// First and Last are the earliest and the latest instant that has a cost, or zero.
	First, Last time.Time

	onlyModel string // of the query's filter
	inService map[service]float64
	teams     map[string]meter.Labels // each one's org and product
}

// Adjustment is what a bill adds or takes off beside its GPU time.
type Adjustment struct{ Effective, Billed meter.USD }

// service names a backend, else a model, else the whole fleet, in a period.
type service struct {
	period         int64 // its start, in Unix seconds
	model, backend string
}

// HoursInService returns for how many hours the group's backend was in service. For a group with no backend it
// goes by the model, and with no model by the whole fleet. For a group with no period it covers the whole query.
func (a *Allocation) HoursInService(g *rollup.Group) float64 {
	key := service{period: g.Start.Unix(), backend: g.Labels[meter.DimBackend]}
	if key.backend == "" {
		key.model = cmp.Or(g.Labels[meter.DimModel], a.onlyModel)
	}
	return a.inService[key]
}

// labelsOf returns a team's labels, with the org and the product of its latest calls.
func (a *Allocation) labelsOf(team string) meter.Labels {
	labels := a.teams[team]
	labels[meter.DimTeam] = team
	return labels
}

// Keep returns a copy of labels that has only some dimensions.
func Keep(labels *meter.Labels, dimensions []meter.Dimension) (kept meter.Labels) {
	for _, d := range dimensions {
		kept[d] = labels[d]
	}
	return kept
}
