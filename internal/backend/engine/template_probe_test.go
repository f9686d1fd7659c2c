package engine_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/internal/backend/upstream"
	"github.com/sluice-gateway/sluice/internal/config"
	simulated "github.com/sluice-gateway/sluice/loadtest/engine"
)

func probeTemplate(t *testing.T, kind string, handler http.Handler) (engine.ChatTemplate, error) {
	t.Helper()
	server := httptest.NewServer(handler)
	defer server.Close()
	cfg, err := config.Parse("sluice.yaml", fmt.Appendf(nil, "models: {sim: {backends: [{url: %q}]}}", server.URL), config.Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	client := upstream.NewClient(cfg.Models[0].Backends[0].URL, nil)
	defer client.Close()
	probe := engine.TemplateProbe{Client: client, Kind: engine.KindOf(kind, engine.Catalog{}), Model: "sim"}
	return probe.Run(t.Context())
}

func wantTemplate(t *testing.T, kind string, handler http.Handler, tools engine.ToolPlace, later engine.LaterSystem) {
	t.Helper()
	want := engine.ChatTemplate{Tools: tools, LaterSystem: later}
	if got, err := probeTemplate(t, kind, handler); err != nil || got != want {
		t.Errorf("found %q (%v), want %q", got, err, want)
	}
}

func TestProbingEachSimulatedTemplate(t *testing.T) {
	for later, found := range map[simulated.LaterSystem]engine.LaterSystem{
		simulated.SystemInPlace: engine.SystemInPlace, simulated.SystemHoisted: engine.SystemHoisted,
		simulated.SystemRefused: engine.SystemRefused, simulated.SystemDropped: engine.SystemDropped,
	} {
		for toolsFirst, place := range map[bool]engine.ToolPlace{true: engine.ToolsFirst, false: engine.ToolsLast} {
			e := simulated.New(simulated.Config{ToolsFirst: toolsFirst, LaterSystem: later})
			wantTemplate(t, "vllm", e, place, found)
			if n := e.Stats().Requests; n != 0 {
				t.Errorf("the probe made the engine generate for %d requests", n)
			}
			e.Close()
		}
	}
}

type probedMessage struct{ Role, Content string }

// chatTemplate returns a prompt, or "" to refuse. Tools is empty if there are none.
type chatTemplate func(messages []probedMessage, tools string) string

func inOrder(messages ...probedMessage) (text string) {
	for _, m := range messages {
		text += "<" + m.Role + ">" + m.Content
	}
	return text
}

func keepsInPlace(m []probedMessage, tools string) string {
	return inOrder(m[0]) + tools + inOrder(m[1:]...)
}

func isSystem(m probedMessage) bool { return m.Role == "system" }

func dropsLaterSystem(m []probedMessage, tools string) string {
	return inOrder(m[0]) + tools + inOrder(slices.DeleteFunc(m, isSystem)...)
}

// answeringWith serves the template's prompt under a field. Its tokens are the prompt's characters.
func (render chatTemplate) answeringWith(field string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Messages []probedMessage
			Tools    json.RawMessage
		}
		_ = json.NewDecoder(r.Body).Decode(&request)
		switch text := render(request.Messages, string(request.Tools)); {
		case text == "":
			w.WriteHeader(http.StatusInternalServerError)
		case field == "prompt":
			_ = json.NewEncoder(w).Encode(map[string]string{field: text})
		default:
			_ = json.NewEncoder(w).Encode(map[string][]rune{field: []rune(text)})
		}
	}
}

func detokenizingAs(field string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Tokens []rune }
		_ = json.NewDecoder(r.Body).Decode(&request)
		_ = json.NewEncoder(w).Encode(map[string]string{field: string(request.Tokens)})
	}
}

