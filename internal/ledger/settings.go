package ledger

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
	"github.com/sluice-gateway/sluice/internal/ledger/history"
	"github.com/sluice-gateway/sluice/internal/ledger/kv"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/ops/slo"
	"github.com/sluice-gateway/sluice/meter"
)

// A gateway publishes some of its settings in the ledger, for the commands and reports that have no configuration.
var (
	// Objectives has the targets of each class, by the name of the class.
	Objectives = kv.NewTable[slo.Targets]("targets")

	terms = kv.NewTable[Terms]("terms")
	plans = kv.NewTable[finance.Plan]("fleet_plan")
	zones = kv.NewTable[string]("timezone")
)

// ActiveAlerts has the burn alerts that are active, so that a restart does not raise them again.
var ActiveAlerts = kv.NewTable[slo.Alert]("burn_alert")

// The ids of the one value in each of those tables.
const termsID, planID, zoneID = "", "current", "current"

// Terms are what a gateway counts by.
type Terms struct {
	Definition meter.Definition `json:"definition"`
	Prices     meter.Prices     `json:"prices"`
}

// Publish puts terms into force in the background. Their definition applies to
// what arrives after the ledger's last record, and leaves the past alone.
func (s *Store) Publish(t Terms) { terms.Put(s.KV(), termsID, t) }

// Terms returns the terms that a gateway last published.
func (r *Reader) Terms(ctx context.Context) (Terms, error) {
	t, published, err := terms.Get(ctx, r.db, termsID)
	if !published {
		t.Definition = meter.DefaultDefinition
	}
	return t, err
}

// adoptTerms starts an era of the history, if the changes publish terms.
func adoptTerms(ctx context.Context, tx *sqldb.Tx, changes kv.Changes) error {
	t, published, err := terms.Changed(changes, termsID)
	if !published || err != nil {
		return err
	}
	if err := tx.TakeTurn(ctx); err != nil {
		return err
	}
	h, err := history.Load(ctx, tx)
	if err != nil {
		return err
	}
	from, err := h.AfterLastRecord(ctx, tx)
	if err != nil {
		return err
	}
	return h.With(sqldb.Since(from), t.Definition).Save(ctx, tx)
}

// PublishPlan stores the fleet's plan in the background. Nil is the empty plan.
func (s *Store) PublishPlan(plan *finance.Plan) {
	if plan == nil {
		plan = new(finance.Plan)
	}
	plans.Put(s.KV(), planID, *plan)
}

// Plan returns the plan that was last published, or the empty one.
func (r *Reader) Plan(ctx context.Context) (finance.Plan, error) {
	plan, _, err := plans.Get(ctx, r.db, planID)
	return plan, err
}

// PublishZone stores the gateway's time zone in the background.
func (s *Store) PublishZone(zone *time.Location) { zones.Put(s.KV(), zoneID, zone.String()) }

// Zone returns the time zone that was last published, or UTC.
func (r *Reader) Zone(ctx context.Context) (*time.Location, error) {
	name, _, err := zones.Get(ctx, r.db, zoneID)
	if err != nil {
		return nil, err
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("read the gateway's time zone: %w", err)
	}
	return zone, nil
}
