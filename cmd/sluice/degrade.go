package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluice-gateway/sluice/internal/ops/admin"
	"github.com/sluice-gateway/sluice/policy"
)

type degradeCommand struct {
	Model   string     `arg:"" help:"The model whose traffic to degrade."`
	Level   string     `arg:"" enum:"auto,off,delay,trim,downshift,shed,end" help:"delay holds background classes; trim cuts requests down; downshift sends them to degrade_to; shed refuses all but the highest class; off only queues and refuses; auto leaves it to the gateway, in place of all orders within its scope; end ends just the order with this team and class."`
	Team    string     `placeholder:"T" help:"Only this team's traffic."`
	Class   string     `placeholder:"C" help:"Only this class."`
	For     string     `placeholder:"D" help:"How long it lasts, such as 30m (until it is changed)."`
	Reason  string     `placeholder:"TEXT" help:"Why, for status and the audit log."`
	Gateway adminFlags `embed:""`
}

func (d *degradeCommand) Run(ctx context.Context, env environment) error {
	client := d.Gateway.client()
	defer client.Close()
	if d.Level == "end" {
		return d.end(ctx, env, client)
	}
	result, err := client.Degrade(ctx, admin.DegradeRequest{Model: d.Model, Level: d.Level, Team: d.Team, Class: d.Class, For: d.For, Reason: d.Reason})
	if err != nil {
		return err
	}
	printLevel(env.out, result.Model)
	if touched := result.Touches; touched.Share == nil {
		_, err = fmt.Fprintln(env.out, "The model has had no traffic of late, so that touches none.")
	} else {
		_, err = fmt.Fprintf(env.out, "That touches %.0f%% of its traffic: %d of the %d requests of about the last minute, and %d that were waiting.\n",
			100**touched.Share, touched.Requests, touched.Of, touched.Queued)
	}
	return err
}

func (d *degradeCommand) end(ctx context.Context, env environment, client *admin.Client) error {
	if d.For != "" {
		return usageError{errors.New("--for does not go with end")}
	}
	result, err := client.EndOrder(ctx, admin.EndRequest{Scope: policy.Scope{Model: d.Model, Team: d.Team, Class: d.Class}, Reason: d.Reason})
	if err != nil {
		return err
	}
	fmt.Fprintf(env.out, "The order that set %s to %s has ended.\n", printable(result.Order.Subject()), result.Order.Level)
	printLevel(env.out, result.Model)
	return nil
}
