package admin_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/meter"
)

const (
	models = "models: {sim: {backends: [{url: %q}]}}\n"
	tokens = `
admin: {tokens: [{name: oncall, role: operator, token: op}, {name: board, role: viewer, token: view}]}
teams: {red: {keys: [team-key]}}
`
	toAuto = `{"model":"sim","level":"auto"}`
)

func start(t *testing.T, more string) (g *gatewaytest.Gateway, backendURL string) {
	t.Parallel()
	backend, _ := gatewaytest.Simulated(t, engine.Config{Speed: 100})
	return gatewaytest.Start(t, models+more, backend.URL), backend.URL
}

// call takes a route as "METHOD /path".
func call(g *gatewaytest.Gateway, route, body string, headers ...string) gatewaytest.Reply {
	method, path, _ := strings.Cut(route, " ")
	return g.Do(method, g.AdminURL+path, body, headers...)
}

func ask(g *gatewaytest.Gateway) (id string) {
	return g.Post("/v1/chat/completions", `{"model":"sim","messages":[{"role":"user","content":"Hi"}],"max_tokens":1}`).ID()
}

func TestRoles(t *testing.T) {
	g, _ := start(t, tokens)
	for route, want := range map[string]struct{ stranger, viewer, operator int }{
		"GET /healthz":              {200, 200, 200},
		"GET /readyz":               {200, 200, 200},
		"GET /api/v1/status":        {401, 200, 200},
		"GET /api/v1/records":       {401, 200, 200},
		"GET /api/v1/records/none":  {401, 404, 404},
		"GET /api/v1/audit":         {401, 200, 200},
		"GET /api/v1/tail":          {401, 200, 200},
		"GET /api/v1/reports/usage": {401, 200, 200},
		"PUT /api/v1/degrade":       {401, 403, 200},
		"POST /api/v1/reload":       {401, 403, 200},
		"GET /debug/pprof/":         {401, 403, 200},
		"GET /debug/pprof/heap":     {401, 403, 200},
	} {
		for authorization, want := range map[string]int{
			"": want.stranger, "Bearer": want.stranger, "Bearer wrong": want.stranger, "Bearer team-key": want.stranger, "Basic op": want.stranger,
			"Bearer view": want.viewer, "Bearer op": want.operator, "bearer op": want.operator,
		} {
			reply := call(g, route, toAuto, "Authorization", authorization)
			if challenged := reply.Header.Get("WWW-Authenticate") != ""; reply.Status != want || challenged != (want == http.StatusUnauthorized) {
				t.Errorf("%s with %q gave %d %v, want %d", route, authorization, reply.Status, reply.Header, want)
			}
		}
	}
	if reply := g.Do(http.MethodGet, g.URL+"/v1/models", "", "Authorization", "Bearer op"); reply.Status != http.StatusUnauthorized {
		t.Errorf("an admin token on the application port gave %d", reply.Status)
	}
}

func TestReloadRevokesAToken(t *testing.T) {
	g, backend := start(t, tokens)
	g.WriteConfig(models+strings.Replace(tokens, "token: view", "token: new", 1), backend)
	if reply := call(g, "POST /api/v1/reload", "", "Authorization", "Bearer op"); reply.Status != http.StatusOK {
		t.Fatalf("%d %s", reply.Status, reply.Body)
	}
	for token, want := range map[string]int{"view": http.StatusUnauthorized, "new": http.StatusOK} {
		if reply := call(g, "GET /api/v1/status", "", "Authorization", "Bearer "+token); reply.Status != want {
			t.Errorf("the token %q gave %d, want %d", token, reply.Status, want)
		}
	}
}

func TestWebPagesCannotSteer(t *testing.T) {
	g, _ := start(t, "")
	for site, want := range map[string]int{"cross-site": http.StatusForbidden, "same-origin": http.StatusOK} {
		if reply := call(g, "POST /api/v1/reload", "", "Sec-Fetch-Site", site); reply.Status != want {
			t.Errorf("a %s request gave %d, want %d", site, reply.Status, want)
		}
	}
}

