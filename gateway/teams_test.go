package gateway_test

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/sluice-gateway/sluice/meter"
)

const (
	otherKey = "sk-other-0123456789abcdef"
	twoTeams = `teams: {support: {keys: [` + teamKey + `]}, search: {keys: [` + otherKey + `]}}`
)

func TestKeysChooseTeamsAndTeamsClasses(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, answering, fmt.Sprintf(`
teams:
  support: {keys: [{name: web, key: %s}], classes: [standard, interactive, batch]}
  search: {keys: ["sha256:%x"], classes: [batch]}`, teamKey, sha256.Sum256([]byte(otherKey))))
	search := fmt.Sprintf("search sha256:%.4x batch", sha256.Sum256([]byte(otherKey)))
	want := map[string]string{}
	for _, tt := range []struct {
		headers    []string
		tier, want string
	}{
		{[]string{"Authorization", "Bearer " + teamKey}, "auto", "support web standard"},
		{[]string{"Authorization", "bearer  " + teamKey}, "priority", "support web interactive"},
		{[]string{"X-Api-Key", teamKey, "Authorization", "Bearer placeholder"}, "flex", "support web batch"},
		{[]string{"X-Api-Key", teamKey, "X-Sluice-Class", "interactive"}, "flex", "support web interactive"},
		{[]string{"X-Api-Key", otherKey}, "priority", search},
	} {
		want[answered(t, g.Post(chatPath, chat("m", "hi", `"service_tier":"`+tt.tier+`"`), tt.headers...)).ID()] = tt.want
	}
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(otherKey)))
	refused(t, g.Post(chatPath, chat("m", "hi"), "X-Api-Key", digest), 401, "invalid_api_key")
	for _, r := range g.Records(len(want)) {
		equal(t, "team, key and class", r.Team+" "+r.Key+" "+r.Class, want[r.ID])
	}
}

func TestWithNoTeamsAnyKeyIsTeamDefault(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, answering)
	plain := answered(t, g.Post(chatPath, chat("m", "hi")))
	urgent := answered(t, g.Post(chatPath, chat("m", "hi"), "X-Api-Key", "anything", "X-Sluice-Class", "interactive"))
	for id, want := range map[string]string{plain.ID(): "default standard", urgent.ID(): "default interactive"} {
		r := g.Record(id)
		equal(t, "team and class", r.Team+" "+r.Class, want)
	}
	refused(t, g.Post(chatPath, chat("m", "hi"), "X-Sluice-Class", "royal"), 403, "class_not_allowed")
}

func TestTagsTaskUserAndTraceAreRecorded(t *testing.T) {
	t.Parallel()
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	g, _ := inFrontOf(t, answering, "name: edge-1", `teams: {support: {keys: [`+teamKey+`], org: care, product: helpdesk}}`)
	r := g.Record(answered(t, g.Post(chatPath, chat("m", "hi", `"user":"ada"`), "X-Api-Key", teamKey,
		"X-Sluice-Task", "ticket-7", "X-Sluice-Tags", "env = prod, query=a=b,", "Traceparent", "00-"+trace+"-00f067aa0ba902b7-01")).ID())
	equal(t, "labels", [...]string{r.Gateway, r.Org, r.Product, r.Task, r.User, r.TraceID}, [...]string{"edge-1", "care", "helpdesk", "ticket-7", "ada", trace})
	equal(t, "tags", fmt.Sprint(r.Tags), fmt.Sprint([]meter.Tag{{Key: "env", Value: "prod"}, {Key: "query", Value: "a=b"}}))
}

func TestAnAnswerIsJudgedByItsOwnClass(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, answering, "classes: {standard: {slo: {ttft: 1h, tbt: 1h}}, interactive: {slo: {ttft: 1ns, tbt: 1ns}}}")
	want := map[string]meter.Opt[bool]{"standard": meter.Some(true), "interactive": meter.Some(false), "batch": {}}
	for class := range want {
		answered(t, g.Post(chatPath, chat("m", "hi"), "X-Sluice-Class", class))
		answered(t, g.Post(chatPath, chat("m", "hi", streamed), "X-Sluice-Class", class))
	}
	for _, r := range g.Records(2 * len(want)) {
		equal(t, r.Class+": within its objectives", r.WithinSLO, want[r.Class])
	}
}
