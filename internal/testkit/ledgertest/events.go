package ledgertest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/meter/journal"
)

// Events are all that a ledger is told.
type Events struct {
	Records  []meter.Record
	Outcomes []meter.Outcome
}

// DrawEvents makes calls and outcomes of two teams within four hours of start.
func DrawEvents(t *rapid.T, start time.Time) (e Events) {
	pick := func(of ...string) string { return rapid.SampledFrom(of).Draw(t, "choice") }
	minutes := func(most int) time.Duration {
		return time.Duration(rapid.IntRange(0, most).Draw(t, "n")) * 5 * time.Minute
	}
	suffix := fmt.Sprint(start.Unix())
	for i := range rapid.IntRange(1, 14).Draw(t, "calls") {
		r := meter.Record{
			ID: fmt.Sprint(suffix, "-", i), Time: start.Add(minutes(36)), Total: minutes(4), Team: pick("x", "x", "y"),
			Task: pick("", "a"+suffix, "a"+suffix, "b"+suffix), Model: pick("big", "small"), ModelRequested: "big",
			Result: meter.Result(pick("answered", "answered", "cancelled", "failed")), FinishReason: pick("stop", "stop", "length"),
			Tokens: meter.Tokens{Prompt: 100, Output: int64(i)}, LostTokens: 10, Tags: []meter.Tag{{Key: "env", Value: pick("dev", "prod")}},
		}
		r.Queue = r.Total / 4
		meter.Prices{"big": {Rates: meter.Rates{Input: 1e9, Output: 2e9}}}.Reprice(&r)
		e.Records = append(e.Records, r)
	}
	for i := range rapid.IntRange(0, 8).Draw(t, "outcomes") {
		about := rapid.SampledFrom(e.Records).Draw(t, "about")
		o := meter.Outcome{Team: pick("x", "x", "y"), Time: start.Add(minutes(47) + time.Duration(i)), Success: new(rapid.Bool().Draw(t, "success"))}
		if o.Task = pick(about.Task, ""); o.Task == "" {
			o.RequestID = about.ID
		}
		e.Outcomes = append(e.Outcomes, o)
	}
	return e
}

type naiveTask struct {
	calls   []meter.Record
	end     time.Time
	outcome *meter.Outcome
}

func (e Events) naiveTasks() (tasks []*naiveTask) {
	records := slices.SortedFunc(slices.Values(e.Records), func(a, b meter.Record) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.ID, b.ID)) })
	type taskName struct{ team, task string }
	named := map[taskName][]*naiveTask{}
	for _, r := range records {
		name := taskName{r.Team, r.Task}
		if uses := named[name]; r.Task == "" || len(uses) == 0 || r.Time.Sub(uses[len(uses)-1].end) >= 30*time.Minute {
			tasks = append(tasks, new(naiveTask))
			named[name] = append(uses, tasks[len(tasks)-1])
		}
		task := named[name][len(named[name])-1]
		task.calls = append(task.calls, r)
		if r.Time.Add(r.Total).After(task.end) {
			task.end = r.Time.Add(r.Total)
		}
	}
	for _, o := range slices.SortedFunc(slices.Values(e.Outcomes), func(a, b meter.Outcome) int { return a.Time.Compare(b.Time) }) {
		var about *naiveTask
		for _, task := range tasks {
			first := task.calls[0]
			byID := slices.ContainsFunc(task.calls, func(r meter.Record) bool { return r.ID == o.RequestID })
			byName := o.Task != "" && first.Task == o.Task && (about == nil || !first.Time.After(o.Time))
			if first.Team == o.Team && (byID || byName) {
				about = task
			}
		}
		if about != nil {
			about.outcome = &o
		}
	}
	return tasks
}

