// Sluice-load runs simulated inference engines, replays traffic, and measures the gateway.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/sluice-gateway/sluice/internal/cli"
	"github.com/sluice-gateway/sluice/loadtest/result"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

type commands struct {
	LargeLedger largeLedgerCommand `cmd:"" aliases:"books" help:"Measure reports and an export over a quarter of made-up records, while the gateway serves."`
	Engine      engineCommand      `cmd:"" help:"Run simulated inference engines that speak as vLLM or TensorRT-LLM."`
	Bench       benchCommand       `cmd:"" help:"Measure Sluice's CPU time per request and per streamed chunk, beside nginx."`
	Replay      replayCommand      `cmd:"" help:"Replay a trace or generated traffic against a server, or compare routing rules in virtual time."`
	Messy       messyCommand       `cmd:"" help:"Measure the hit rate that standardising wins back for untidy agents."`
	Habits      habitsCommand      `cmd:"" help:"Measure the hit rate that learned templates win back, for each habit of real applications."`
	Answers     answersCommand     `cmd:"" help:"Measure how each kind of move changes a real model's answers."`

	Several  severalCommand  `cmd:"" help:"Compare one gateway with several, joined by Redis and apart, on a trace."`
	Overload overloadCommand `cmd:"" help:"Measure who stays in SLO under floods, surges and failures, with Sluice and without."`
	Soak     soakCommand     `cmd:"" help:"Run the gateway under mixed traffic, reloads and failing engines, and check for leaks and wrong records."`

	Completion cli.Completion `cmd:"" help:"Print the script that completes these commands in bash, zsh or fish."`
}

// console is where a command writes: results to out, and the rest to log.
type console struct {
	out    io.Writer
	log    *slog.Logger
	status io.Writer // where the log goes, for a progress bar
}

// print writes a report as JSON or as a table.
func (c console) print(format string, report interface{ WriteTable(io.Writer) error }) error {
	if format == "json" {
		return result.WriteJSON(c.out, report)
	}
	return report.WriteTable(c.out)
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func newParser(ctx context.Context, stdout, stderr io.Writer) *kong.Kong {
	return kong.Must(&commands{},
		kong.Name("sluice-load"),
		kong.Description("Simulated engines and benchmarks for the Sluice gateway."),
		kong.Writers(stdout, stderr),
		kong.BindTo(ctx, (*context.Context)(nil)),
		examples.Help(),
	)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	command, err := cli.Parse(newParser(ctx, stdout, stderr), args)
	if err != nil {
		cli.PrintMistake(stderr, "sluice-load", command, err)
		return exitUsage
	}
	if err := command.Run(console{stdout, slog.New(slog.NewTextHandler(stderr, nil)), stderr}); err != nil {
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			err = errors.New("interrupted before it had results")
		}
		fmt.Fprintf(stderr, "sluice-load: %v\n", err)
		return exitFailure
	}
	return 0
}
