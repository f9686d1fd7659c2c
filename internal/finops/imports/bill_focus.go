package imports

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
)

// These columns may say what hardware a row is for. A resource's name is not
// among them, since people call all sorts of things "gpu".
var (
	descriptionColumns = []string{"ChargeDescription", "SkuMeter", "x_SkuMeterName", "x_UsageType"}
	detailColumns      = []string{"SkuId", "SkuPriceDetails"}
)

var focusLayout = func() *sheet.Layout {
	layout := &sheet.Layout{Name: "a FOCUS bill", UTC: true, Columns: []sheet.Column{
		{Name: "ChargePeriodStart", Kind: sheet.Time}, {Name: "ChargePeriodEnd", Kind: sheet.Time},
		{Name: "BilledCost", Kind: sheet.Number}, {Name: "EffectiveCost", Kind: sheet.Number},
		{Name: "BillingCurrency"}, {Name: "ChargeCategory"},
		{Name: "BillingPeriodStart", Kind: sheet.Time, Optional: true}, {Name: "BillingPeriodEnd", Kind: sheet.Time, Optional: true},
		{Name: "ConsumedQuantity", Kind: sheet.Number, Optional: true}, {Name: "PricingQuantity", Kind: sheet.Number, Optional: true},
	}}
	for _, name := range slices.Concat([]string{
		"ProviderName", "ServiceProviderName", "BillingAccountId", "SubAccountId", "SubAccountName", "ResourceId", "ResourceName", "Tags",
		"ConsumedUnit", "PricingUnit", "PricingCategory", "CommitmentDiscountId", "CommitmentDiscountStatus", "CapacityReservationStatus",
	}, descriptionColumns, detailColumns) {
		layout.Columns = append(layout.Columns, sheet.Column{Name: name, Optional: true})
	}
	return layout
}()

var (
	spotWords = regexp.MustCompile(`(?i)\b(spot|preemptible|low priority)`)
	// AWS's capacity blocks and Google's commitments are paid for in advance, whatever their category says.
	committedWords = regexp.MustCompile(`(?i)capacity ?block|\bcommitment(?: v\d)?:`)
	timeUnit       = regexp.MustCompile(`(?i)^(\d+ )?(?:(?:gpu|instance|node|vm)s?[- ]?(?:per )?)?(hour|hr|h|minute|min|second|sec|day)s?$`)
	hoursIn        = map[string]float64{"hour": 1, "hr": 1, "h": 1, "minute": 1.0 / 60, "min": 1.0 / 60, "second": 1.0 / 3600, "sec": 1.0 / 3600, "day": 24}
)

func (b *bill) addFOCUS(row *sheet.Row) {
	d, line := b.placeFOCUS(row)
	if row.Err() != nil {
		return
	}
	category, status := sheet.Fold(row.Text("ChargeCategory")), sheet.Fold(row.Text("CommitmentDiscountStatus"))
	text := textOf(row)
	meant := b.meaningOf(text)
	commitment := b.commitments.of(row.Text("CommitmentDiscountId"))
	if commitment != nil && status == "used" {
		commitment.used += b.dollars(row, "EffectiveCost", "BillingCurrency")
	}

	// A commitment's own rows seldom name hardware or carry tags, so they follow the use that was made of it.
	ofCommitment := commitment != nil && (status == "unused" || category == "purchase")
	selected := b.selects(row)
	if ofCommitment && (meant.kind == notForGPUs || !selected) {
		commitment.deferCharge(d, line, category == "purchase", b.chargeOf(row))
		return
	}
	if !selected {
		b.filtered++
		return
	}
	b.assign(row, &line)

	switch {
	case category == "credit" || category == "tax":
		line.Kind = fleetdata.ChargeKind(category)
		d.add(line, b.chargeOf(row))
		b.Imported++
	case meant.countsAsGPUs():
		charge := b.chargeOf(row)
		line.Kind, line.Purchase, line.GPUType = fleetdata.GPUTime, purchaseOf(row, text), meant.gpuType
		switch {
		case ofCommitment && category == "purchase":
			line.Purchase, charge.Effective = fleetdata.Committed, 0 // it is amortised into the hours that it covers
		case meant.kind == gpuFee:
			b.fees = b.fees.plus(charge.Effective)
		case category == "usage" && meant.gpus > 0 && !row.Has("ConsumedQuantity") && !row.Has("PricingQuantity"):
			b.unmeasured = b.unmeasured.plus(charge.Effective)
		case category == "usage" && meant.gpus > 0:
			charge.GPUHours = meant.gpus * hoursOf(row)
			if charge.GPUHours > 0 && charge.Effective < 0 {
				charge.GPUHours, b.fees = 0, b.fees.plus(charge.Effective) // a discount on another row's hours
			}
		}
		if meant.kind == gpuUnused || status == "unused" || sheet.Fold(row.Text("CapacityReservationStatus")) == "unused" {
			line.Kind = fleetdata.Unused
		} else if commitment != nil && status == "used" {
			commitment.onGPUs[line.GPUType] = commitment.onGPUs[line.GPUType].plus(charge)
		}
		d.add(line, charge)
		b.gpuRows++
	case meant.kind == licence:
		b.licences = b.licences.plus(b.chargeOf(row).Effective)
	case meant.kind == maybeGPUs:
		name, _, _ := strings.Cut(cmp.Or(text.description, text.details), "\n")
		b.unrecognised[name] = b.unrecognised[name].plus(b.chargeOf(row).Effective)
	}
}

