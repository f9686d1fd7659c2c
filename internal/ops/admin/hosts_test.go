package admin_test

import (
	"net/http"
	"strings"
	"testing"
)

func TestOnlyKnownNamesAreAnswered(t *testing.T) {
	const (
		listed = "admin: {hosts: [Sluice.Example]}"
		both   = "admin: {hosts: [sluice.example], tokens: [{name: board, role: viewer, token: view}]}"
	)
	g, backend := start(t, "")
	for _, c := range []struct {
		settings, host, path, token string
		want                        int
	}{
		{"", "localhost:4101", "/api/v1/status", "", 200},
		{"", "[::1]:4101", "/api/v1/status", "", 200},
		{"", "192.0.2.7", "/api/v1/status", "", 200},
		{"", "site.example:4101", "/api/v1/status", "", 403},
		{"", "site.example", "/api/v1/status", "made-up", 403},
		{"", "127.0.0.1.site.example", "/api/v1/status", "", 403},
		{"", "localhost.site.example", "/", "", 403},
		{"", "sluice.default.svc", "/readyz", "", 200},
		{"", "sluice.default.svc", "/healthz", "", 200},
		{listed, "SLUICE.example.:443", "/api/v1/status", "", 200},
		{listed, "www.sluice.example", "/api/v1/status", "", 403},
		{tokens, "sluice.default.svc", "/api/v1/status", "view", 200},
		{tokens, "site.example", "/api/v1/status", "", 401},
		{both, "sluice.default.svc", "/api/v1/status", "view", 200},
		{both, "site.example", "/sign-in", "", 403},
		{both, "sluice.example", "/sign-in", "", 200},
	} {
		g.WriteConfig(models+c.settings, backend)
		if err := g.Reload(); err != nil {
			t.Fatal(err)
		}
		reply := call(g, "GET "+c.path, "", "Host", c.host, "Authorization", "Bearer "+c.token)
		if reply.Status != c.want || c.want == http.StatusForbidden && !strings.Contains(reply.Body, "admin.hosts") {
			t.Errorf("%+v: got %d %.200s", c, reply.Status, reply.Body)
		}
	}
}

func TestAnotherOriginCannotSteer(t *testing.T) {
	g, _ := start(t, "")
	for origin, want := range map[string]int{"https://site.example": 403, "http://127.0.0.1:1": 403, "null": 403, g.AdminURL: 200} {
		if reply := call(g, "PUT /api/v1/degrade", toAuto, "Origin", origin); reply.Status != want {
			t.Errorf("a request from %s gave %d, want %d", origin, reply.Status, want)
		}
	}
}
