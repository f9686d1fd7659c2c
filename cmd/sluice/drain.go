package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/ops/admin"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/policy"
)

const drainPollEvery = 500 * time.Millisecond

type drainFlags struct {
	Backend string     `arg:"" help:"The replica, as sluice status names it."`
	Reason  string     `placeholder:"TEXT" help:"Why, for status and the audit log."`
	Gateway adminFlags `embed:""`
}

type drainCommand struct {
	Flags drainFlags `embed:""`
	Wait  bool       `help:"Return only when it has no request in flight."`
}

func (d *drainCommand) Run(ctx context.Context, env environment) error {
	client := d.Flags.Gateway.client()
	defer client.Close()
	result, err := client.Drain(ctx, d.Flags.Backend, true, d.Flags.Reason)
	if err != nil {
		return err
	}
	fmt.Fprintf(env.out, "%s is drained, with %s in flight.\n", result.Backend, english.Plural(result.InFlight, "request", ""))
	printUnserved(env.out, result)
	if !d.Wait || result.InFlight == 0 {
		return nil
	}
	if err := awaitEmpty(ctx, client, result.Backend); err != nil {
		return err
	}
	_, err = fmt.Fprintf(env.out, "%s has finished its requests.\n", result.Backend)
	return err
}

func awaitEmpty(ctx context.Context, client *admin.Client, name string) error {
	for clock.Sleep(ctx, drainPollEvery) {
		state, err := client.Status(ctx)
		if err != nil {
			return err
		}
		switch backend := findBackend(state, name); {
		case backend == nil:
			return fmt.Errorf("%s has left the pool, so its last requests can't be counted", name)
		case backend.Drain == nil:
			return fmt.Errorf("%s was restored before it had finished its requests", name)
		case backend.InFlight == 0:
			return nil
		}
	}
	return fmt.Errorf("stopped waiting; %s is still drained", name)
}

func findBackend(state status.Status, name string) *status.Backend {
	for _, model := range state.Models {
		for _, backend := range model.Backends {
			if backend.Name == name {
				return &backend
			}
		}
	}
	return nil
}

type restoreCommand struct {
	Flags drainFlags `embed:""`
}

func (r *restoreCommand) Run(ctx context.Context, env environment) error {
	client := r.Flags.Gateway.client()
	defer client.Close()
	result, err := client.Drain(ctx, r.Flags.Backend, false, r.Flags.Reason)
	if err != nil {
		return err
	}
	fmt.Fprintf(env.out, "%s is restored, and gets requests while it is healthy.\n", result.Backend)
	printUnserved(env.out, result)
	return nil
}

func printUnserved(w io.Writer, result status.Drained) {
	for _, model := range result.Unserved {
		fmt.Fprintf(w, "WARNING: %s has no usable replica, so its requests are downshifted or refused.\n", model)
	}
}

func describeDrain(drain policy.Drain) string {
	text := fmt.Sprintf("drained by %s at %s", drain.By, drain.Changed.Format(time.RFC3339))
	if drain.Reason != "" {
		text += " (" + drain.Reason + ")"
	}
	return printable(text)
}

func printAbsentDrains(w io.Writer, drains []policy.Drain) {
	for _, drain := range drains {
		fmt.Fprintf(w, "%s is in no pool now, and stays %s until it is restored\n", drain.Backend, describeDrain(drain))
	}
}
