package imports

import (
	"fmt"
	"slices"
	"strings"
)

// Names are the models and teams that the configuration has. An empty list is not checked.
type Names struct{ Models, Teams []string }

// strangers gathers the models and teams of an import that the configuration lacks.
// They are no error, since history can name those that are gone.
type strangers struct {
	known         Names
	models, teams []string
}

func (s *strangers) see(team, model string) {
	s.teams, s.models = withStranger(s.teams, team, s.known.Teams), withStranger(s.models, model, s.known.Models)
}

// withStranger keeps the first few in order, and one more to show that there are others.
func withStranger(seen []string, name string, known []string) []string {
	at, found := slices.BinarySearch(seen, name)
	if name == "" || found || at > mostExamples || len(known) == 0 || slices.Contains(known, name) {
		return seen
	}
	return slices.Insert(seen[:min(len(seen), mostExamples)], at, name)
}

func (s *strangers) noteIn(summary *Summary) {
	note := func(noun string, names []string) {
		if len(names) == 0 {
			return
		}
		var quoted []string
		for _, name := range names {
			quoted = append(quoted, fmt.Sprintf("%.60q", name))
		}
		if len(quoted) > mostExamples {
			quoted[mostExamples] = "and others"
		}
		summary.note("The configuration has no %s named %s. Rows match traffic only by its exact name, so check the spelling.", noun, strings.Join(quoted, ", "))
	}
	note("model", s.models)
	note("team", s.teams)
}
