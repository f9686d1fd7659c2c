package learned_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/cache/induce"
	"github.com/sluice-gateway/sluice/cache/learned"
)

func TestApplicationsThatShareAFewLinesEachGetTheirOwnTemplate(t *testing.T) {
	team := learned.NewOfflineLibrary().Team("a")
	var last *learned.Template
	for turn := range 8 {
		for app := range 5 {
			own := strings.Repeat(fmt.Sprintf(`Shop%c is at the%c corner%c of it.\n`, 'a'+app, 'a'+app, 'a'+app), 40+app)
			last = show(team, app, turn, rules+rules+rules+`%sCurrent time: 10:%d%d\n%s`+rules, own, app, turn, own)
			if turn == 0 && app == 4 && last == nil {
				t.Fatal("the applications were not taken for one at first, so this test shows nothing")
			}
		}
	}
	if last == nil || last.String() != "Current time: {time}" {
		t.Errorf("the last text has the template %q, want one that moves only the time", last)
	}
}

func TestPassagesThatFirstReadAsRightsAreJudgedAgain(t *testing.T) {
	team := learned.NewOfflineLibrary().Team("a")
	var freedoms []induce.Freedom
	for n := range 20 {
		passages := strings.Repeat(fmt.Sprintf(`Bridge%d spans%d river%d.\n`, n, n, n), 20+n)
		if byChance := []string{"Ferries are allowed", "One pilot was verified", "No barge has access", "Swimming is not permitted"}; n < len(byChance) {
			passages = byChance[n] + `.\n` + passages
		}
		if template := show(team, n, 0, `Context:\n%s\n`+rules, passages); template != nil {
			freedoms = append(freedoms, template.Slots[0].Freedom)
		}
	}
	if len(freedoms) == 0 || freedoms[0] != induce.KeepsRole || freedoms[len(freedoms)-1] != induce.Free {
		t.Errorf("the passages' freedom was %v, want it to go from keeping the role to free", freedoms)
	}
}
