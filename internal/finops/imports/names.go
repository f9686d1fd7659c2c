package imports

import (
	"fmt"
	"slices"
	"strings"
)

// Names are the models and teams that the configuration has. An empty list is not checked.
type Names struct{ Models, Teams []string }

// unknownNames collects the models and teams of an import that the configuration lacks. They are not an error,
// since history can name ones that no longer exist.
type unknownNames struct {
	known         Names
	models, teams []string
}

func (s *unknownNames) check(team, model string) {
	s.teams, s.models = withUnknown(s.teams, team, s.known.Teams), withUnknown(s.models, model, s.known.Models)
}

// withUnknown adds a name to a sorted list if it is not known. The list keeps maxExamples names, and one more to
// show that there are others.
func withUnknown(seen []string, name string, known []string) []string {
	at, found := slices.BinarySearch(seen, name)
	if name == "" || found || at > maxExamples || len(known) == 0 || slices.Contains(known, name) {
		return seen
	}
	return slices.Insert(seen[:min(len(seen), maxExamples)], at, name)
}

func (s *unknownNames) noteIn(summary *Summary) {
	note := func(noun string, names []string) {
		if len(names) == 0 {
			return
		}
		var quoted []string
		for _, name := range names {
			quoted = append(quoted, fmt.Sprintf("%.60q", name))
		}
		if len(quoted) > maxExamples {
			quoted[maxExamples] = "and others"
		}
		summary.note("The configuration has no %s named %s. Rows match traffic only by its exact name, so check the spelling.", noun, strings.Join(quoted, ", "))
	}
	note("model", s.models)
	note("team", s.teams)
}
