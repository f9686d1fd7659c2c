package demo

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/cache/diagnose"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/meter"
)

// Another replica is started for each scaleAt that an hour's calls take together.
const scaleAt = 70 * time.Minute

// serve scales a model's pool to an hour's tasks, routes them, and returns what the replicas did.
func (h *history) serve(m *config.Model, hour time.Time, tasks []*task) (hours []fleetdata.ReplicaHour) {
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return t.calls[0].Model != m.Name })
	var demand time.Duration
	for _, t := range tasks {
		for i := range t.calls {
			demand += t.calls[i].Total - t.calls[i].Queue
		}
	}
	pool := m.Backends[:min(1+int(demand/scaleAt), len(m.Backends))]
	if m.Name == big && h.phaseOf(hour) != calm {
		hours, pool = append(hours, h.replicaHour(m, m.Backends[0], hour, nil)), m.Backends[1:2]
		hours[0].InService = 0
	}

	served := make([][]*meter.Record, len(pool))
	for n, t := range tasks {
		replica := n % len(pool)
		for i := range t.calls {
			r := &t.calls[i]
			if r.Attempts == 0 {
				continue
			}
			if r.MissCause == string(diagnose.RoutedAway) {
				replica = (replica + 1) % len(pool)
				if len(pool) == 1 {
					r.MissCause = string(diagnose.Evicted) // there was nowhere else to go
				}
			}
			r.Backend = pool[replica].Name
			explainRoute(r, len(pool))
			served[replica] = append(served[replica], r)
		}
	}
	for i, backend := range pool {
		hours = append(hours, h.replicaHour(m, backend, hour, served[i]))
	}
	return hours
}

func explainRoute(r *meter.Record, replicas int) {
	r.ExpectedCached = r.Tokens.Cached
	if r.MissCause == string(diagnose.Evicted) {
		r.ExpectedCached += r.LostTokens
	}
	switch {
	case replicas == 1:
		r.Route = meter.RouteOnly
	case r.MissCause == string(diagnose.RoutedAway):
		r.Route = meter.RouteHolderBusy
	case r.ExpectedCached > 0:
		r.Route = meter.RoutePrefix
	default:
		r.Route = meter.RouteLoad
	}
}

// replicaHour works out the telemetry from the calls, so that the two agree.
func (h *history) replicaHour(m *config.Model, b *config.Backend, hour time.Time, calls []*meter.Record) fleetdata.ReplicaHour {
	const kvTokens = 150_000
	slices.SortFunc(calls, func(a, b *meter.Record) int { return a.Time.Add(a.Queue).Compare(b.Time.Add(b.Queue)) })
	var busy, kv time.Duration
	until := hour
	for _, r := range calls {
		if end := endOf(r); end.After(until) {
			busy, until = busy+min(end.Sub(until), r.Total-r.Queue), end
		}
		kv += (r.Total - r.Queue) / kvTokens * time.Duration(r.Tokens.Prompt+r.Tokens.Output/2)
	}
	length, speed := min(time.Hour, h.now.Sub(hour)), engines[m.Name]
	gauge := func(used time.Duration) fleetdata.Gauge {
		return fleetdata.Gauge{Seen: length, Used: min(used, length)}
	}
	return fleetdata.ReplicaHour{
		Start: hour, Backend: b.Name, Models: []string{m.Name},
		GPUType: b.GPU.Type.Name, GPUs: b.GPU.Count, Purchase: fleetdata.Purchase(b.GPU.Purchase), PerGPUHour: b.GPU.PerGPUHour, PeakGBs: b.GPU.Type.PeakGBs,
		Allocated: length, InService: length,
		Busy: gauge(busy), Bandwidth: gauge(h.about(busy*7/10, 0.05)), KVUse: gauge(kv),
		PrefillPerToken: time.Second / time.Duration(speed.PrefillRate), DecodePerToken: speed.StepTime, Timed: busy,
	}
}

// importBill imports a statement for each month, with a line for each stretch that a replica ran in a day.
// The last day has not been billed yet.
func importBill(ctx context.Context, editor ledger.Editor, hours []fleetdata.ReplicaHour) error {
	var bill []fleetdata.Statement
	var open map[string]int // each backend's last line in the last statement
	today := hours[len(hours)-1].Start.Truncate(day)
	for _, hour := range hours {
		if !hour.Start.Before(today) {
			break
		}
		if month := hour.Start.Format("2006-01"); len(bill) == 0 || bill[len(bill)-1].Month != month {
			bill, open = append(bill, fleetdata.Statement{Source: historyGateway, Month: month, From: hour.Start}), map[string]int{}
		}
		s := &bill[len(bill)-1]
		if i, ok := open[hour.Backend]; !ok || !s.Lines[i].End.Equal(hour.Start) || hour.Start.Hour() == 0 {
			open[hour.Backend] = len(s.Lines)
			s.Lines = append(s.Lines, fleetdata.BillLine{
				Start: hour.Start, Kind: fleetdata.GPUTime, Purchase: hour.Purchase, GPUType: hour.GPUType, Backend: hour.Backend, Model: hour.Models[0],
			})
		}
		line, cost := &s.Lines[open[hour.Backend]], finance.Scale(*hour.PerGPUHour, hour.GPUs)
		line.End, line.GPUHours, line.Effective, line.Billed = hour.Start.Add(time.Hour), line.GPUHours+hour.GPUs, line.Effective+cost, line.Billed+cost
		s.To, s.Spend = line.End, s.Spend+cost
	}
	if len(bill) == 0 {
		return nil
	}
	return fleetdata.ImportBill(ctx, editor, bill, func(fleetdata.BillChange) string {
		return fmt.Sprintf("Imported a generated bill, from %s to %s.", bill[0].From.Format(time.DateOnly), today.Format(time.DateOnly))
	})
}
