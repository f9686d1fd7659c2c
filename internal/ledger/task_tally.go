package ledger

import (
	"context"
	"database/sql"
	"encoding/json"
	"slices"

	"github.com/sluice-gateway/sluice/meter"
)

type taskName struct{ team, task string }

// taskNews is what a transaction has learned about the tasks of one name.
type taskNews struct {
	since      int64 // the earliest time that it is about
	calls      []run
	amendments []amendment
}

// amendment changes the run that has the call which arrived at a time.
type amendment struct {
	arrival int64
	effort  effort
	outcome *meter.Outcome
}

// taskTally is what a transaction changes of tasks. It adds the differences to
// its sums, so that the sums always have each task once.
type taskTally struct {
	tx      statements
	history *history
	sums    sumsTally
	news    map[taskName]*taskNews
}

func newTaskTally(tx *sql.Tx, h *history, sums sumsTally) *taskTally {
	return &taskTally{tx: statements{tx, map[string]*sql.Stmt{}}, history: h, sums: sums, news: map[taskName]*taskNews{}}
}

func (t *taskTally) about(name taskName, at int64) *taskNews {
	news := t.news[name]
	if news == nil {
		news = &taskNews{since: at}
		t.news[name] = news
	}
	news.since = min(news.since, at)
	return news
}

// addCall takes a new record that names its task.
func (t *taskTally) addCall(r *meter.Record) {
	news := t.about(taskName{r.Team, r.Task}, nanos(r.Time))
	news.calls = append(news.calls, runOf(r))
}

// amend has the task of a call counted again, with more effort and maybe an outcome.
func (t *taskTally) amend(r *meter.Record, more effort, o *meter.Outcome) {
	news := t.about(taskName{r.Team, r.Task}, nanos(r.Time))
	news.amendments = append(news.amendments, amendment{nanos(r.Time), more, o})
}

// replace takes back what the sums have under a call, and counts something else there.
func (t *taskTally) replace(r *meter.Record, before, after Sums) {
	if before != after {
		after.Add(before.negated())
		t.sums.add(r, after)
	}
}

func (t *taskTally) write(ctx context.Context) error {
	for name, news := range t.news {
		if err := t.update(ctx, name, news); err != nil {
			return err
		}
	}
	return nil
}

func (t *taskTally) update(ctx context.Context, name taskName, news *taskNews) error {
	stored, first, err := t.runsSince(ctx, name, news.since)
	if err != nil {
		return err
	}
	for _, r := range stored {
		t.sums.add(&r.last, Sums{TaskSums: r.Counted}.negated())
	}
	runs := joinRuns(slices.Concat(stored, news.calls))
	for _, a := range news.amendments {
		if i := slices.IndexFunc(runs, func(r run) bool { return r.start() <= a.arrival && a.arrival <= r.end() }); i >= 0 {
			runs[i].Effort.add(a.effort)
			runs[i].hear(a.outcome)
		}
	}
	if len(stored) > 0 {
		_, err := t.tx.ExecContext(ctx, `DELETE FROM tasks WHERE team = $1 AND task = $2 AND start >= $3`, name.team, name.task, stored[len(stored)-1].start())
		if err != nil {
			return err
		}
	}
	for i := range runs {
		// An outcome is for the run that had last begun when it came, or else for the first.
		r, reported := &runs[i], span{runs[i].start(), latest + 1}
		if i == 0 && first {
			reported.from = earliest
		}
		if i+1 < len(runs) {
			reported.to = runs[i+1].start()
		}
		if err := t.count(ctx, name, r, reported); err != nil {
			return err
		}
	}
	return nil
}

// runsSince returns, latest first, the runs that news from a time on can change:
// those that had not ended, and the one before. First says that there is no earlier one.
func (t *taskTally) runsSince(ctx context.Context, name taskName, since int64) (runs []run, first bool, err error) {
	first = true
	err = eachRun(ctx, t.tx, func(r run) bool {
		if n := len(runs); n > 0 && !runs[n-1].reaches(since) {
			first = false
			return false
		}
		runs = append(runs, r)
		return true
	}, `WHERE t.team = $1 AND t.task = $2 ORDER BY t.start DESC`, name.team, name.task)
	return runs, first, err
}

// count stores a run and adds it to the sums, with the outcomes that were reported for its name in a span.
func (t *taskTally) count(ctx context.Context, name taskName, r *run, reported span) error {
	named, err := latestOutcome(ctx, t.tx, `SELECT json FROM task_outcomes WHERE team = $1 AND task = $2 AND time =
		(SELECT max(time) FROM task_outcomes WHERE team = $1 AND task = $2 AND time >= $3 AND time < $4)`,
		name.team, name.task, reported.from, reported.to)
	if err != nil {
		return err
	}
	r.Counted = r.sums(t.history, named)
	t.sums.add(&r.last, Sums{TaskSums: r.Counted})
	text, err := json.Marshal(r)
	if err == nil {
		_, err = t.tx.ExecContext(ctx, `INSERT INTO tasks (team, task, start, last_time, last_id, json) VALUES ($1, $2, $3, $4, $5, $6)`,
			name.team, name.task, r.start(), nanos(r.last.Time), r.last.ID, string(text))
	}
	return err
}
