package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/shopspring/decimal"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/cache/learned"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/money"
	"github.com/sluice-gateway/sluice/internal/ops/explain"
	"github.com/sluice-gateway/sluice/meter"
)

// logFlags say what the estimate for a log assumes.
type logFlags struct {
	InputPrice  string `and:"price" placeholder:"USD" help:"Dollars per million uncached prompt tokens, for every model (the prices in --config)."`
	CachedPrice string `and:"price" placeholder:"USD" help:"Dollars per million cached prompt tokens."`
	PrefillRate int    `default:"10000" placeholder:"N" help:"Prompt tokens that the engine computes in a second (${default})."`
	CacheTokens int    `default:"10000000" placeholder:"N" help:"Tokens that all the replicas' prefix caches hold (${default})."`
	SkipInvalid bool   `help:"Pass over the lines that are not valid requests, and count them."`

	ToolsFirst    bool `help:"The model's chat template puts the tools before the system text."`
	SystemInPlace bool `help:"The model's chat template keeps a later system message in place."`
}

func (f *logFlags) options(configFile string) (o explain.LogOptions, err error) {
	o = explain.LogOptions{CacheTokens: f.CacheTokens, PrefillRate: float64(f.PrefillRate), SkipInvalid: f.SkipInvalid}
	o.Layout = cache.Layout{ToolsFirst: f.ToolsFirst, SystemInPlace: f.SystemInPlace}
	switch {
	case f.PrefillRate < 1 || f.CacheTokens < 1:
		return o, usageError{errors.New("--prefill-rate and --cache-tokens must be above 0")}
	case f.InputPrice+f.CachedPrice != "":
		o.Price, err = f.price()
	case configFile != "":
		var models []*config.Model
		models, err = config.LoadPrices(configFile)
		o.Prices = map[string]*meter.Price{}
		for _, m := range models {
			o.Prices[m.Name] = m.Price
		}
	}
	return o, err
}

func (f *logFlags) price() (*meter.Price, error) {
	input, err := meter.ParseUSD(f.InputPrice)
	if err != nil {
		return nil, usageError{fmt.Errorf("--input-price: %w", err)}
	}
	cached, err := meter.ParseUSD(f.CachedPrice)
	if err != nil {
		return nil, usageError{fmt.Errorf("--cached-price: %w", err)}
	}
	if cached > input {
		return nil, usageError{errors.New("--cached-price is above --input-price; check that they are not swapped")}
	}
	return &meter.Price{Rates: meter.Rates{Input: input, CachedInput: cached}}, nil
}

func (e *explainCommand) explainLog(ctx context.Context, w io.Writer, log *explain.File, whose explain.Options) error {
	options, err := e.Log.options(e.Config)
	if err != nil {
		return err
	}
	options.Options = whose
	estimate, err := explain.Log(ctx, log, options)
	if err != nil {
		return err
	}
	if e.Format == "json" {
		return printExplainedJSON(w, estimate)
	}
	printOutcomes(w, &estimate)
	if len(estimate.Templates) == 0 {
		fmt.Fprintln(w, "\nNo template was learned. That takes several different prompts with the same fixed text after their values.")
	}
	for _, saving := range estimate.Templates {
		printSaving(w, saving)
	}
	printAssumptions(w, &estimate)
	return nil
}