// naiveSums works out from scratch the sums of each team and model in a period.
func (e Events) naiveSums(d meter.Definition, from, to time.Time) map[meter.Labels]rollup.Sums {
	all := map[meter.Labels]rollup.Sums{}
	add := func(r *meter.Record, s rollup.Sums) {
		if key := (meter.Labels{meter.DimTeam: r.Team, meter.DimModel: r.Model, meter.DimTag: r.Tags[0].Value}); !r.Time.Before(from) && r.Time.Before(to) {
			s.Add(all[key])
			all[key] = s
		}
	}
	for _, task := range e.naiveTasks() {
		last, o := &task.calls[len(task.calls)-1], task.outcome
		s := rollup.TaskSums{Tasks: 1, QualifiedTasks: one(d.Qualifies(last, o)), TasksWithOutcome: one(o != nil), PassedTasks: one(o.Passed()), FailedTasks: one(o.Failed())}
		for _, r := range task.calls {
			add(&r, rollup.SumsOf(&r))
			s.TaskCalls, s.TaskUnpriced, s.TaskCost = s.TaskCalls+1, s.TaskUnpriced+one(!r.Cost.Known), s.TaskCost+r.Cost.Value.Total()
		}
		for at, step := task.calls[0].Time, time.Minute.Microseconds(); at.Before(task.end); at = at.Add(time.Minute) {
			if slices.ContainsFunc(task.calls, func(r meter.Record) bool { return !at.Before(r.Time) && at.Before(r.Time.Add(r.Total)) }) {
				s.TaskQueueMicros, s.TaskModelMicros = s.TaskQueueMicros+step/4, s.TaskModelMicros+3*step/4
			} else {
				s.TaskBetweenMicros += step
			}
		}
		add(last, rollup.Sums{TaskSums: s})
	}
	return all
}

// BusyWeeks has calls over five weeks, a few to a task, and an outcome for some of them.
func BusyWeeks(n int) (e Events) {
	for i := range n {
		r := AnswerAt(fmt.Sprintf("req_%05d", i), Noon.Add(time.Duration(i/5)*35*24*time.Hour/time.Duration(n/5)+time.Duration(i%5)*time.Minute), "")
		r.Total, r.Queue = time.Minute, time.Minute/4 // as the oracle has them
		r.Class, r.Tokens, r.Cost = "c", meter.Tokens{Prompt: int64(i), Output: 1}, meter.Some(meter.Cost{Output: 1000})
		r.Tags = []meter.Tag{{Key: "env", Value: "prod"}}
		if i%5 > 0 {
			r.Task = fmt.Sprint("task", i/5%7)
		}
		e.Records = append(e.Records, r)
		if i%3 == 0 {
			e.Outcomes = append(e.Outcomes, meter.Outcome{Team: r.Team, RequestID: r.ID, Time: r.Time.Add(time.Minute), Success: new(i%2 == 0)})
		}
	}
	return e
}

// Store stores the events as one batch.
func (e Events) Store(t Fataler, w *ledger.Writer) {
	t.Helper()
	_, err := w.Store(context.Background(), journal.BatchOf(e.Records), e.Outcomes...)
	Check(t, err)
	Check(t, rollup.Compact(context.Background(), w.DB))
}

// StoreShuffled stores events in any order and any batches, some of them twice.
func (e Events) StoreShuffled(t *rapid.T, w *ledger.Writer) {
	var order []int
	for i := range len(e.Records) + len(e.Outcomes) {
		order = append(order, i)
	}
	order = append(order, rapid.SliceOfN(rapid.SampledFrom(order), 0, 4).Draw(t, "repeats")...)
	for indexes := range slices.Chunk(rapid.Permutation(order).Draw(t, "order"), rapid.IntRange(1, 5).Draw(t, "batch")) {
		var batch Events
		for _, i := range indexes {
			if i < len(e.Records) {
				batch.Records = append(batch.Records, e.Records[i])
			} else {
				batch.Outcomes = append(batch.Outcomes, e.Outcomes[i-len(e.Records)])
			}
		}
		batch.Store(t, w)
	}
}

// WantSums checks the sums of a period against those that are worked out from scratch.
func (e Events) WantSums(t Fataler, r *ledger.Reader, d meter.Definition, from, to time.Time) {
	t.Helper()
	groups, err := r.Groups(context.Background(), rollup.Grouping{By: []meter.Dimension{meter.DimTeam, meter.DimModel, meter.DimTag}, Tag: "env", From: from, To: to})
	Check(t, err)
	got := map[meter.Labels]rollup.Sums{}
	for _, g := range groups {
		got[g.Labels] = g.Sums
	}
	if want := e.naiveSums(d, from, to); !maps.Equal(got, want) {
		t.Fatal(fmt.Sprintf("from %v to %v\ngot  %+v\nwant %+v", from, to, got, want))
	}
}

func one(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}
