package report

import (
	"context"
	"slices"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/internal/finops/fleet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/meter"
)

// kpis reports the seven inference KPIs.
func kpis(ctx context.Context, reader *ledger.Reader, req Request) (*Report, error) {
	by, query, err := costQuery(ctx, reader, req, "model")
	if err != nil {
		return nil, err
	}
	costs, err := fleet.Allocate(ctx, reader, query)
	if err != nil {
		return nil, err
	}
	rows, sum := costRows(by, costs)
	total := newKPIRow(sum, costs)
	t := tableOfFields(by, total.fields(nil))
	earlier := map[meter.Labels]*kpiRow{} // rows with the same labels come in the order of time
	for _, row := range rows {
		r := newKPIRow(row, costs)
		t.addFields(by.cells(row.Group), r.fields(earlier[row.Labels]))
		earlier[row.Labels] = r
	}

	latency := []string{"ttft_mean_ms", "ttft_cost_usd", "tbt_mean_ms", "tbt_cost_usd", "cost_per_ms_usd"}
	if query.Period != nil {
		latency = append(latency, "ttft_ms_gained", "ttft_cost_per_ms_gained_usd", "tbt_ms_gained", "tbt_cost_per_ms_gained_usd")
	}
	report := &Report{main: t, annexes: []annex{total.missing().annex()}}
	report.showAs("Inference KPIs. Token cost and GPU cost are two views of the same calls: never add them.",
		annex{"cache and answers", t.narrowed(by, "cache_hit_rate", "token_hit_rate", "answers", "cost_per_answer_usd", "gpu_cost_per_answer_usd")},
		annex{"latency", t.narrowed(by, latency...)},
		annex{"serving", t.narrowed(by, "gpu_spend_usd", "hours_in_service", "serving_cost_per_hour_usd", "bandwidth_use", "bandwidth_cost_usd")},
		annex{"runtime", t.narrowed(by, "productive_runtime", "waste", "gpu_activity", "busy_source", "kv_use", "throughput_to_best", "queue_mean_ms", "success_rate")},
	)
	return report, nil
}

type kpiRow struct {
	*fleet.Row
	cost  fleet.Amount
	hours float64 // in service
}

func newKPIRow(row *fleet.Row, costs *fleet.Allocation) *kpiRow {
	return &kpiRow{row, row.Total(), costs.HoursInService(&row.Group)}
}

func (r *kpiRow) infrastructure() meter.USD { return r.cost.Spend + r.cost.Overhead() }

func (r *kpiRow) hasRate() bool { return r.cost.Priced() && r.hours > 0 }

// costOf returns what the infrastructure costs in some milliseconds.
func (r *kpiRow) costOf(ms meter.Opt[float64]) cell {
	const msAnHour = 3.6e6
	return dollars(finance.Scale(r.infrastructure(), ms.Value/msAnHour/r.hours), ms.Known && r.hasRate())
}

func (r *kpiRow) ttft() meter.Opt[float64] { return meanMillis(r.TTFTMicros, r.FirstTokens) }
func (r *kpiRow) tbt() meter.Opt[float64]  { return meanMillis(r.TBTMicros, r.Paced) }

func meanMillis(micros, n int64) meter.Opt[float64] {
	return meter.Opt[float64]{Value: float64(micros) / 1000 / float64(n), Known: n > 0}
}

// fields returns the row's columns. Before is the row with the same labels in the previous period, or nil.
func (r *kpiRow) fields(before *kpiRow) []field {
	c, priced := &r.cost, r.cost.Priced()
	return slices.Concat([]field{
		numberField("cache_hit_rate", ratio(r.Hits, r.KnownRequests)),
		numberField(tokenHitRate.name, tokenHitRate.value(r.Sums)),
		numberField("ttft_cost_usd", r.costOf(r.ttft())),
		numberField("tbt_cost_usd", r.costOf(r.tbt())),
		numberField("bandwidth_cost_usd", dollarsPer(c.BandwidthSpend, true, c.UsedBandwidth)),
		numberField(costPerAnswer.name, costPerAnswer.value(r.Sums)),
		numberField("gpu_cost_per_answer_usd", dollarsPer(r.infrastructure(), priced, float64(r.Answers-r.OffFleet.Answers))),
		numberField("serving_cost_per_hour_usd", dollarsPer(r.infrastructure(), priced, r.hours)),
		numberField("productive_runtime", quotient(c.Productive, c.Allocated)),
		numberField("waste", quotient(c.Allocated-c.Productive, c.Allocated)),

		numberField(meanTTFT.name, meanTTFT.value(r.Sums)),
		numberField("tbt_mean_ms", millis(r.TBTMicros, r.Paced)),
		numberField("cost_per_ms_usd", r.costOf(meter.Some(1.0))),
	}, r.gain("ttft", before, (*kpiRow).ttft), r.gain("tbt", before, (*kpiRow).tbt), []field{
		numberField("bandwidth_use", quotient(c.UsedBandwidth, c.PeakBandwidth)),
		numberField("gpu_activity", quotient(c.Active, c.Allocated)),
		busySource(c.Active, c.Estimated+max(0, c.Active-c.Busy)), // a replica of unknown size has no exporter
		numberField("kv_use", quotient(c.KVUsed, c.KVSeen)),
		numberField("throughput_to_best", quotient(c.OutputTokens, r.BestOutput)),
		numberField("queue_mean_ms", millis(r.QueueMicros, r.Dispatched)),
		numberField("success_rate", ratio(r.Answers, r.Answers+r.Failures+r.Cancellations)),

		numberField(requests.name, requests.value(r.Sums)),
		numberField("answers", count(r.Answers)),
		numberField(cost.name, cost.value(r.Sums)),
		numberField("gpu_spend_usd", dollars(c.Spend, priced)),
		numberField("billed_usd", dollars(c.Billed, priced && !c.AllEstimated())),
		numberField("network_usd", money(c.Network)),
		numberField("storage_usd", money(c.Storage)),
		numberField("shared_usd", money(c.Shared)),
		numberField("hours_in_service", quantity(r.hours, r.hours > 0)),
		r.missing().field(),
		numberField("estimated_gpu_spend_usd", dollars(c.BySettings, priced)),
	})
}

// gain returns by how much a latency fell since the period before, and what
// each millisecond of that added to the cost of an hour.
func (r *kpiRow) gain(name string, before *kpiRow, latency func(*kpiRow) meter.Opt[float64]) []field {
	gained, price := null, null
	if before != nil && latency(before).Known && latency(r).Known {
		ms := latency(before).Value - latency(r).Value
		more := finance.Scale(r.infrastructure(), 1/r.hours) - finance.Scale(before.infrastructure(), 1/before.hours)
		gained, price = decimal(meter.Some(ms), 3), dollarsPer(more, r.hasRate() && before.hasRate(), ms)
	}
	return []field{numberField(name+"_ms_gained", gained), numberField(name+"_cost_per_ms_gained_usd", price)}
}

func (r *kpiRow) missing() (m missing) {
	m.unless(r.KnownRequests > 0, cacheInput)
	m.unless(r.FirstTokens > 0 && r.Paced > 0, streamInput)
	m.unless(r.Answers > 0, answersInput)
	m.unless(r.Unpriced == 0, priceInput)
	m.unless(r.cost.Priced() && r.cost.Unpriced == 0, gpuCostInput)
	m.unless(r.hours > 0, serviceInput)
	m.unless(r.cost.UsedBandwidth > 0, bandwidthInput)
	m.unless(r.cost.Allocated > 0, busyInput)
	return m
}
