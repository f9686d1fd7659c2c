package config

import (
	"slices"
	"strings"
)

// bookSections are those that [LoadBooks] reads in full.
var bookSections = []string{"classes", "qualified", "fleet"}

// LoadBooks reads only what reports go by, so that reading the ledger needs
// none of the gateway's secrets but the ledger's own. Its models and teams have little but their names.
func LoadBooks(path string) (*Config, error) {
	return loadPart(path, readBooks, func(section string) bool {
		return slices.ContainsFunc(bookSections, func(name string) bool { return strings.HasPrefix(section, name) })
	})
}

func readBooks(top *section, c *Config) {
	c.DataDir, c.Timezone = readStorage(top, Overrides{})
	c.Ledger = readLedger(top.key("ledger"))
	readClasses(top.key("classes"), c.Classes)
	c.Qualified, c.Models = readDefinition(top.key("qualified")), readPricedModels(top)
	readBookBackends(top, c.Models)
	for _, m := range c.Models {
		m.Standardize = Standardize{} // it is not read, and the default must not pass for the file's
	}
	c.bookPrices = pricesOf(c.Models)
	for _, e := range top.key("teams").entries() {
		c.Teams = append(c.Teams, &Team{Name: e.name})
	}
	c.Fleet = readFleet(top.key("fleet"), nil)
}
