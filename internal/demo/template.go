package demo

import (
	"fmt"
	"time"

	"github.com/sluice-gateway/sluice/cache/learned"
)

// Waits reports whether the line is moved only once the operator says so. Its team is then in the mode safe, and has a template.
func (l *changingLine) Waits() bool { return !l.moved }

// learnTemplate returns the template of the team's live system prompts, as a gateway would have learned it.
func (t *team) learnTemplate(now time.Time) learned.Template {
	library, turn := learned.NewOfflineLibrary(), &learned.Turn{Time: now.Add(-t.ChangingLine.age)}
	for _, value := range []string{"north office", "parcel desk", "main store", "field sales"} {
		// No word in it needs an escape.
		text := fmt.Appendf(nil, `%s%s\n%s`, t.ChangingLine.label, value, t.fixedText())
		library.Team(t.Name).Lookup(learned.Text{Source: learned.System, Bytes: text, Settled: true}, turn, nil)
	}
	return library.Templates()[0]
}