func printOutcomes(w io.Writer, e *explain.Estimate) {
	fmt.Fprintf(w, "%s: %s. All figures are estimated.\n", e.File, countOf(e.Requests, "request"))
	if e.Other > 0 {
		fmt.Fprintf(w, "  Left out: %s with no conversation to answer, such as for embeddings.\n", countOf(e.Other, "request"))
	}
	if e.Invalid > 0 {
		fmt.Fprintf(w, "  Left out: %s, such as:\n", countOf(e.Invalid, "invalid line"))
	}
	for _, problem := range e.Problems {
		fmt.Fprintf(w, "    %s\n", printable(problem))
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nMODE\tHIT RATE\tUNCACHED TOKENS\tPROMPT COST\tMEAN PREFILL")
	row := func(mode string, o explain.Outcome) {
		fmt.Fprintf(table, "%s\t%.1f%%\t%s\t%s\t%s\n", mode, 100*o.HitRate, humanize.Comma(o.Tokens-o.Cached), roughDollars(o.Cost), roughMs(o.PrefillMs))
	}
	row("as sent", e.AsSent)
	row("safe", e.Safe)
	row("auto", e.Auto)
	table.Flush()
}

var sourcesInWords = map[learned.Source]string{
	learned.System:      "the system text",
	learned.LateSystem:  "a system message after the first question",
	learned.Tool:        "a tool's description",
	learned.UserMessage: "an early user message",
	learned.ToolSet:     "the list of tools",
}

func printSaving(w io.Writer, s explain.Saving) {
	fmt.Fprintf(w, "\nTemplate %s, in %s, is applied to %s.\n", s.ID, sourcesInWords[learned.Source(s.Source)], countOf(s.Requests, "request"))
	verb := "saves"
	if s.Tokens < 0 {
		fmt.Fprintln(w, "  Its first request fills the cache anew, and in this log no later ones make up for that.")
		verb, s.Tokens, s.TTFTMs = "costs", -s.Tokens, -s.TTFTMs
		if s.Cost != nil {
			s.Cost = new(-*s.Cost)
		}
	}
	amount := humanize.Comma(s.Tokens) + " tokens"
	if s.Cost != nil {
		amount += " and " + roughDollars(s.Cost)
	}
	fmt.Fprintf(w, "  It %s %s in all, and %s of TTFT on each request.\n", verb, amount, roughMs(s.TTFTMs))
	fmt.Fprintf(w, "  Before: %s\n  After:  %s\n", printable(s.Before), printable(s.After))
}

func printAssumptions(w io.Writer, e *explain.Estimate) {
	a, tools, keeps := e.Assumptions, "after", "does not keep"
	if a.ToolsFirst {
		tools = "before"
	}
	if a.SystemInPlace {
		keeps = "keeps"
	}
	fmt.Fprintf(w, `
Assumptions:
  The requests are one team's and come in this order. Nothing is cached or learned at the start.
  They share a cache of %s tokens (--cache-tokens), which keeps prompts but not answers.
  The chat template puts the tools %s the system text (--tools-first).
  It %s a later system message in place (--system-in-place).
  A token is %.1f bytes.
  The engine computes %s prompt tokens a second (--prefill-rate), and no request queues.
  Templates that are applied together share their gain over safe, by what each adds to the others.
`, humanize.Comma(int64(a.CacheTokens)), tools, keeps, a.BytesPerToken, humanize.Commaf(a.PrefillRate))
	switch {
	case a.InputPrice != nil:
		fmt.Fprintf(w, "  A million prompt tokens cost $%s, or $%s if cached. Writing to the cache costs no more.\n", a.InputPrice, a.CachedPrice)
	case e.Unpriced == e.Requests:
		fmt.Fprintln(w, "  No price is known. For dollars, give --input-price and --cached-price, or a --config with prices.")
	default:
		fmt.Fprintln(w, "  Prices are the configuration's standard ones. Writing to the cache costs no more.")
		if e.Unpriced > 0 {
			fmt.Fprintf(w, "  The dollars leave out %s whose model has no price.\n", countOf(e.Unpriced, "request"))
		}
	}
}

func countOf(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

func roughMs(ms float64) string { return humanize.Commaf(math.Round(ms)) + " ms" }

// roughDollars shows cents, or hundredths of them for the small sums of a short log.
func roughDollars(amount *meter.USD) string {
	if amount == nil {
		return "-"
	}
	dollars := decimal.New(int64(*amount), -money.Places)
	if dollars.Abs().LessThan(decimal.New(1, 0)) {
		return "$" + dollars.StringFixed(4)
	}
	return "$" + dollars.StringFixed(2)
}
