package cache

import (
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/internal/config"
)

// ActsUnder reports whether the line is moved, while it is On, in prompts that have these settings.
func (v *VolatileLine) ActsUnder(s config.Standardize) bool {
	return s.Mode == config.StandardizeAuto && s.Holdout.Value < 1 && !v.HasRuleIn(s)
}

// HasRuleIn reports whether one of the configuration's own rules takes the line, ahead of any that is learned.
func (v *VolatileLine) HasRuleIn(s config.Standardize) bool {
	return s.Mode != config.StandardizeOff && slices.ContainsFunc(s.Rules, func(rule config.Rule) bool {
		return rule.Match.String() == v.Pattern.Regexp() || rule.Match.MatchString(v.Pattern.example())
	})
}

// example is a line that has the pattern, with made-up values.
func (p Pattern) example() string {
	pieces := []string{p.Fixed[0]}
	for i, slot := range p.Slots {
		value := "12345678"
		if slot == SlotTime {
			value = "2026-03-01T09:30:00Z"
		}
		pieces = append(pieces, value, p.Fixed[i+1])
	}
	return strings.Join(pieces, "")
}

// MendedByStandardizing reports whether the cause is one that a holdout is left to have.
func (c Cause) MendedByStandardizing() bool {
	return c == Volatile || c == ToolOrder || c == SchemaOrder
}
