package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/meter"
)

// idRange is the range of the ids of a batch's new records. Ids sort by time, so few others fall in it.
type idRange struct{ first, last string }

func (r *idRange) include(id string) {
	if r.first == "" {
		r.first = id
	}
	r.first, r.last = min(r.first, id), max(r.last, id)
}

// joinWaiting applies the outcomes that came before their records. One query
// serves a whole batch, so a record without an outcome costs nothing.
func (t *taskTally) joinWaiting(ctx context.Context, ids idRange) error {
	var joined [][]any
	err := eachCall(ctx, t.tx, func(r *meter.Record, o *meter.Outcome) {
		t.applyOutcome(r, nil, o)
		joined = append(joined, []any{o.RequestID, o.Team})
	}, `request_outcomes o JOIN records r ON r.id = o.request_id AND r.team = o.team
		WHERE o.waiting AND o.request_id BETWEEN $1 AND $2 AND r.time >= $3`, ids.first, ids.last, t.history.Horizon)
	if err != nil {
		return err
	}
	return t.tx.ExecEach(ctx, `UPDATE request_outcomes SET waiting = FALSE WHERE request_id = $1 AND team = $2`, joined)
}

func (t *taskTally) applyOutcome(r *meter.Record, before, after *meter.Outcome) {
	if r.Task != "" {
		t.amend(r, effort{}, after)
	} else {
		t.replace(r, callSums(t.history, r, before), callSums(t.history, r, after))
	}
}

// addOutcomes stores and applies outcomes, other than those that the ledger has or that a later one replaces.
func (t *taskTally) addOutcomes(ctx context.Context, outcomes []meter.Outcome) error {
	type request struct{ id, team string }
	var ofTasks [][]any
	ofRequests := map[request]*meter.Outcome{}
	for i := range outcomes {
		switch o, reported := &outcomes[i], sqldb.Nanos(outcomes[i].Time); {
		case reported < t.history.Horizon: // its call has been removed
		case o.Task != "":
			text, err := json.Marshal(o)
			if err != nil {
				return err
			}
			t.changesTo(taskName{o.Team, o.Task}, reported)
			ofTasks = append(ofTasks, []any{o.Team, o.Task, reported, string(text)})
		case o.Supersedes(ofRequests[request{o.RequestID, o.Team}]):
			ofRequests[request{o.RequestID, o.Team}] = o
		}
	}
	err := t.tx.ExecEach(ctx, `INSERT INTO task_outcomes (team, task, time, json) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`, ofTasks)
	if err != nil {
		return err
	}
	return t.addRequestOutcomes(ctx, slices.Collect(maps.Values(ofRequests)))
}

// addRequestOutcomes takes at most one outcome for each request.
func (t *taskTally) addRequestOutcomes(ctx context.Context, outcomes []*meter.Outcome) error {
	var keys, calls, rows [][]any
	for _, o := range outcomes {
		keys = append(keys, []any{o.RequestID, o.Team})
	}
	var newer []*meter.Outcome
	err := t.tx.QueryEach(ctx, `SELECT json FROM request_outcomes WHERE request_id = $1 AND team = $2`, keys, func(i int, found sqldb.Rows) error {
		before, err := latestOutcome(found)
		if o := outcomes[i]; o.Supersedes(before) {
			newer, calls = append(newer, o), append(calls, []any{o.RequestID, o.Team, t.history.Horizon})
		}
		return err
	})
	if err != nil {
		return err
	}
	err = t.tx.QueryEach(ctx, selectCalls+callsAndOutcomes+`WHERE r.id = $1 AND r.team = $2 AND r.time >= $3`, calls, func(i int, found sqldb.Rows) error {
		o, waiting := newer[i], true
		err := scanCalls(found, func(r *meter.Record, before *meter.Outcome) {
			t.applyOutcome(r, before, o)
			waiting = false
		})
		text, encodeErr := json.Marshal(o)
		rows = append(rows, []any{o.RequestID, o.Team, sqldb.Nanos(o.Time), waiting, string(text)})
		return errors.Join(err, encodeErr)
	})
	if err != nil {
		return err
	}
	return t.tx.ExecEach(ctx, `INSERT INTO request_outcomes (request_id, team, time, waiting, json) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (request_id, team) DO UPDATE SET time = excluded.time, waiting = excluded.waiting, json = excluded.json`, rows)
}

// finish applies a batch's outcomes and stores its tasks. The batch's new records must be in the ledger already.
func (t *taskTally) finish(ctx context.Context, ids idRange, outcomes []meter.Outcome) error {
	if err := t.joinWaiting(ctx, ids); err != nil {
		return err
	}
	if err := t.addOutcomes(ctx, outcomes); err != nil {
		return err
	}
	return t.write(ctx)
}
