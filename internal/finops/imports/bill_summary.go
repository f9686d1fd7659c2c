package imports

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/meter"
)

const (
	maxExamples     = 5
	maxUnrecognised = 50
)

type billTotal struct {
	spend  amounts
	bought map[string]amounts // the spend, by GPU type and purchase
	apart  map[fleetdata.ChargeKind]amounts
}

func totalOf(statements []fleetdata.Statement) billTotal {
	t := billTotal{bought: map[string]amounts{}, apart: map[fleetdata.ChargeKind]amounts{}}
	for _, s := range statements {
		for _, line := range s.Lines {
			if line.Kind == fleetdata.Credit || line.Kind == fleetdata.Tax {
				t.apart[line.Kind] = t.apart[line.Kind].plus(amountsOf(line))
				continue
			}
			what := strings.TrimSpace(line.GPUType + " " + string(line.Purchase))
			if line.Kind == fleetdata.Unused {
				what += ", unused"
			}
			t.spend, t.bought[what] = t.spend.plus(amountsOf(line)), t.bought[what].plus(amountsOf(line))
		}
	}
	return t
}

func (b *bill) noteTotal(t billTotal) {
	for _, what := range slices.Sorted(maps.Keys(t.bought)) {
		b.note("%s: %s GPU hours, $%s.", what, hoursText(t.bought[what].GPUHours), t.bought[what].Effective)
	}
	for _, kind := range slices.Sorted(maps.Keys(t.apart)) {
		b.note("Listed apart, as %s: %s dollars.", kind, t.apart[kind].Effective)
	}
	if b.fees.rows > 0 {
		b.note("Counted %s of fees, discounts and reservations in cost alone ($%s), since other rows have their hours.", counted(b.fees.rows, "row"), b.fees.cost)
	}
	if b.unmeasured.rows > 0 {
		b.note("Counted %s of GPU use in cost alone ($%s), for want of a ConsumedQuantity: the GPU hours are too few.", counted(b.unmeasured.rows, "row"), b.unmeasured.cost)
	}
	if b.endsADayEarly {
		b.note("A row ends on a month's last day, which it leaves out: end is exclusive.")
	}
}

func (b *bill) noteSkipped() {
	if b.filtered > 0 {
		b.note("Skipped %s that --only leaves out.", counted(b.filtered, "row"))
	}
	var doubtful rowTally
	for _, t := range b.unrecognised {
		doubtful = rowTally{doubtful.rows + t.rows, doubtful.cost + t.cost}
	}
	if other := b.Rows - b.Imported - b.filtered - doubtful.rows - b.licences.rows; other > 0 {
		b.note("Skipped %s not for GPUs.", counted(other, "row"))
	}
	if b.licences.rows > 0 {
		b.note("Skipped %s of licences for software on GPUs, with $%s. To count their cost, give --gpu 'TEXT=0xTYPE'.", counted(b.licences.rows, "row"), b.licences.cost)
	}
	if doubtful.rows > 0 {
		b.note("Skipped %s that may be for GPUs, with $%s.", counted(doubtful.rows, "row"), doubtful.cost)
	}
	costliestFirst := slices.SortedFunc(maps.Keys(b.unrecognised), func(x, y string) int {
		return cmp.Or(cmp.Compare(b.unrecognised[y].cost, b.unrecognised[x].cost), cmp.Compare(x, y))
	})
	for _, text := range costliestFirst[:min(len(costliestFirst), maxUnrecognised)] {
		t := b.unrecognised[text]
		b.note("Not recognised, in %s with $%s: %.200q. If that is GPU time, say so with --gpu 'TEXT=8xH100-SXM'.", counted(t.rows, "row"), t.cost, text)
	}
}

func (b *bill) nothingFound() error {
	return sheet.Errorf("no GPU rows were found in %s. %s", strings.Join(b.files, ", "), strings.Join(b.Notes, " "))
}

func (b *bill) noteChange(change fleetdata.BillChange) {
	if len(change.Replaced) > 0 {
		b.note("Replaced the earlier bill of %s. To keep both, import each with a --source of its own.", sourcesOf(change.Replaced))
	}
	if beside := slices.DeleteFunc(change.Beside, func(s fleetdata.Statement) bool { return s.Spend == 0 }); len(beside) > 0 {
		b.note("This adds to the bill of %s, which covers some of the same time.", sourcesOf(beside))
	}
}

func sourcesOf(statements []fleetdata.Statement) string {
	var names []string
	for _, s := range statements {
		names = append(names, fmt.Sprintf("%q for %s", s.Source, cmp.Or(s.Period, s.Month)))
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}

func inPlaceOf(replaced []fleetdata.Statement) string {
	if len(replaced) == 0 {
		return ""
	}
	var spend meter.USD
	for _, s := range replaced {
		spend += s.Spend
	}
	return fmt.Sprintf(", in place of $%s imported before", spend)
}

func hoursText(hours float64) string {
	return strconv.FormatFloat(math.Round(hours*1e6)/1e6, 'f', -1, 64)
}
