package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/loadtest/answers"
)

type answersCommand struct {
	URL          string   `required:"" help:"The engine that serves the model, without /v1."`
	Model        string   `required:"" help:"The engine's name for the model."`
	Key          string   `help:"The engine's API key, if it asks for one."`
	Sluice       string   `default:"sluice" placeholder:"PATH" help:"The sluice program (default: beside this one, else on PATH)."`
	Moves        []string `placeholder:"MOVE" help:"The kinds of move to try (default: all)."`
	Tasks        int      `default:"200" help:"Tasks for each move."`
	Alternatives bool     `help:"Also try wrappers and positions that Sluice does not use."`
	Concurrency  int      `default:"64" help:"Requests to the engine at once."`
	Seed         uint64   `default:"1" help:"Chooses the tasks."`
	Transcript   string   `type:"path" placeholder:"FILE" help:"Write each prompt and its answer to this file, as lines of JSON."`
	Format       string   `default:"table" enum:"table,json" help:"Form of the results: ${enum}."`
}

func (c *answersCommand) Validate() error {
	for _, move := range c.Moves {
		if !slices.Contains(answers.Moves(), move) {
			return fmt.Errorf("--moves: %q is not one of %s", move, strings.Join(answers.Moves(), ", "))
		}
	}
	if min(c.Tasks, c.Concurrency) < 1 {
		return errors.New("--tasks and --concurrency must be positive")
	}
	return nil
}

// Run prints the results. A move that does harm is a result, and not a failure.
func (c *answersCommand) Run(ctx context.Context, con console) error {
	o := answers.Options{
		Sluice: c.Sluice, URL: c.URL, Key: c.Key, Model: c.Model,
		Moves: c.Moves, Tasks: c.Tasks, Seed: c.Seed, Concurrency: c.Concurrency, Alternatives: c.Alternatives,
		Finished: func(move string) { con.log.Info("measured", "move", move) },
	}
	if len(o.Moves) == 0 {
		o.Moves = answers.Moves()
	}
	if c.Transcript != "" {
		file, err := os.Create(c.Transcript)
		if err != nil {
			return err
		}
		defer file.Close()
		o.Transcript = file
	}
	report, err := answers.Run(ctx, o)
	if err != nil {
		return err
	}
	return con.print(c.Format, report)
}
