package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

// StandardizeMode says how far the gateway may go in tidying a prompt.
type StandardizeMode string

// The modes of standardising.
const (
	StandardizeOff  StandardizeMode = "off"
	StandardizeSafe StandardizeMode = "safe"
	StandardizeAuto StandardizeMode = "auto"
)

// Standardize configures what is done to a model's prompts, or to a team's.
type Standardize struct {
	Mode           StandardizeMode // a team may leave it to the model
	Rules          []Rule          // the first that matches a line acts on it
	Whitespace     bool
	SortProperties bool
	Holdout        meter.Opt[float64] // the share of conversations to leave alone
}

// With returns a model's settings combined with a team's.
func (s Standardize) With(team Standardize) Standardize {
	if s.Mode != StandardizeOff {
		s.Mode = cmp.Or(team.Mode, s.Mode)
	}
	if len(team.Rules) > 0 {
		s.Rules = append(slices.Clip(team.Rules), s.Rules...)
	}
	s.Whitespace = s.Whitespace || team.Whitespace
	s.SortProperties = s.SortProperties || team.SortProperties
	s.Holdout = cmp.Or(team.Holdout, s.Holdout)
	return s
}

// Action is what a rule does.
type Action string

// The actions. The last two take no pattern, and set the fields of Standardize.
const (
	Move           Action = "move"
	Round          Action = "round"
	Drop           Action = "drop"
	Whitespace     Action = "whitespace"
	SortProperties Action = "sort_properties"
)

// Rule acts on the lines of the leading system text that it matches.
type Rule struct {
	Match    *regexp.Regexp
	Action   Action
	AsSystem bool          // a moved line goes in a final system message
	Step     time.Duration // what a time is rounded down to
}

func readStandardize(v value, st *Standardize) {
	if v.is(scalar) {
		readMode(v, &st.Mode)
		return
	}
	s := v.section()
	readMode(s.key("mode"), &st.Mode)
	s.key(string(Whitespace)).boolean(&st.Whitespace)
	s.key(string(SortProperties)).boolean(&st.SortProperties)
	st.Holdout.Known = convert(s.key("holdout"), &st.Holdout.Value, parseShare)
	rules := s.key("rules")
	for _, item := range rules.items() {
		readRule(item, st)
	}
	if st.Mode == StandardizeOff && len(rules.items()) > 0 {
		rules.warnf("have no effect while the mode is off; use mode: safe")
	}
}

func readMode(v value, mode *StandardizeMode) {
	// A tool that rewrites YAML 1.1 turns off into false.
	if v.is(scalar) {
		if on, err := parseBool(v.node.text); err == nil && !on {
			*mode = StandardizeOff
			return
		}
	}
	choose(v, mode, StandardizeOff, StandardizeSafe, StandardizeAuto)
}

// overrideMode gives every model the mode, if there is one, and has every team follow its model.
func overrideMode(c *Config, mode StandardizeMode) {
	if mode == "" {
		return
	}
	for _, m := range c.Models {
		m.Standardize.Mode = mode
	}
	for _, t := range c.Teams {
		t.Standardize.Mode = ""
	}
}

func readRule(v value, st *Standardize) {
	var rule Rule
	if v.is(scalar) || v.is(null) {
		if !v.is(scalar) || !slices.Contains([]Action{Whitespace, SortProperties}, Action(v.node.text)) {
			v.errorf(`is not a whole rule; write it like {match: '^Current time: .*$', action: move}`)
			return
		}
		rule.Action = Action(v.node.text)
	} else {
		s := v.section()
		choose(s.require("action", "add action: move, round or drop"), &rule.Action, Move, Round, Drop, Whitespace, SortProperties)
		rule.readOptions(s)
	}
	switch rule.Action {
	case Whitespace:
		st.Whitespace = true
	case SortProperties:
		st.SortProperties = true
	default:
		st.Rules = append(st.Rules, rule)
	}
}

func (r *Rule) readOptions(s *section) {
	// option reads a key that only some actions take.
	option := func(key, remedy string, actions ...Action) value {
		if slices.Contains(actions, r.Action) && remedy != "" {
			return s.require(key, remedy)
		}
		v := s.key(key)
		if v.given() && r.Action != "" && !slices.Contains(actions, r.Action) {
			v.errorf("does not go with the action %s; remove it", r.Action)
			return value{}
		}
		return v
	}
	convert(option("match", "add a pattern of the line, such as match: '^Current time: .*$'", Move, Round, Drop), &r.Match, parseLinePattern)
	convert(option("step", "add one, such as step: 1h", Round), &r.Step, parseStep)
	var role string
	choose(option("as", "", Move), &role, "user", "system")
	r.AsSystem = role == "system"
}

func parseLinePattern(s string) (*regexp.Regexp, error) {
	pattern, err := regexp.Compile(s)
	if bad, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, fmt.Errorf("is not a regular expression (%s); write one in RE2's syntax, which has no lookaround, between single quotes", bad.Code)
	}
	switch {
	case strings.Contains(s, "\n") || needsLineBreak.MatchString(s):
		return nil, errors.New("has a line break, but is matched against one line at a time; write a rule for each line")
	case strings.Contains(s, "\b"):
		return nil, errors.New(`has a backspace, which is what \b means between double quotes; use single quotes`)
	case pattern.MatchString("") && pattern.MatchString("Any line"):
		return nil, errors.New("matches every line; name what the line starts with, such as '^Current time: '")
	}
	return pattern, nil
}

// needsLineBreak finds a \n that is not optional and not in a class such as [^\n].
var needsLineBreak = regexp.MustCompile(`^(?:[^\\[]|\\.|\[(?:[^\\\]]|\\.)*\])*?\\n(?:[^?*]|$)`)

func parseStep(s string) (time.Duration, error) {
	step, err := parseDuration(s)
	if err == nil && (step < time.Second || step%time.Second != 0 || 24*time.Hour%step != 0) {
		err = errors.New("does not divide a day into whole seconds; write one such as 1m, 15m, 1h or 1d")
	}
	return step, err
}

// StandardizeFor returns the settings that a team's prompts get on a model, and whether they are known.
// They are not known for a model that has gone, or in a configuration from [LoadForReports].
func (c *Config) StandardizeFor(team, model string) (settings Standardize, known bool) {
	m := slices.IndexFunc(c.Models, func(m *Model) bool { return m.Name == model })
	if m < 0 || c.Models[m].Standardize.Mode == "" {
		return settings, false
	}
	settings = c.Models[m].Standardize
	if t := slices.IndexFunc(c.Teams, func(t *Team) bool { return t.Name == team }); t >= 0 {
		settings = settings.With(c.Teams[t].Standardize)
	}
	return settings, true
}
