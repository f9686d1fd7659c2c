package config

import "slices"

// Providers names the backends that are, or may be, hosted providers. One that
// turns out to be an engine has hours in the ledger, and those overrule this.
func (c *Config) Providers() (names []string) {
	for _, m := range c.Models {
		for _, b := range m.Backends {
			if b.Engine == "openai" || b.Engine == "" && b.URL.TLS && b.GPU == nil {
				names = append(names, b.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// readBookBackends reads what tells a provider from a replica. It passes over
// faults, since a report can do without a backend whose URL is in an unset variable.
func readBookBackends(top *section, models []*Model) {
	problems := len(top.r.problems)
	var all []*Backend
	for i, e := range top.key("models").entries() {
		for _, item := range e.section().key("backends").items() {
			if use, ok := readBackend(item, directory{}); ok || use.Name != "" {
				models[i].Backends, all = append(models[i].Backends, use.Backend), append(all, use.Backend)
			}
		}
	}
	nameBackends(all)
	top.r.problems = top.r.problems[:problems]
}
