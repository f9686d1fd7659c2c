package config

import "slices"

// StandardizeFor returns the settings that a team's prompts get on a model, and whether they are known.
// They are not for a model that has gone, or in a configuration from [LoadBooks].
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
