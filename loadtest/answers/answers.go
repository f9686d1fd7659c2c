// Package answers measures whether moving a value in a prompt changes a real model's answers.
//
// For each kind of move it generates tasks whose answers can be checked, and has the real program
// learn their template and rewrite them. The model answers each task as it was sent, as it was
// rewritten, and with the value deleted. The last is a control: if it does not fall, the tasks show nothing.
package answers

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sluice-gateway/sluice/loadtest/engine"
)

// answerTokens is room for one short sentence.
const answerTokens = 28

// Options describe the benchmark.
type Options struct {
	Sluice          string // the program
	URL, Key, Model string // of the real engine
	Moves           []string
	Tasks           int // for each move
	Seed            uint64
	Concurrency     int
	// Alternatives adds other wrappers and positions, to compare with the gateway's.
	Alternatives bool
	// Transcript, unless it is nil, gets a line of JSON for each answer.
	Transcript io.Writer
	Finished   func(move string)
}

// arm is one way to write all of a move's tasks.
type arm struct {
	name    string
	prompts []prompt
	answers []string
}

const (
	asSent  = "as sent"
	control = "value deleted"
)

// Run measures each move in turn.
func Run(ctx context.Context, o Options) (*Report, error) {
	report := &Report{Model: o.Model, Seed: o.Seed, Tasks: o.Tasks}
	for _, m := range moves {
		if !slices.Contains(o.Moves, m.name) {
			continue
		}
		rows, err := o.measure(ctx, m)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", m.name, err)
		}
		report.Rows = append(report.Rows, rows...)
		o.Finished(m.name)
	}
	return report, nil
}

func (o Options) measure(ctx context.Context, m move) (rows []Row, err error) {
	tasks := m.tasks(o.Seed, o.Tasks)
	arms, err := o.arms(ctx, m, tasks)
	if err != nil {
		return nil, err
	}
	if err := o.answer(ctx, arms); err != nil {
		return nil, err
	}
	var baseline []bool
	for _, a := range arms {
		right, err := o.mark(m, a, tasks)
		if err != nil {
			return nil, err
		}
		if a.name == asSent {
			baseline = right
		}
		row := Row{Move: m.name, Prompt: a.name, Comparison: compare(baseline, right)}
		for i, t := range tasks {
			if !a.prompts[i].equal(t.sent) {
				row.Changed++
			}
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// arms returns the tasks as sent, and then each different way to write them.
func (o Options) arms(ctx context.Context, m move, tasks []task) ([]arm, error) {
	sent, deleted := arm{name: asSent}, arm{name: control}
	for _, t := range tasks {
		sent.prompts, deleted.prompts = append(sent.prompts, t.sent), append(deleted.prompts, t.control)
	}
	inPlace, err := o.rewrite(ctx, m, tasks, engine.SystemInPlace)
	if err != nil {
		return nil, err
	}
	// An engine that hoists a later system message leaves the gateway only the user's turns.
	hoisted, err := o.rewrite(ctx, m, tasks, engine.SystemHoisted)
	if err != nil {
		return nil, err
	}
	same := func(a, b []prompt) bool { return slices.EqualFunc(a, b, prompt.equal) }
	arms := []arm{sent, {name: "system message allowed", prompts: inPlace}, {name: "no system message", prompts: hoisted}}
	if same(inPlace, hoisted) {
		arms = []arm{sent, {name: "rewritten", prompts: inPlace}}
	}
	for _, a := range alternatives {
		if edited := a.applyTo(hoisted); o.Alternatives && !same(edited, hoisted) {
			arms = append(arms, arm{name: "alternative: " + a.name, prompts: edited})
		}
	}
	return append(arms, deleted), nil
}

// answer has the model answer every prompt of every arm.
func (o Options) answer(ctx context.Context, arms []arm) error {
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(o.Concurrency)
	for i := range arms {
		a := &arms[i]
		a.answers = make([]string, len(a.prompts))
		for j, p := range a.prompts {
			calls.Go(func() (err error) {
				a.answers[j], err = endpoint{o.URL, o.Key, o.Model}.ask(ctx, p, answerTokens)
				return err
			})
		}
	}
	return calls.Wait()
}

// mark reports which of the tasks the model got right.
func (o Options) mark(m move, a arm, tasks []task) ([]bool, error) {
	right := make([]bool, len(tasks))
	for i, t := range tasks {
		right[i] = t.question.isAnsweredBy(a.answers[i])
		if o.Transcript == nil {
			continue
		}
		if err := json.NewEncoder(o.Transcript).Encode(transcriptLine{m.name, a.name, a.prompts[i], a.answers[i], right[i]}); err != nil {
			return nil, fmt.Errorf("write the transcript: %w", err)
		}
	}
	return right, nil
}

type transcriptLine struct {
	Move    string `json:"move"`
	Prompt  string `json:"prompt"`
	Request prompt `json:"request"`
	Answer  string `json:"answer"`
	Right   bool   `json:"right"`
}
