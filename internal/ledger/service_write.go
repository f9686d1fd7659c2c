package ledger

import (
	"context"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/slo"
	"github.com/sluice-gateway/sluice/meter"
)

const minuteWidth = int64(time.Minute)

var serviceTable = slotTable{name: "service", widths: []int64{minuteWidth, int64(time.Hour), int64(24 * time.Hour)}, merge: mergeService}

func mergeService(rows []packed) (packed, error) {
	services := modelServices{}
	for _, row := range rows {
		if err := unpackService(row, services.of); err != nil {
			return packed{}, err
		}
	}
	return services.pack(), nil
}

func endOf(r *meter.Record) int64 { return nanos(r.Time.Add(r.Total)) }

// serviceTally is the service of a batch, by the start of the minute.
type serviceTally map[int64]modelServices

// count goes by a call's end. By its arrival, a call that timed out would never
// be seen in a window shorter than the timeout.
func (t serviceTally) count(r *meter.Record) {
	if r.Class == "" {
		return // refused before it had one
	}
	start := floorTo(endOf(r), minuteWidth)
	if t[start] == nil {
		t[start] = modelServices{}
	}
	t[start].of(r.Model, slo.Series{Class: r.Class, Team: r.Team}).count(r)
}

func (t serviceTally) write(ctx context.Context, tx *txn) error {
	var rows [][]any
	for start, services := range t {
		rows = append(rows, services.pack().row(loose, start))
	}
	return serviceTable.insert(ctx, tx, rows)
}
