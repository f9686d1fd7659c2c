// Package explain shows, with no gateway and no engine, what standardising does
// to a request and why a second one would miss the first's cache.
package explain

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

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

// Files explains the request in each of one or two files.
func Files(paths []string, o Options) (Explanation, error) {
	var e Explanation
	var sources []source
	for _, path := range paths {
		s, err := read(path, o)
		if err != nil {
			return e, err
		}
		sources, e.Requests = append(sources, s), append(e.Requests, s.describe())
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

func compare(a, b *wire.Request) *Comparison {
	rates := cache.TokenRates{PerByte: new(meter.Estimator).PromptTokensPerByte(), PerMedia: meter.TokensPerMedia}
	p := diagnose.Compare(a, b, rates)
	c := &Comparison{
		Where: p.Where, First: p.First, Second: p.Second, Cause: string(p.Cause), Suggestion: p.Cause.Suggestion(),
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

// source is a request that is known to scan.
type source struct {
	path     string
	api      *wire.Dialect
	body     []byte
	template string
	plan     cache.Plan
}

func read(path string, o Options) (source, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return source{}, err
	}
	s := source{path: path, api: wire.Named(o.API), body: []byte(config.DecodeText(data))}
	if s.api == nil {
		s.api = wire.Guess(s.body)
	}
	var request wire.Request
	refusal := request.Scan(s.api, s.body)
	if refusal == nil && request.NamesTemplate() && o.Config != nil {
		refusal = s.render(&request, o)
	}
	switch {
	case refusal != nil:
		return s, fmt.Errorf("%s: %s", path, refusal.Message)
	case request.NamesTemplate():
		return s, fmt.Errorf("%s names a template; give the configuration that has it with --config", path)
	case len(request.Prompt.Messages) == 0:
		return s, fmt.Errorf("%s has no prompt for %s; give a request's JSON body, or name its API with --api", path, s.api.Path)
	}
	s.plan.Standardize, err = settings(o, request.Model)
	return s, err
}

// render puts the template that the request names into the body, and scans that.
func (s *source) render(request *wire.Request, o Options) *wire.Error {
	const unlimited = 1 << 30
	template, refusal := cache.FindTemplate(request, o.Config.Templates, o.Team, unlimited)
	if refusal != nil {
		return refusal
	}
	s.template = template.Name
	if s.body, s.plan.Context, refusal = template.Render(); refusal != nil {
		return refusal
	}
	return request.Scan(s.api, s.body)
}

func settings(o Options, model string) (config.Standardize, error) {
	if o.Config == nil {
		return config.Standardize{Mode: config.StandardizeSafe}, nil
	}
	var models, teams []string
	var team config.Standardize
	for _, t := range o.Config.Teams {
		teams = append(teams, t.Name)
		if t.Name == o.Team {
			team = t.Standardize
		}
	}
	if o.Team != "" && !slices.Contains(teams, o.Team) {
		return team, fmt.Errorf("the configuration has no team %q; its teams are: %s", o.Team, strings.Join(teams, ", "))
	}
	for _, m := range o.Config.Models {
		models = append(models, m.Name)
		if m.Name == model || slices.Contains(m.Aliases, model) {
			return m.Standardize.With(team), nil
		}
	}
	return team, fmt.Errorf("the configuration has no model %q; its models are: %s", model, strings.Join(models, ", "))
}

func (s source) scan() *wire.Request {
	request := new(wire.Request)
	_ = request.Scan(s.api, s.body) // it has scanned before
	return request
}

// asSent returns the request with nothing but its template put in.
func (s source) asSent() *wire.Request {
	plan := s.plan
	plan.Mode = config.StandardizeOff
	return s.standardized(plan)
}

func (s source) standardized(plan cache.Plan) *wire.Request {
	request := s.scan()
	new(cache.Standardizer).Standardize(request, &plan)
	return request
}

func (s source) describe() Request {
	request, plan := s.scan(), s.plan
	r := Request{File: s.path, Endpoint: s.api.Path, Model: request.Model, Mode: string(plan.Mode), Template: s.template, Lines: []Line{}}
	plan.Trace = func(step, line string) {
		if step != string(config.Whitespace) {
			r.Lines = append(r.Lines, Line{step, line})
		}
	}
	if r.Steps = new(cache.Standardizer).Standardize(request, &plan); r.Steps == nil {
		r.Steps, r.Lines = []string{}, []Line{}
	}
	var out wire.Outgoing
	out.Begin(request)
	r.Body = bytes.Join(out.AppendPieces(nil), nil)
	return r
}
