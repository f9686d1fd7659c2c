package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/ops/slo"
	"github.com/sluice-gateway/sluice/meter"
)

const (
	// taskIdle is the pause, from the end of a call, that ends a task.
	taskIdle = int64(30 * time.Minute)

	// mostStretches bounds a task's row. Earlier pauses are settled: a call
	// that is recorded later than so many others no longer shortens them.
	mostStretches = 256
)

// TaskSums are over the tasks whose last call is among the records. The names
// of its fields are part of the stored format.
type TaskSums struct {
	Tasks            int64
	QualifiedTasks   int64
	TasksWithOutcome int64
	PassedTasks      int64 // whose outcome is a success
	FailedTasks      int64 // whose outcome is a failure; a score alone is neither

	// Of all the tasks' calls, whenever they arrived.
	TaskCalls    int64
	TaskUnpriced int64
	TaskCost     meter.USD

	// The three parts of the tasks' wall time.
	TaskQueueMicros, TaskModelMicros, TaskBetweenMicros int64
}

// Quality returns the outcomes that passed or failed, and how many failed.
func (s TaskSums) Quality() slo.Score {
	return slo.Score{Calls: s.PassedTasks + s.FailedTasks, Missed: s.FailedTasks}
}

// judged returns the sums of one task, with what its last call and its outcome say of it.
func (s TaskSums) judged(d *meter.Definition, last *meter.Record, o *meter.Outcome) TaskSums {
	s.Tasks, s.QualifiedTasks = 1, one(d.Qualifies(last, o))
	s.TasksWithOutcome, s.PassedTasks, s.FailedTasks = one(o != nil), one(o.Passed()), one(o.Failed())
	return s
}

// effort is what some calls took, added up.
type effort struct {
	Calls    int64     `json:"calls"`
	Unpriced int64     `json:"unpriced,omitempty"`
	Cost     meter.USD `json:"cost_usd"`
	Queued   int64     `json:"queued_ns"`
	Took     int64     `json:"took_ns"` // Queued included
}

func effortOf(r *meter.Record) effort {
	e := effort{Calls: 1, Unpriced: one(!r.Cost.Known), Cost: r.Cost.Value.Total(), Took: max(int64(r.Total), 0)}
	e.Queued = max(0, min(int64(r.Queue), e.Took))
	return e
}

func (e *effort) add(other effort) {
	e.Calls += other.Calls
	e.Unpriced += other.Unpriced
	e.Cost = meter.USD(plus(int64(e.Cost), int64(other.Cost)))
	e.Queued += other.Queued
	e.Took += other.Took
}

// sums splits the time in which a call was open between queue and model, in the
// proportion of the calls' own times. So calls that overlap count once.
func (e effort) sums(busy, between int64) TaskSums {
	queued := e.Queued
	if busy < e.Took {
		queued = int64(float64(e.Queued) / float64(e.Took) * float64(busy))
	}
	const micro = int64(time.Microsecond)
	return TaskSums{
		TaskCalls: e.Calls, TaskUnpriced: e.Unpriced, TaskCost: e.Cost,
		TaskQueueMicros: queued / micro, TaskModelMicros: (busy - queued) / micro, TaskBetweenMicros: between / micro,
	}
}

// stretch is a time in which at least one call was open, as its start and its end.
type stretch [2]int64

// run is a task that has a name: the calls under that name between two long pauses.
// However its calls are split and merged, it comes out the same.
type run struct {
	Effort  effort         `json:"effort"`
	Busy    []stretch      `json:"busy"`                 // in order, and apart
	Settled int64          `json:"settled_ns,omitempty"` // the pauses inside those
	Outcome *meter.Outcome `json:"outcome,omitempty"`    // the latest for any of its requests
	Counted TaskSums       `json:"counted"`              // what the sums have of it, under its last call

	last meter.Record
}

func runOf(r *meter.Record) run {
	e, start := effortOf(r), nanos(r.Time)
	return run{Effort: e, Busy: []stretch{{start, plus(start, e.Took)}}, last: *r}
}

func (r *run) start() int64 { return r.Busy[0][0] }
func (r *run) end() int64   { return r.Busy[len(r.Busy)-1][1] }

// reaches reports whether the task has not yet ended at a time.
func (r *run) reaches(t int64) bool { return t-r.end() < taskIdle }

// absorb takes in a run that starts no earlier.
func (r *run) absorb(other run) {
	r.Effort.add(other.Effort)
	r.Settled += other.Settled
	r.hear(other.Outcome)
	if cmp.Or(other.last.Time.Compare(r.last.Time), cmp.Compare(other.last.ID, r.last.ID)) > 0 {
		r.last = other.last
	}

	all := slices.Concat(r.Busy, other.Busy)
	slices.SortFunc(all, func(a, b stretch) int { return cmp.Compare(a[0], b[0]) })
	r.Busy = all[:1]
	for _, s := range all[1:] {
		if open := &r.Busy[len(r.Busy)-1]; s[0] <= open[1] {
			open[1] = max(open[1], s[1])
		} else {
			r.Busy = append(r.Busy, s)
		}
	}
	for ; len(r.Busy) > mostStretches; r.Busy = r.Busy[1:] {
		r.Settled += r.Busy[1][0] - r.Busy[0][1]
		r.Busy[1][0] = r.Busy[0][0]
	}
}

func (r *run) hear(o *meter.Outcome) {
	if o.Supersedes(r.Outcome) {
		r.Outcome = o
	}
}

// sums judges the run. Named is the latest outcome that was reported under its name, or nil.
func (r *run) sums(h *history, named *meter.Outcome) TaskSums {
	busy := -r.Settled
	for _, s := range r.Busy {
		busy += s[1] - s[0]
	}
	busy = max(busy, 0)
	outcome := r.Outcome
	if named.Supersedes(outcome) {
		outcome = named
	}
	return r.Effort.sums(busy, r.end()-r.start()-busy).judged(h.definitionAt(r.last.Time), &r.last, outcome)
}

// joinRuns returns runs in order, with those that no long pause parts as one.
func joinRuns(runs []run) (joined []run) {
	slices.SortFunc(runs, func(a, b run) int { return cmp.Compare(a.start(), b.start()) })
	for _, r := range runs {
		if n := len(joined); n > 0 && joined[n-1].reaches(r.start()) {
			joined[n-1].absorb(r)
		} else {
			joined = append(joined, r)
		}
	}
	return joined
}
