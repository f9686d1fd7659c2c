package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluice-gateway/sluice/loadtest/habits"
)

type habitsCommand struct {
	Sluice        string                `default:"sluice" placeholder:"PATH" help:"The sluice program (default: beside this one, else on PATH)."`
	ChatTemplates []habits.ChatTemplate `default:"tools-last,tools-first" enum:"tools-last,tools-first,hoisting" help:"The engines' chat templates to try: ${enum}."`
	Forms         int                   `default:"2" help:"Forms of each habit, which the seed chooses. Each is one application."`
	Conversations int                   `default:"60" help:"Conversations with each application."`
	Replicas      int                   `default:"4" help:"Simulated engines."`
	Speed         float64               `default:"8" help:"How much faster than life the engines and the traffic run."`
	Seed          uint64                `default:"1" help:"Chooses the forms, and all the text."`
	Format        string                `default:"table" enum:"table,json" help:"Form of the results: ${enum}."`
}

func (c *habitsCommand) Validate() error {
	if c.Forms < 1 || c.Forms > habits.MostForms {
		return fmt.Errorf("--forms must be from 1 to %d", habits.MostForms)
	}
	if len(c.ChatTemplates) == 0 {
		return errors.New("--chat-templates must name at least one of tools-last, tools-first and hoisting")
	}
	if min(c.Conversations, c.Replicas) < 1 || !isFactor(c.Speed) {
		return errors.New("--conversations, --replicas and --speed must be positive, and --speed at most 10000")
	}
	return nil
}

// Run prints the results. A missed target is a result, and not a failure.
func (c *habitsCommand) Run(ctx context.Context, con console) error {
	o := habits.Options{
		Sluice: c.Sluice, ChatTemplates: c.ChatTemplates, Replicas: c.Replicas, Speed: c.Speed,
		Traffic: habits.Traffic{Seed: c.Seed, Forms: c.Forms, Conversations: c.Conversations},
	}
	var finish func()
	o.Progress, finish = con.progress(o.Requests())
	report, err := habits.Run(ctx, o)
	finish()
	if err != nil {
		return err
	}
	return con.print(c.Format, report)
}
