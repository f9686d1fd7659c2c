package fleetdata

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger/datadir"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
)

// CopiedKinds are the kinds of timeline that [Copy] has its own rules for.
var CopiedKinds = []string{ReplicaHours.Kind(), BillLines.Kind(), Statements.Kind()}

// Copy copies one ledger's replica hours and bills into another, without counting any twice.
func Copy(ctx context.Context, source *sqldb.Tx, target *sqldb.DB) error {
	err := sqldb.InBatches(ctx, source, sqldb.ScanJSON[ReplicaHour], func(hours []ReplicaHour) error {
		return target.Write(ctx, func(tx *sqldb.Tx) error { return addToHours(ctx, tx, withCoverage(hours), true) })
	}, `SELECT json FROM timelines WHERE kind = $1`, ReplicaHours.Kind())
	if err != nil {
		return err
	}
	return target.Write(ctx, func(tx *sqldb.Tx) error { return copyBills(ctx, source, tx) })
}

// withCoverage gives a coverage to hours that no gateway watched, such as the demo's, so that a repeat can be told.
func withCoverage(hours []ReplicaHour) []ReplicaHour {
	for i, h := range hours {
		if len(h.Covered) == 0 {
			hours[i].Covered = Coverage{{0, min(h.Allocated, time.Hour)}}
		}
	}
	return hours
}

// copyBills leaves out a statement that the target has, perhaps from another import of the same bill.
func copyBills(ctx context.Context, source, target *sqldb.Tx) error {
	offered, err := Statements.All(ctx, source)
	if err != nil {
		return err
	}
	stored, err := Statements.All(ctx, target)
	if err != nil {
		return err
	}
	for _, s := range offered {
		if slices.ContainsFunc(stored, func(has Statement) bool { return has.ID == s.ID || has.corrects(s) }) {
			continue
		}
		if err := BillLines.CopyWithPrefix(ctx, source, target, s.ID); err != nil {
			return err
		}
		if err := Statements.CopyWithPrefix(ctx, source, target, s.ID); err != nil {
			return err
		}
	}
	return nil
}

// CopyPendingHours adds the hours that a gateway left in a data directory, and leaves its file as it is.
func CopyPendingHours(ctx context.Context, dataDir string, target *sqldb.Tx) error {
	text, err := datadir.ReadPendingHours(dataDir)
	if err != nil {
		return err
	}
	var parts []ReplicaHour
	if err := json.Unmarshal(text, &parts); err != nil {
		return err
	}
	return addToHours(ctx, target, parts, true)
}
