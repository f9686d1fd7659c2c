package gateway_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
)

func TestBadOutcomesAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	backend := vllm(t, answering)
	g := start(t, bigAndSmall+"teams: {red: {keys: [red]}}", backend.URL, vllm(t, answering).URL)
	const good = `{"task":"t","success":true}`
	for body, says := range map[string]string{
		``:                                  "not valid JSON",
		good + good:                         "not valid JSON",
		`7`:                                 "not an object",
		`{"success":true}`:                  "neither a request_id nor a task",
		`{"task":"t"}`:                      "neither success nor a score",
		`{"task":"t","success":"yes"}`:      "success that is not true or false",
		`{"task":"t","score":1e999}`:        "score that is not a number",
		`{"task":"t","passed":false}`:       `unknown field \"passed\"`,
		`{"task":"t","request_id":"req_1"}`: "both",
		`{"request_id":"chatcmpl-1"}`:       "x-request-id",
		`[` + good + `,null]`:               "index 1",

		`{"task":"` + strings.Repeat("t", 257) + `"}`:       "256 bytes",
		`[` + strings.Repeat(good+",", 10_000) + good + `]`: "more than 10000",
	} {
		reply := g.Post("/v1/outcomes", body, "x-api-key", "red")
		equal(t, says, reply.Status, http.StatusBadRequest)
		contains(t, "the error", reply.Body, says)
	}
	contains(t, "an empty array", g.Post("/v1/outcomes", `[]`, "x-api-key", "red").Body, `"accepted":0`)
	equal(t, "without a key", g.Post("/v1/outcomes", good).Status, http.StatusUnauthorized)
	equal(t, "requests to the backend", len(backend.Requests()), 0)
}

func TestAModelThatFailsQualityGetsNoDownshifts(t *testing.T) {
	t.Parallel()
	g := start(t, bigAndSmall+"classes: {standard: {slo: {quality: 0.9}}}", vllm(t, answering).URL, vllm(t, answering).URL)
	g.degrade("big", "downshift")
	var ids []string
	for range 20 {
		ids = append(ids, g.Post(chatPath, chat("big", "hi")).ID())
	}
	reportFailures := func(n int) {
		var outcomes []string
		for i, id := range ids {
			outcomes = append(outcomes, fmt.Sprintf(`{"request_id":%q,"success":%v}`, id, i >= n))
		}
		equal(t, "status", g.Post("/v1/outcomes", "["+strings.Join(outcomes, ",")+"]").Status, http.StatusOK)
	}
	audited := func(text string) {
		gatewaytest.Eventually(t, text, func() bool { return strings.Contains(g.Do(http.MethodGet, g.AdminURL+"/api/v1/audit", "").Body, text) })
	}

	reportFailures(3)
	audited("The class standard is no longer downshifted to small.")
	contains(t, "status", strings.Join(g.Status().Models[0].Explanation, "\n"), "not downshifted to small: 17 of its 20 outcomes")
	servedBy(t, "while it fails", g.Post(chatPath, chat("big", "hi")), "big")
	servedBy(t, "another class", g.Post(chatPath, chat("big", "hi"), "x-sluice-class", "interactive"), "small")

	reportFailures(2)
	audited("may be downshifted to small again")
	servedBy(t, "once it passes", g.Post(chatPath, chat("big", "hi")), "small")
}

func TestAFloodOfOutcomesIsRefusedForItsTeamAlone(t *testing.T) {
	t.Parallel()
	g, _ := inFrontOf(t, answering, twoPlainTeams)
	flood := "[" + strings.Repeat(`{"task":"unknown","success":true},`, 9999) + `{"task":"unknown","success":true}]`
	answered(t, g.Post("/v1/outcomes", flood, "X-Api-Key", keyOfA))
	g.Post("/v1/outcomes", flood, "X-Api-Key", keyOfA) // taken if ten seconds have gone by
	reply := g.Post("/v1/outcomes", flood, "X-Api-Key", keyOfA)
	refused(t, reply, 429, "rate_limit_exceeded")
	equal(t, "has Retry-After", reply.Header.Get("Retry-After") != "", true)
	answered(t, g.Post("/v1/outcomes", `{"task":"t","success":true}`, "X-Api-Key", keyOfB))
}
