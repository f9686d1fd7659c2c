package gateway_test

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
)

// Every secret here has the mark in it.
var marked = regexp.MustCompile(`(?s).{0,120}MARKED.{0,40}`)

func TestNoSecretGetsOut(t *testing.T) { searchForSecrets(t, false) }

// This one waits at its end for a ledger that never answers, so it is parallel, and can't turn on the exporters.
func TestNoSecretGetsOutWhileRedisAndPostgreSQLAreDown(t *testing.T) {
	t.Parallel()
	searchForSecrets(t, true)
}

func searchForSecrets(t *testing.T, storesDown bool) {
	var mu sync.Mutex
	seen := map[string]string{}
	note := func(where, text string) {
		mu.Lock()
		defer mu.Unlock()
		seen[where] += text + "\n"
	}
	sink := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if note(strings.Split(r.URL.Path, "/MARKED")[0], string(body)); strings.HasPrefix(r.URL.Path, "/hook") {
			http.Error(w, "no such hook", http.StatusNotFound)
		}
	}))
	defer sink.Close()
	if !storesDown {
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", sink.URL)
		t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=MARKED-collector")
		t.Setenv("OTEL_LOGS_EXPORTER", "otlp")
	}

	// complaint quotes the gateway's credentials and one of the engine's files.
	complaint := func(r *http.Request) string {
		key := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		return fmt.Sprintf(`{"error":{"message":"for %s: can't open /opt/MARKED/model.py","code":%[1]q,"param":%[1]q}}`, key)
	}
	failing := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { replying(status, complaint(r))(w, r) }
	}
	failures := []http.HandlerFunc{
		failing(200), failing(400), failing(401), failing(404), failing(500), cutting(),
		func(w http.ResponseWriter, r *http.Request) { emit(w, token("Hello"), "data: "+complaint(r)+"\n\n") },
	}
	gone := gatewaytest.Serve(t, cutting())
	address := strings.TrimPrefix(gone.URL, "http://")
	backends := []string{gone.URL, gatewaytest.Serve(t, failing(500)).URL, gatewaytest.Serve(t, failing(401)).URL}
	for _, fail := range failures {
		backends = append(backends, vllm(t, fail).URL)
	}
	yaml := fmt.Sprintf(`log: {level: debug}
admin: {tokens: [{name: ops, role: operator, token: MARKED-admin-token}]}
teams: {a: {keys: [MARKED-team-key], limits: {concurrency: 9}}}
webhooks: ["%[2]s/hook/MARKED-path?token=MARKED-query", "http://%[1]s/MARKED-path"]
models:
`, address, sink.URL)
	for i, url := range backends {
		yaml += fmt.Sprintf("  m%d: {backends: [{url: %q, model: m, api_key: MARKED-backend-key}], %s}\n", i, url, price)
	}
	if storesDown {
		yaml = fmt.Sprintf("redis: redis://user:MARKED-redis@%s\nledger: postgres://user:MARKED-postgres@%[1]s/sluice\n", address) + yaml
	}
	g := gatewaytest.Start(t, "%s", yaml)
	callAll := func() {
		for i := range backends {
			for _, key := range []string{"MARKED-team-key", "MARKED-wrong-key"} {
				note("replies", fmt.Sprint(g.Post(chatPath, chat(fmt.Sprint("m", i), "hi", streamed), "X-Api-Key", key)))
				note("replies", fmt.Sprint(g.Post(messagesPath, chat(fmt.Sprint("m", i), "hi"), "Authorization", "Bearer "+key)))
			}
		}
	}
	if callAll(); storesDown {
		// No key is taken while its revocation can't be ruled out, so only a gateway with no teams reaches its backends.
		rig{g, t}.reload("%s", regexp.MustCompile(`(?m)^teams:.*\n`).ReplaceAllString(yaml, ""))
		callAll()
	}
	rig{g, t}.dial().write("POST / HTTP/1.1\r\nAuthorization Bearer MARKED-team-key\r\n\r\n").reply()
	admin := func(method, path, body, token string) {
		note("the admin port", fmt.Sprint(g.Do(method, g.AdminURL+path, body, "Authorization", "Bearer "+token)))
	}
	admin("PUT", "/api/v1/degrade", `{"model":"m0","level":"shed","reason":"for the hooks"}`, "MARKED-admin-token")
	g.WriteConfig("%s  bad: {backends: ['http://user:MARKED-password@%s:x']}", yaml, address)
	admin("POST", "/api/v1/reload", "", "MARKED-admin-token")
	admin("GET", "/api/v1/status", "", "MARKED-wrong-token")
	for _, path := range []string{"/api/v1/status", "/api/v1/records", "/api/v1/audit", "/api/v1/keys", "/metrics", "/readyz"} {
		admin("GET", path, "", "MARKED-admin-token")
	}
	g.Shutdown(t.Context())
	note("the log", g.Log())
	must(t, fs.WalkDir(os.DirFS(g.DataDir), ".", func(path string, _ fs.DirEntry, err error) error {
		text, _ := fs.ReadFile(os.DirFS(g.DataDir), path) // a folder has none
		note("the data directory", string(text))
		return err
	}))

	for where, proof := range map[string]string{
		"replies": "for [key]: can't open [path]", "the admin port": "reload_error", "the log": "backend failed",
		"the data directory": "backend_error", "/v1/traces": "backend_error", "/v1/logs": "backend_error", "/hook": "for the hooks",
	} {
		if exported := strings.HasPrefix(where, "/v1/"); !strings.Contains(seen[where], proof) && (!exported || !storesDown) {
			t.Errorf("%s lacks %q, so the search proves nothing", where, proof)
		}
	}
	for where, text := range seen {
		if strings.Contains(text, "MARKED") {
			t.Errorf("a secret is in %s: %q", where, marked.FindAllString(text, 4))
		}
	}
}
