package demo

import (
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/cache/learned"
)

func TestTheSuggestedTemplateFitsTheLiveTraffic(t *testing.T) {
	var patterns []string
	for _, team := range newTeams() {
		if team.ChangingLine == nil || !team.ChangingLine.Waits() {
			continue
		}
		library := learned.NewLibrary()
		library.Adopt(team.learnTemplate(someNow))
		live := &application{team: team, system: team.fixedText()}
		text := learned.Text{Source: learned.System, Bytes: []byte(strings.ReplaceAll(live.systemPrompt(), "\n", `\n`))}
		if match := library.Team(team.Name).Lookup(text, &learned.Turn{Time: someNow}, nil); match.Template != nil {
			patterns = append(patterns, match.String())
		}
	}
	if got := strings.Join(patterns, "; "); got != "Workspace: {text}" {
		t.Errorf("the live prompts match %q", got)
	}
}
