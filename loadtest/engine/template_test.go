package engine_test

import (
	"net/http"
	"testing"

	"github.com/sluice-gateway/sluice/loadtest/engine"
)

const withLaterSystem = `{"model":"sim","max_tokens":1,"tools":[{"type":"function","function":{"name":"find","description":"Finds."}}],
	"messages":[{"role":"system","content":"Rules."},{"role":"user","content":"Hello?"},{"role":"system","content":"News."}]}`

func TestChatTemplates(t *testing.T) {
	const (
		system, tools = "<|start|><|system|>", "<|tool|>find: Finds.\n"
		user, answer  = "<|end|><|start|><|user|>Hello?<|end|>", "<|start|><|assistant|>"
	)
	for name, c := range map[string]struct {
		cfg  engine.Config
		want string
	}{
		"by default":  {engine.Config{}, system + "Rules." + tools + user + system + "News.<|end|>" + answer},
		"tools first": {engine.Config{ToolsFirst: true}, system + tools + "Rules." + user + system + "News.<|end|>" + answer},
		"hoisted":     {engine.Config{LaterSystem: engine.SystemHoisted}, system + "Rules.\nNews." + tools + user + answer},
		"dropped":     {engine.Config{LaterSystem: engine.SystemDropped}, system + "Rules." + tools + user + answer},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, c.cfg)
			tokenized := r.post("/tokenize", withLaterSystem)
			equal(t, "the prompt", r.post("/detokenize", `{"tokens":`+tokenized.get("tokens").Raw+`}`).get("prompt").String(), c.want)
			equal(t, "a chat's tokens", r.post(chatPath, withLaterSystem).get("usage.prompt_tokens").Int(), tokenized.get("count").Int())
		})
	}
}

func TestATemplateRefusesALaterSystemMessage(t *testing.T) {
	r := start(t, engine.Config{LaterSystem: engine.SystemRefused})
	for _, path := range []string{chatPath, "/tokenize"} {
		got := r.do(http.MethodPost, path, withLaterSystem)
		equal(t, path, got.status, http.StatusBadRequest)
		contains(t, got.body, "must be the first message")
	}
	r.post(chatPath, `{"messages":[{"role":"system","content":"Rules."},{"role":"user","content":"Hello?"}]}`)
}

func TestTokenizingPlainText(t *testing.T) {
	r := start(t, engine.Config{})
	tokens := r.post("/tokenize", `{"prompt":"Café 12345"}`).get("tokens").Raw
	equal(t, "the text", r.post("/detokenize", `{"tokens":`+tokens+`}`).get("prompt").String(), "Café 12345")
	equal(t, "an unknown token", r.do(http.MethodPost, "/detokenize", `{"tokens":[7]}`).status, http.StatusBadRequest)
	equal(t, "no input", r.do(http.MethodPost, "/tokenize", `{}`).status, http.StatusBadRequest)
	equal(t, "as TensorRT-LLM", start(t, engine.Config{TensorRT: true}).do(http.MethodPost, "/tokenize", withLaterSystem).status, http.StatusNotFound)
}
