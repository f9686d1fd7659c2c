package ledger

import (
	"context"
	"encoding/json"

	"github.com/sluice-gateway/sluice/meter"
)

// AppendOutcomes journals outcomes, which from then on are as safe as records.
func (s *Store) AppendOutcomes(outcomes []meter.Outcome) error {
	return s.journal.AppendOutcomes(outcomes)
}

// idRange holds the ids of a batch's new records. They sort by time, so it holds few others.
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
	var joined []*meter.Outcome
	err := eachCall(ctx, t.tx, func(r *meter.Record, o *meter.Outcome) {
		t.applyOutcome(r, nil, o)
		joined = append(joined, o)
	}, `request_outcomes o JOIN records r ON r.id = o.request_id AND r.team = o.team
		WHERE o.waiting AND o.request_id BETWEEN $1 AND $2`, ids.first, ids.last)
	for _, o := range joined {
		if err == nil {
			_, err = t.tx.ExecContext(ctx, `UPDATE request_outcomes SET waiting = FALSE WHERE request_id = $1 AND team = $2`, o.RequestID, o.Team)
		}
	}
	return err
}

func (t *taskTally) applyOutcome(r *meter.Record, before, after *meter.Outcome) {
	if r.Task != "" {
		t.amend(r, effort{}, after)
	} else {
		t.replace(r, t.history.sumsOf(r, before), t.history.sumsOf(r, after))
	}
}

// addOutcome stores and applies an outcome, unless the ledger has it or a later one.
func (t *taskTally) addOutcome(ctx context.Context, o *meter.Outcome) error {
	reported := nanos(o.Time)
	text, err := json.Marshal(o)
	if err != nil || reported < t.history.Horizon {
		return err
	}
	if o.Task != "" {
		t.about(taskName{o.Team, o.Task}, reported)
		_, err := t.tx.ExecContext(ctx, `INSERT INTO task_outcomes (team, task, time, json) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
			o.Team, o.Task, reported, string(text))
		return err
	}

	before, err := latestOutcome(ctx, t.tx, `SELECT json FROM request_outcomes WHERE request_id = $1 AND team = $2`, o.RequestID, o.Team)
	if err != nil || !o.Supersedes(before) {
		return err
	}
	waiting := true
	err = eachRecord(ctx, t.tx, func(_ int64, r *meter.Record) {
		t.applyOutcome(r, before, o)
		waiting = false
	}, `WHERE id = $1 AND team = $2`, o.RequestID, o.Team)
	if err != nil {
		return err
	}
	_, err = t.tx.ExecContext(ctx, `INSERT INTO request_outcomes (request_id, team, time, waiting, json) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (request_id, team) DO UPDATE SET time = excluded.time, waiting = excluded.waiting, json = excluded.json`,
		o.RequestID, o.Team, reported, waiting, string(text))
	return err
}

// settle finishes a batch whose new records are in the ledger.
func (t *taskTally) settle(ctx context.Context, ids idRange, outcomes []meter.Outcome) error {
	if err := t.joinWaiting(ctx, ids); err != nil {
		return err
	}
	for i := range outcomes {
		if err := t.addOutcome(ctx, &outcomes[i]); err != nil {
			return err
		}
	}
	return t.write(ctx)
}
