package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice-gateway/sluice/meter"
)

// events are all that a ledger is told.
type events struct {
	records  []meter.Record
	outcomes []meter.Outcome
}

// drawEvents makes calls and outcomes of two teams within four hours of start.
func drawEvents(t *rapid.T, start time.Time) (e events) {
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
		e.records = append(e.records, r)
	}
	for i := range rapid.IntRange(0, 8).Draw(t, "outcomes") {
		about := rapid.SampledFrom(e.records).Draw(t, "about")
		o := meter.Outcome{Team: pick("x", "x", "y"), Time: start.Add(minutes(47) + time.Duration(i)), Success: new(rapid.Bool().Draw(t, "success"))}
		if o.Task = pick(about.Task, ""); o.Task == "" {
			o.RequestID = about.ID
		}
		e.outcomes = append(e.outcomes, o)
	}
	return e
}

type naiveTask struct {
	calls   []meter.Record
	end     time.Time
	outcome *meter.Outcome
}

func (e events) naiveTasks() (tasks []*naiveTask) {
	records := slices.SortedFunc(slices.Values(e.records), func(a, b meter.Record) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.ID, b.ID)) })
	named := map[taskName][]*naiveTask{}
	for _, r := range records {
		name := taskName{r.Team, r.Task}
		if uses := named[name]; r.Task == "" || len(uses) == 0 || r.Time.Sub(uses[len(uses)-1].end) >= 30*time.Minute {
			tasks = append(tasks, new(naiveTask))
			named[name] = append(uses, tasks[len(tasks)-1])
		}
		task := named[name][len(named[name])-1]
		if task.calls = append(task.calls, r); r.Time.Add(r.Total).After(task.end) {
			task.end = r.Time.Add(r.Total)
		}
	}
	for _, o := range slices.SortedFunc(slices.Values(e.outcomes), func(a, b meter.Outcome) int { return a.Time.Compare(b.Time) }) {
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
func (e events) naiveSums(d meter.Definition, from, to time.Time) map[Labels]Sums {
	all := map[Labels]Sums{}
	add := func(r *meter.Record, s Sums) {
		if key := (Labels{Team: r.Team, Model: r.Model, Tag: r.Tags[0].Value}); !r.Time.Before(from) && r.Time.Before(to) {
			s.Add(all[key])
			all[key] = s
		}
	}
	for _, task := range e.naiveTasks() {
		last, o := &task.calls[len(task.calls)-1], task.outcome
		s := TaskSums{Tasks: 1, QualifiedTasks: one(d.Qualifies(last, o)), TasksWithOutcome: one(o != nil), PassedTasks: one(o.Passed()), FailedTasks: one(o.Failed())}
		for _, r := range task.calls {
			add(&r, sumsOf(&r))
			s.TaskCalls, s.TaskUnpriced, s.TaskCost = s.TaskCalls+1, s.TaskUnpriced+one(!r.Cost.Known), s.TaskCost+r.Cost.Value.Total()
		}
		for at, step := task.calls[0].Time, time.Minute.Microseconds(); at.Before(task.end); at = at.Add(time.Minute) {
			if slices.ContainsFunc(task.calls, func(r meter.Record) bool { return !at.Before(r.Time) && at.Before(r.Time.Add(r.Total)) }) {
				s.TaskQueueMicros, s.TaskModelMicros = s.TaskQueueMicros+step/4, s.TaskModelMicros+3*step/4
			} else {
				s.TaskBetweenMicros += step
			}
		}
		add(last, Sums{TaskSums: s})
	}
	return all
}
