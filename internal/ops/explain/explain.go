// Package explain shows, with no gateway and no engine, what standardising does
// to a request, why a second one would miss the first's cache, and what a whole
// log of requests would gain.
package explain

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/cache/diagnose"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/meter"
)

// Options says whose requests they are. All may be left out.
type Options struct {
	Config *config.Config
	Team   string
	API    string // chat, completions, responses or messages; empty goes by each body's fields
}

// Explanation is the answer for one request, or for two.
type Explanation struct {
	Requests []Request `json:"requests"`
	// Before, After and WithRules compare two requests: as sent, standardised,
	// and with the suggested rules as well, if there are any.
	Before    *Comparison `json:"before,omitempty"`
	After     *Comparison `json:"after,omitempty"`
	WithRules *Comparison `json:"with_rules,omitempty"`
}

// Request is what standardising does to one request.
type Request struct {
	File     string          `json:"file"`
	Endpoint string          `json:"endpoint"`
	Model    string          `json:"model"`
	Mode     string          `json:"mode"`
	Template string          `json:"template,omitempty"`
	Steps    []string        `json:"standardized"`
	Lines    []Line          `json:"lines"`
	Body     json.RawMessage `json:"body"` // as standardised
}

// Line is a line of the system text that a step has changed.
type Line struct {
	Step string `json:"step"`
	Text string `json:"text"`
}

// Comparison is where the second request parts from the first. Its counts are estimates.
type Comparison struct {
	Where      string   `json:"where,omitempty"`
	First      string   `json:"first,omitempty"`
	Second     string   `json:"second,omitempty"`
	Cause      string   `json:"cause,omitempty"`
	Suggestion string   `json:"suggestion,omitempty"`
	Rules      []string `json:"rules,omitempty"`
	Tokens     int      `json:"prompt_tokens"`
	Cached     int      `json:"cached_tokens"`
	Lost       int      `json:"lost_tokens"`

	lines []cache.Pattern
}

// Requests explains the request in each of one or two files.
func Requests(files []*File, o Options) (Explanation, error) {
	var e Explanation
	var sources []source
	for _, f := range files {
		if f.IsLog() {
			return e, fmt.Errorf("%s is a log of requests; give it alone, or give two files with one request's body in each", f.name)
		}
		s, err := newSource(f.request, wire.Named(o.API), o)
		if err != nil {
			return e, fmt.Errorf("%s: %w", f.name, err)
		}
		sources, e.Requests = append(sources, s), append(e.Requests, s.describe(f.name))
	}
	if len(sources) < 2 {
		return e, nil
	}
	a, b := sources[0], sources[1]
	e.Before = compare(a.asSent(), b.asSent())
	e.After = compare(a.standardized(a.plan), b.standardized(b.plan))
	if len(e.After.lines) > 0 {
		e.WithRules = compare(a.standardized(withMoves(a.plan, e.After.lines)), b.standardized(withMoves(b.plan, e.After.lines)))
	}
	return e, nil
}

// tokenRates are those that a gateway starts with, before any engine has counted a prompt for it.
var tokenRates = cache.TokenRates{PerByte: new(meter.Estimator).PromptTokensPerByte(), PerMedia: meter.TokensPerMedia}

func compare(a, b *wire.Request) *Comparison {
	p := diagnose.Compare(a, b, tokenRates)
	c := &Comparison{
		Where: p.Where, First: p.First, Second: p.Second, Cause: string(p.Cause), Suggestion: diagnose.Miss{Cause: p.Cause, Line: p.Finding}.Suggestion(),
		Tokens: p.Tokens, Cached: p.Shared, Lost: p.Lost, lines: p.Lines,
	}
	for _, line := range p.Lines {
		c.Rules = append(c.Rules, line.Rule())
	}
	if len(c.Rules) > 0 {
		c.Suggestion = diagnose.SuggestRules(c.Rules)
	}
	return c
}

func withMoves(plan cache.Plan, lines []cache.Pattern) cache.Plan {
	plan.Mode, plan.Rules = config.StandardizeSafe, slices.Clone(plan.Rules)
	for _, line := range lines {
		plan.Rules = append(plan.Rules, config.Rule{Match: regexp.MustCompile(line.Regexp()), Action: config.Move})
	}
	return plan
}

func (s source) describe(file string) Request {
	request, plan := s.scan(), s.plan
	r := Request{File: file, Endpoint: s.api.Path, Model: request.Model, Mode: string(plan.Mode), Template: s.template, Lines: []Line{}}
	plan.Trace = func(step, line string) {
		if step != string(config.Whitespace) {
			r.Lines = append(r.Lines, Line{step, line})
		}
	}
	if r.Steps = new(cache.Standardizer).Standardize(request, &plan); r.Steps == nil {
		r.Steps, r.Lines = []string{}, []Line{}
	}
	r.Body = editedBody(request)
	return r
}
