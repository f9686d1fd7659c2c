package ledger

import (
	"context"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/finance"
)

// plans has the fleet's plan as it last was, for a report that has no configuration.
var plans = Shelf[finance.Plan]{"fleet_plan"}

const currentPlan = "current"

// PublishPlan stores the fleet's plan in the background. Nil is the empty plan.
func (s *Store) PublishPlan(plan *finance.Plan) {
	if plan == nil {
		plan = new(finance.Plan)
	}
	plans.Put(s, currentPlan, *plan)
}

// Plan returns the plan that was last published, or the empty one.
func (r *Reader) Plan(ctx context.Context) (finance.Plan, error) {
	all, err := plans.All(ctx, r)
	return all[currentPlan], err
}

// PutReplicaHours stores hours, each in place of any with the same start and backend.
func (e Editor) PutReplicaHours(ctx context.Context, hours ...ReplicaHour) error {
	return e.edit(ctx, func(tx *txn) error {
		for _, h := range hours {
			if err := ReplicaHours.put(ctx, tx, h.Start, h.Start.Add(time.Hour), h.Backend, h); err != nil {
				return err
			}
		}
		return nil
	})
}
