package gateway_test

import (
	"fmt"
	"net/http"
	"regexp"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

var responseIDPattern = regexp.MustCompile(`"id":"(resp_[^"]+)"`)

// respond makes a stored response as the team of teamKey, and returns its id.
func (g rig) respond(input, members string) string {
	g.t.Helper()
	reply := answered(g.t, g.Post(responsesPath, fmt.Sprintf(`{"model":"m","input":%q,%s}`, input, members), "X-Api-Key", teamKey))
	return responseIDPattern.FindStringSubmatch(reply.Body)[1]
}

func following(id string) string { return fmt.Sprintf(`"previous_response_id":%q`, id) }

func (g rig) follow(id, key string) gatewaytest.Reply {
	return g.Post(responsesPath, `{"model":"m","input":"Go on",`+following(id)+"}", "X-Api-Key", key)
}

func (g rig) stored(method, id, key string) gatewaytest.Reply {
	return g.Do(method, g.URL+responsesPath+"/"+id, "", "X-Api-Key", key)
}

// An engine answers 404 to an id that it did not make, and a retry would show in the count.
func TestAPreviousResponseGoesToTheReplicaThatMadeIt(t *testing.T) {
	t.Parallel()
	a, _ := gatewaytest.Simulated(t, engine.Config{Speed: 100, OutputTokens: 2})
	b, _ := gatewaytest.Simulated(t, engine.Config{Speed: 100, OutputTokens: 2})
	g := start(t, twoReplicas+twoTeams, a.URL, b.URL)
	var ids []string
	for i := range 10 {
		first := g.respond(fmt.Sprint("Question ", i), fmt.Sprintf(`"stream":%t`, i%2 == 0))
		ids = append(ids, g.respond("And then?", following(first)))
	}
	g = rig{g.Restart(), t}
	for _, id := range ids {
		answered(t, g.follow(id, teamKey))
		contains(t, "stored response", answered(t, g.stored(http.MethodGet, id, teamKey)).Body, `"model":"m"`)
	}
	equal(t, "deliveries", len(a.Requests())+len(b.Requests()), 4*len(ids))
	answered(t, g.stored(http.MethodDelete, ids[0], teamKey))
	equal(t, "status once deleted", g.stored(http.MethodGet, ids[0], teamKey).Status, 404)
	records := g.Records(3 * len(ids))
	equal(t, "records", len(records), 3*len(ids))
	equal(t, "the route of a continuation", records[1].Route, "stored")
}

func TestAnotherTeamsResponseIsNotFound(t *testing.T) {
	t.Parallel()
	g, backend := inFrontOf(t, replying(200, `{"id":"resp_1","model":"m","status":"completed","output":[]}`), twoTeams)
	id := g.respond("hi", `"store":true`)
	// Neither naming the id nor being given it again takes it over.
	answered(t, g.Post(responsesPath, `{"model":"m","input":"hi","request_id":"resp_1"}`, "X-Api-Key", otherKey))
	lacks(t, "request", backend.Requests()[1].Body, "request_id")
	check := func(g rig) {
		before := len(backend.Requests())
		refused(t, g.follow(id, otherKey), 404, "response_not_found")
		refused(t, g.stored(http.MethodGet, id, otherKey), 404, "response_not_found")
		refused(t, g.stored(http.MethodDelete, id, otherKey), 404, "response_not_found")
		refused(t, g.follow("resp_unseen", teamKey), 404, "response_not_found")
		equal(t, "deliveries", len(backend.Requests()), before)
		answered(t, g.stored(http.MethodGet, id, teamKey))
	}
	check(g)
	check(rig{g.Restart(), t})
}

func TestAResponseIsNeverContinuedOnAnotherReplica(t *testing.T) {
	t.Parallel()
	home, other := vllm(t, replying(200, `{"id":"resp_1","model":"m","status":"completed","output":[]}`)), vllm(t, answering)
	const alone = "models: {m: {backends: [{url: %q, name: %s}]}}"
	g := start(t, alone, home.URL, "a")
	id := g.respond("hi", `"store":true`)
	answered(t, g.follow("resp_unseen", teamKey)) // with no teams, there is nobody to keep it from

	g.reload(twoReplicas, home.URL, other.URL)
	home.Close()
	g.await("the home is down", func() bool { return !g.replica().Healthy })
	refused(t, g.follow(id, teamKey), 503, "no_backend")

	g.reload(alone, other.URL, "b")
	refused(t, g.follow(id, teamKey), 404, "response_not_found")
	refused(t, g.stored(http.MethodGet, id, teamKey), 404, "response_not_found")
	equal(t, "deliveries elsewhere", len(other.Requests()), 0)
}