func TestMistakes(t *testing.T) {
	g, backend := start(t, "")
	g.WriteConfig(models+"team: {}", backend)
	for _, c := range []struct {
		route, body string
		status      int
		says        string
	}{
		{"GET /v1/models", "", 404, "admin port"},
		{"GET /api/v1/degrade", "", 405, "PUT"},
		{"GET /api/v1/records/none", "", 404, "no record"},
		{"GET /api/v1/records?teem=red", "", 400, "team, model"},
		{"GET /api/v1/records?team=%zz", "", 400, "malformed"},
		{"GET /api/v1/records?limit=0", "", 400, "1 to 1000"},
		{"GET /api/v1/records?limit=1001", "", 400, "1 to 1000"},
		{"GET /api/v1/records?cursor=a1", "", 400, "cursor"},
		{"GET /api/v1/records?from=2026-03-01T09:00:00+09:00", "", 400, "%2B"},
		{"GET /api/v1/tail?cursor=b1_1", "", 400, "cursor"},
		{"GET /api/v1/reports/riches", "", 404, "usage"},
		{"GET /api/v1/reports/usage?format=xml", "", 400, "csv"},
		{"PUT /api/v1/degrade", "", 400, "JSON"},
		{"PUT /api/v1/degrade", `{"model":"sim","level":"sideways"}`, 400, "downshift"},
		{"PUT /api/v1/degrade", `{"model":"sim","level":"auto","fro":"1m"}`, 400, "fro"},
		{"PUT /api/v1/degrade", `{"model":"sim","level":"auto","for":60}`, 400, "string"},
		{"PUT /api/v1/degrade", `{"model":"sim","level":"auto","for":"0s"}`, 400, "30m"},
		{"PUT /api/v1/degrade", `{"reason":"` + strings.Repeat("x", 20_000) + `"}`, 400, "too large"},
		{"POST /api/v1/reload", "", 422, "sluice.yaml:2"},
	} {
		reply := call(g, c.route, c.body)
		var body struct {
			Error struct{ Message, Code string }
		}
		err := json.Unmarshal([]byte(reply.Body), &body)
		if err != nil || reply.Status != c.status || body.Error.Code == "" || !strings.Contains(body.Error.Message, c.says) {
			t.Errorf("%s %.60s gave %d %s, want %d about %q", c.route, c.body, reply.Status, reply.Body, c.status, c.says)
		}
	}
}

func page(t *testing.T, g *gatewaytest.Gateway, path string) (ids []string, next *string) {
	t.Helper()
	var page struct {
		Data []meter.Record
		Next *string
	}
	if reply := call(g, "GET "+path, ""); json.Unmarshal([]byte(reply.Body), &page) != nil || page.Data == nil {
		t.Fatalf("%s gave %d %s", path, reply.Status, reply.Body)
	}
	for _, record := range page.Data {
		ids = append(ids, record.ID)
	}
	return ids, page.Next
}

func TestPagingWhileRecordsArrive(t *testing.T) {
	g, _ := start(t, "")
	var newestFirst []string
	for range 6 {
		newestFirst = slices.Insert(newestFirst, 0, ask(g))
	}
	g.Records(6)
	_, end := page(t, g, "/api/v1/tail?cursor=end")

	var cursor string
	var later []string
	for i, want := range slices.Collect(slices.Chunk(newestFirst, 2)) {
		got, next := page(t, g, "/api/v1/records?limit=2&cursor="+cursor)
		if last := i == 2; !slices.Equal(got, want) || (next == nil) != last {
			t.Fatalf("page %d has %v and the cursor %v, want %v", i, got, next, want)
		} else if !last {
			cursor = *next
			later = append(later, g.Record(ask(g)).ID)
		}
	}

	got, end := page(t, g, "/api/v1/tail?cursor="+*end)
	if again, _ := page(t, g, "/api/v1/tail?cursor="+*end); !slices.Equal(got, later) || len(again) > 0 {
		t.Errorf("the tail gave %v and then %v, want %v and then nothing", got, again, later)
	}
}
