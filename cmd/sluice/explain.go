package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/explain"
)

type explainCommand struct {
	First  string   `arg:"" name:"FILE" help:"A log with a request on each line, or one request's body."`
	Second string   `arg:"" name:"B.json" optional:"" help:"A later request, to compare with the one request."`
	Config string   `placeholder:"FILE" help:"Use this configuration's rules, templates and prices (mode safe, and no rules)."`
	Team   string   `placeholder:"T" help:"With --config: use this team's rules too."`
	API    string   `enum:"auto,chat,completions,responses,messages" default:"auto" help:"The requests' API: ${enum}."`
	Format string   `enum:"text,json" default:"text" help:"text or json."`
	Log    logFlags `embed:"" group:"For a log"`
}

func (e *explainCommand) Run(ctx context.Context, env environment) (err error) {
	options := explain.Options{Team: e.Team, API: e.API}
	if e.Config != "" {
		if options.Config, err = config.LoadPrompts(e.Config); err != nil {
			return err
		}
	} else if e.Team != "" {
		return usageError{errors.New("--team goes with --config, which has the team's rules")}
	}
	paths := []string{e.First}
	if e.Second != "" {
		paths = append(paths, e.Second)
	}
	var files []*explain.File
	for _, path := range paths {
		file, err := explain.Open(path, e.Log.SkipInvalid)
		if err != nil {
			return err
		}
		defer file.Close()
		files = append(files, file)
	}
	if len(files) == 1 && files[0].IsLog() {
		return e.explainLog(ctx, env.out, files[0], options)
	}
	return e.explainRequests(env.out, files, options)
}

func printExplainedJSON(w io.Writer, result any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

func (e *explainCommand) explainRequests(w io.Writer, files []*explain.File, options explain.Options) error {
	explanation, err := explain.Requests(files, options)
	if err != nil {
		return err
	}
	if e.Format == "json" {
		return printExplainedJSON(w, explanation)
	}
	for _, request := range explanation.Requests {
		printSteps(w, request)
	}
	if request := explanation.Requests[0]; len(files) == 1 && (len(request.Steps) > 0 || request.Template != "") {
		fmt.Fprintf(w, "\nIt is sent as:\n%s\n", bytes.TrimSpace(request.Body))
	}
	printComparison(w, "As sent", explanation.Before)
	printComparison(w, "Standardised", explanation.After)
	printComparison(w, "With that added", explanation.WithRules)
	return nil
}

var stepsInWords = map[string]string{
	"tool_order":      "sorts the tools by name",
	"schema_order":    "puts the keywords of the tools' schemas in one order",
	"sort_properties": "sorts the properties of the tools' schemas",
	"whitespace":      "tidies the system text's white space",
	"billing_line":    "drops, unless the backend is a hosted provider:",
	"escape_tags":     "escapes the <system_context> tags that the conversation already has",
	"move":            "moves to the end of the conversation, or with as: system to the end of its message:",
	"round":           "rounds the times, to give:",
	"drop":            "drops:",
}

func printSteps(w io.Writer, r explain.Request) {
	fmt.Fprintf(w, "%s: %s for %s, mode %s\n", r.File, r.Endpoint, printable(r.Model), r.Mode)
	if r.Template != "" {
		fmt.Fprintf(w, "  the template %s is filled in\n", r.Template)
	}
	if len(r.Steps) == 0 {
		fmt.Fprintln(w, "  standardising changes nothing")
	}
	for _, step := range r.Steps {
		fmt.Fprintf(w, "  %s %s\n", step, stepsInWords[step])
		for _, line := range r.Lines {
			if line.Step == step {
				fmt.Fprintf(w, "    %s\n", printable(line.Text))
			}
		}
	}
}

func printComparison(w io.Writer, title string, c *explain.Comparison) {
	if c == nil {
		return
	}
	if c.Where == "" {
		fmt.Fprintf(w, "\n%s, they do not part.\n", title)
	} else {
		fmt.Fprintf(w, "\n%s, they first part at %s:\n", title, c.Where)
	}
	if c.First+c.Second != "" {
		fmt.Fprintf(w, "  A: %s\n  B: %s\n", printable(cmp.Or(c.First, "(nothing)")), printable(cmp.Or(c.Second, "(nothing)")))
	}
	fmt.Fprintf(w, "  Of B's %s tokens, %s hit and %s are lost (estimated).\n", humanize.Comma(int64(c.Tokens)), humanize.Comma(int64(c.Cached)), humanize.Comma(int64(c.Lost)))
	if c.Cause != "" {
		fmt.Fprintf(w, "  Cause: %s. %s\n", c.Cause, printable(c.Suggestion))
	}
}
