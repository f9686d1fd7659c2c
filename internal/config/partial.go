package config

import (
	"slices"
	"strings"
)

// reportSections are the sections that [LoadForReports] reads in full.
var reportSections = []string{"classes", "qualified", "fleet"}

// LoadForReports reads only what reports go by, so that reading the ledger needs
// none of the gateway's secrets but the ledger's own. Its models and teams have little but their names.
func LoadForReports(path string) (*Config, error) {
	return loadPart(path, readForReports, func(section string) bool {
		return slices.ContainsFunc(reportSections, func(name string) bool { return strings.HasPrefix(section, name) })
	})
}

func readForReports(top *section, c *Config) {
	c.DataDir, c.Timezone = readStorage(top, Overrides{})
	c.Ledger = readLedger(top.key("ledger"))
	readClasses(top.key("classes"), c.Classes)
	c.Qualified, c.Models = readDefinition(top.key("qualified")), readPricedModels(top)
	readBackendsForReports(top, c.Models)
	for _, m := range c.Models {
		m.Standardize = Standardize{} // it is not read, and the default could be mistaken for the file's setting
	}
	c.reportPrices = pricesOf(c.Models)
	for _, e := range top.key("teams").entries() {
		c.Teams = append(c.Teams, &Team{Name: e.name})
	}
	c.Fleet = readFleet(top.key("fleet"), nil)
}

// readPricedModels reads only the names and prices of the models.
func readPricedModels(top *section) []*Model {
	book := readPriceBook(top.key("price_file"))
	var models []*Model
	for _, e := range top.key("models").entries() {
		m, s := newModel(e.name), e.section()
		readAliases(s.key("aliases"), m, nameIndex{})
		before := len(top.r.sections)
		m.Price = book.read(s.key("price"))
		for _, rates := range top.r.sections[before:] {
			rates.checkKeys() // a misspelt rate would reprice history wrongly
		}
		models = append(models, m)
	}
	return models
}

// readBackendsForReports reads what tells a provider from a replica. It ignores
// mistakes, since a report can do without a backend whose URL is in an unset variable.
func readBackendsForReports(top *section, models []*Model) {
	problems := len(top.r.problems)
	var all []*Backend
	for i, e := range top.key("models").entries() {
		for _, item := range e.section().key("backends").items() {
			if use, ok := readBackend(item, nameIndex{}); ok || use.Name != "" {
				models[i].Backends, all = append(models[i].Backends, use.Backend), append(all, use.Backend)
			}
		}
	}
	nameBackends(all)
	top.r.problems = top.r.problems[:problems]
}

// LoadPrompts reads only what a configuration file says about prompts, and so
// needs none of its secrets. Its models and teams have little else set.
func LoadPrompts(path string) (*Config, error) {
	return loadPart(path, readPrompts, func(section string) bool {
		return strings.Contains(section, ".standardize") || strings.HasPrefix(section, "templates")
	})
}

func readPrompts(top *section, c *Config) {
	for _, e := range top.key("models").entries() {
		m, s := newModel(e.name), e.section()
		readAliases(s.key("aliases"), m, nameIndex{})
		readStandardize(s.key("standardize"), &m.Standardize)
		c.Models = append(c.Models, m)
	}
	for _, e := range top.key("teams").entries() {
		t := &Team{Name: e.name}
		readStandardize(e.section().key("standardize"), &t.Standardize)
		c.Teams = append(c.Teams, t)
	}
	c.Templates = readTemplates(top.key("templates"), c.Teams)
}

// LoadPrices reads only the models' names and prices, and so needs none of the file's secrets.
func LoadPrices(path string) ([]*Model, error) {
	c, err := loadPart(path, func(top *section, c *Config) { c.Models = readPricedModels(top) }, func(string) bool { return false })
	if err != nil {
		return nil, err
	}
	return c.Models, nil
}

// loadPart reads some of a file. A misspelt key is still an error in the sections that it reads in full.
func loadPart(path string, read func(*section, *Config), inFull func(section string) bool) (*Config, error) {
	data, err := readConfigFile(path)
	if err != nil {
		return nil, err
	}
	r, c := &reader{file: path}, defaults()
	root, ok := r.parse(data)
	if !ok {
		return nil, r.err()
	}
	read(root.section(), c)
	for _, s := range r.sections {
		if inFull(s.path) {
			s.checkKeys()
		}
	}
	return c, r.err()
}
