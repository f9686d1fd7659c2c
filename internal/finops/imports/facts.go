package imports

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/meter"
)

var (
	weekSums = []sheet.Column{
		{Name: "busy_gpu_hours", Kind: sheet.Number, Optional: true},
		{Name: "paid_gpu_hours", Kind: sheet.Number, Optional: true},
		{Name: "committed_gpu_hours", Kind: sheet.Number, Optional: true},
		{Name: "gpu_spend_usd", Kind: sheet.Number, Optional: true},
		{Name: "qualified_tasks", Kind: sheet.Whole, Optional: true},
		{Name: "good_req_minutes", Kind: sheet.Number, Optional: true},
		{Name: "req_minutes", Kind: sheet.Number, Optional: true},
	}
	factsLayout = &sheet.Layout{
		Name:    "a table of facts",
		Columns: slices.Concat([]sheet.Column{{Name: "week", Kind: sheet.Time}, {Name: "team"}, {Name: "model"}}, weekSums),
	}
	dollarRate = decimal.New(1, 0)
)

// Facts imports the scorecard's weekly sums.
func Facts(ctx context.Context, editor ledger.Editor, files Files, options Options) (Summary, error) {
	type owner struct{ team, model string }
	type seenWeek struct {
		day  time.Time
		line int
	}
	var (
		s       Summary
		weeks   []fleetdata.WeekFacts
		seen    = map[owner][]seenWeek{}
		unknown = map[string]int{}
		names   = unknownNames{known: options.Known}
	)
	err := s.eachRow(files, options.Sheet, func(row *sheet.Row) {
		week := readWeek(row)
		day, _ := time.Parse(time.DateOnly, week.Week) // readWeek wrote it
		key := owner{week.Team, week.Model}
		names.check(week.Team, week.Model)
		for _, other := range seen[key] {
			if day.Sub(other.day).Abs() < 7*24*time.Hour {
				row.Refuse("week", "overlaps the week in row %d, of the same team and model: give one row for each week", other.line)
			}
		}
		seen[key], weeks = append(seen[key], seenWeek{day, row.Line}), append(weeks, week)
		for _, sum := range weekSums {
			if !row.Has(sum.Name) {
				unknown[sum.Name]++
			}
		}
	}, factsLayout)
	if err != nil {
		return s, err
	}
	var absent []string
	for _, sum := range weekSums {
		if n := unknown[sum.Name]; n > 0 {
			s.note("%s is not known for %d of %s.", sum.Name, n, counted(s.Rows, "row"))
		}
		if unknown[sum.Name] == s.Rows {
			absent = append(absent, sum.Name)
		}
	}
	if len(absent) == len(weekSums) {
		return s, sheet.Errorf("no row has a value in any of the columns %s", strings.Join(absent, ", "))
	}
	s.Imported = len(weeks)
	names.noteIn(&s)
	err = fleetdata.ImportWeeks(ctx, editor, weeks, func(replaced int) string {
		return s.conclude("%s of weekly facts%s", counted(len(weeks), "row"), replacing(replaced))
	})
	return s, err
}

func readWeek(row *sheet.Row) fleetdata.WeekFacts {
	return fleetdata.WeekFacts{
		Week: row.Time("week").Format(time.DateOnly), Team: row.Text("team"), Model: row.Text("model"),

		BusyGPUHours:      ifKnown(row, "busy_gpu_hours", row.Quantity),
		PaidGPUHours:      ifKnown(row, "paid_gpu_hours", row.Quantity),
		CommittedGPUHours: ifKnown(row, "committed_gpu_hours", row.Quantity),
		GPUSpend:          ifKnown(row, "gpu_spend_usd", func(column string) meter.USD { return row.Dollars(column, dollarRate) }),
		QualifiedTasks:    ifKnown(row, "qualified_tasks", row.Count),
		GoodReqMinutes:    ifKnown(row, "good_req_minutes", row.Quantity),
		ReqMinutes:        ifKnown(row, "req_minutes", row.Quantity),
	}
}

func ifKnown[T any](row *sheet.Row, column string, read func(string) T) *T {
	if !row.Has(column) {
		return nil
	}
	return new(read(column))
}

func replacing(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(", in place of %d imported before", n)
}