func textOf(row *sheet.Row) rowText {
	join := func(columns []string) string {
		var cells []string
		for _, column := range columns {
			cells = append(cells, row.Text(column))
		}
		return strings.TrimSpace(strings.Join(cells, "\n"))
	}
	return rowText{join(descriptionColumns), join(detailColumns), cmp.Or(row.Text("ConsumedUnit"), row.Text("PricingUnit"))}
}

// placeFOCUS returns the statement that a row belongs to, and a line with the row's start and end.
func (b *bill) placeFOCUS(row *sheet.Row) (*draft, fleetdata.BillLine) {
	start, end := row.Time("ChargePeriodStart").UTC(), row.Time("ChargePeriodEnd").UTC()
	if end.Before(start) {
		row.Refuse("ChargePeriodEnd", "is before ChargePeriodStart")
	}
	// A purchase's period can be its whole term of years, but it is billed once.
	if sheet.Fold(row.Text("ChargeCategory")) == "purchase" && row.Has("BillingPeriodEnd") {
		if billed := row.Time("BillingPeriodEnd").UTC(); billed.After(start) && billed.Before(end) {
			end = billed
		}
	}
	if end.Equal(start) {
		end = start.Add(time.Second)
	}
	period := start
	if row.Has("BillingPeriodStart") {
		period = row.Time("BillingPeriodStart")
	}
	provider := cmp.Or(row.Text("ProviderName"), row.Text("ServiceProviderName"))
	source := cmp.Or(b.Source, sourceName(provider, accountID(row, "BillingAccountId")), "FOCUS")
	d := b.draftFor(draftKey{source: source, period: period.Format("2006-01")}, start, end)
	if row.Has("SubAccountId") {
		d.accounts[accountID(row, "SubAccountId")] = true
	}
	return d, fleetdata.BillLine{Start: start, End: end}
}

var roundedID = regexp.MustCompile(`^\d[.,]\d+E\+\d+$`)

// accountID reads an account's id without its leading zeros, which a spreadsheet may have dropped. It refuses an
// id that a spreadsheet has rounded, since a corrected bill would then look like another account's.
func accountID(row *sheet.Row, column string) string {
	if roundedID.MatchString(row.Text(column)) {
		row.Refuse(column, "was rounded by a spreadsheet: open the export with this column as text")
	}
	return strings.TrimLeft(row.Text(column), "0")
}

func (b *bill) chargeOf(row *sheet.Row) amounts {
	return amounts{Effective: b.dollars(row, "EffectiveCost", "BillingCurrency"), Billed: b.dollars(row, "BilledCost", "BillingCurrency")}
}

func purchaseOf(row *sheet.Row, text rowText) fleetdata.Purchase {
	switch pricing := sheet.Fold(row.Text("PricingCategory")); {
	case pricing == "committed" || row.Has("CommitmentDiscountStatus") || committedWords.MatchString(text.description):
		return fleetdata.Committed
	case pricing == "dynamic" || spotWords.MatchString(text.description) || spotWords.MatchString(text.details):
		return fleetdata.Spot
	}
	return fleetdata.OnDemand
}

// hoursOf returns for how long a row's machines ran.
func hoursOf(row *sheet.Row) float64 {
	for _, kind := range []string{"Consumed", "Pricing"} {
		if unit := timeUnit.FindStringSubmatch(row.Text(kind + "Unit")); unit != nil && row.Has(kind+"Quantity") {
			block, _ := strconv.ParseFloat(cmp.Or(strings.TrimSpace(unit[1]), "1"), 64) // it is digits
			return row.Number(kind+"Quantity").InexactFloat64() * block * hoursIn[strings.ToLower(unit[2])]
		}
	}
	row.Refuse("ConsumedUnit", "is not a unit of time, but the row names GPUs: to count its cost alone, give --gpu 'TEXT=0xTYPE'")
	return 0
}
