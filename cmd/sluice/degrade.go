package main

import (
	"context"
	"fmt"

	"github.com/sluice-gateway/sluice/internal/admin"
)

type degradeCommand struct {
	Model   string     `arg:"" help:"The model whose traffic to degrade."`
	Level   string     `arg:"" enum:"auto,off,delay,trim,downshift,shed" help:"delay holds background classes; trim cuts requests down; downshift sends them to degrade_to; shed refuses all but the highest class; off only queues and refuses; auto leaves it to the gateway."`
	Team    string     `placeholder:"T" help:"Only this team's traffic."`
	Class   string     `placeholder:"C" help:"Only this class."`
	For     string     `placeholder:"D" help:"How long it lasts, such as 30m (until it is changed)."`
	Reason  string     `placeholder:"TEXT" help:"Why, for status and the audit log."`
	Gateway adminFlags `embed:""`
}

func (d *degradeCommand) Run(ctx context.Context, c console) error {
	client := d.Gateway.client()
	defer client.Close()
	result, err := client.Degrade(ctx, admin.DegradeRequest{Model: d.Model, Level: d.Level, Team: d.Team, Class: d.Class, For: d.For, Reason: d.Reason})
	if err != nil {
		return err
	}
	printLevel(c.out, result.Model)
	if touched := result.Touches; touched.Share == nil {
		_, err = fmt.Fprintln(c.out, "The model has had no traffic of late, so that touches none.")
	} else {
		_, err = fmt.Fprintf(c.out, "That touches %.0f%% of its traffic: %d of the %d requests of about the last minute, and %d that were waiting.\n",
			100**touched.Share, touched.Requests, touched.Of, touched.Queued)
	}
	return err
}
