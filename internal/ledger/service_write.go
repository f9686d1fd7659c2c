package ledger

import (
	"context"
	"database/sql"
	"time"

	"github.com/sluice-gateway/sluice/internal/slo"
	"github.com/sluice-gateway/sluice/meter"
)

const minuteWidth = int64(time.Minute)

var serviceTable = slotTable{"service", []int64{minuteWidth, int64(time.Hour), int64(24 * time.Hour)}, mergeService}

func mergeService(rows []packed) (packed, error) {
	services := Services{}
	for _, row := range rows {
		if err := services.unpack(row); err != nil {
			return packed{}, err
		}
	}
	return services.pack(), nil
}

// serviceTally is the service of a batch, by the start of the minute.
type serviceTally map[int64]Services

// count goes by a call's end. By its arrival, a call that timed out would never
// be seen in a window shorter than the timeout.
func (t serviceTally) count(r *meter.Record) {
	if r.Class == "" {
		return // refused before it had one
	}
	start := floorTo(nanos(r.Time.Add(r.Total)), minuteWidth)
	if t[start] == nil {
		t[start] = Services{}
	}
	t[start].Of(slo.Series{Class: r.Class, Team: r.Team}).count(r)
}

func (t serviceTally) write(ctx context.Context, tx *sql.Tx) error {
	for start, services := range t {
		if err := serviceTable.insert(ctx, tx, loose, start, services.pack()); err != nil {
			return err
		}
	}
	return nil
}