func TestTemplatesThatOnlySeemToKeepASystemMessage(t *testing.T) {
	for name, c := range map[string]struct {
		render chatTemplate
		tools  engine.ToolPlace
		later  engine.LaterSystem
	}{
		"one that does": {keepsInPlace, engine.ToolsLast, engine.SystemInPlace},
		"no tools":      {func(m []probedMessage, _ string) string { return inOrder(m...) }, engine.ToolsOmitted, engine.SystemInPlace},
		"tools after all leading system messages": {func(m []probedMessage, tools string) string {
			n := slices.IndexFunc(m, func(m probedMessage) bool { return !isSystem(m) })
			return inOrder(m[:n]...) + tools + inOrder(m[n:]...)
		}, engine.ToolsLast, engine.SystemBeforeTools},
		"the second message is taken for the user's": {func(m []probedMessage, tools string) string {
			m[1].Role = "user"
			return keepsInPlace(m, tools)
		}, engine.ToolsLast, engine.SystemAsUser},
		"the second system message replaces the first": {func(m []probedMessage, tools string) string {
			if isSystem(m[1]) {
				m = m[1:]
			}
			return keepsInPlace(m, tools)
		}, engine.ToolsLast, engine.SystemDropped},
		"only leading system messages": {func(m []probedMessage, tools string) string {
			if slices.ContainsFunc(m[2:], isSystem) {
				return ""
			}
			return keepsInPlace(m, tools)
		}, engine.ToolsLast, engine.SystemRefused},
		"only with tools": {func(m []probedMessage, tools string) string {
			if tools == "" {
				return dropsLaterSystem(m, tools)
			}
			return keepsInPlace(m, tools)
		}, engine.ToolsLast, engine.SystemDropped},
	} {
		t.Run(name, func(t *testing.T) {
			routes := http.NewServeMux()
			routes.Handle("POST /apply-template", c.render.answeringWith("prompt"))
			wantTemplate(t, "llamacpp", routes, c.tools, c.later)
		})
	}
}

func TestVLLMsRenderRouteIsPreferred(t *testing.T) {
	routes := http.NewServeMux()
	routes.Handle("POST /tokenize", chatTemplate(dropsLaterSystem).answeringWith("tokens"))
	routes.Handle("POST /detokenize", detokenizingAs("prompt"))
	wantTemplate(t, "vllm", routes, engine.ToolsLast, engine.SystemDropped)
	routes.Handle("POST /v1/chat/completions/render", chatTemplate(keepsInPlace).answeringWith("token_ids"))
	wantTemplate(t, "vllm", routes, engine.ToolsLast, engine.SystemInPlace)
}

func TestProbingSGLang(t *testing.T) {
	routes := http.NewServeMux()
	routes.Handle("POST /v1/tokenize", chatTemplate(keepsInPlace).answeringWith("tokens"))
	routes.Handle("POST /v1/detokenize", detokenizingAs("text"))
	wantTemplate(t, "sglang", routes, engine.ToolsLast, engine.SystemInPlace)
}

func TestAnEngineThatDoesNotShowItsTemplate(t *testing.T) {
	for _, c := range []struct {
		kind, body string
		status     int
		unknown    string // empty if the probe is to fail
	}{
		{"vllm", "", http.StatusNotFound, "POST /tokenize answered 404"},
		{"sglang", "", http.StatusBadRequest, "POST /v1/tokenize answered 400"},
		{"vllm", "<html>", http.StatusOK, "no rendered prompt"},
		{"vllm", "{}", http.StatusOK, "no rendered prompt"},
		{"llamacpp", `{"prompt":"Hello"}`, http.StatusOK, "left out part"},
		{"vllm", "", http.StatusServiceUnavailable, ""},
		{"trtllm", "", http.StatusServiceUnavailable, "can't be asked"},
		{"openai", "", http.StatusServiceUnavailable, "can't be asked"},
	} {
		got, err := probeTemplate(t, c.kind, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		}))
		if layout := got.Layout(); (err != nil) != (c.unknown == "") || !strings.Contains(got.Unknown, c.unknown) || layout.SystemInPlace || layout.ToolsFirst {
			t.Errorf("%+v: found %q (%v)", c, got, err)
		}
	}
}
