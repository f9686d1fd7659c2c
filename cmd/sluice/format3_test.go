package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/control/state"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
)

// This test holds every release to what format version 3 stored. See testdata/format-3/README.md.

func TestFormat3OpensWholeAndRewritesAsItDid(t *testing.T) {
	enterFixture(t, "format-3")
	unzip(t, "sqlite.zip")
	backend := gatewaytest.Scripted(t, "vllm", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"choices":[{"message":{"content":"Yes."}}],"usage":{"prompt_tokens":500,"completion_tokens":2}}`)
	})
	t.Setenv("ENGINE_1", backend.URL)

	reader, err := openAndClose(t, "").OpenReader()
	succeed(t, err)
	wantKept(t, "the templates", fileText(t, "templates.json"), string(tableJSON(t, reader, state.Templates)))
	reader.Close()
	wantSameAnswers(t, "books.jsonl", "--config", "sluice.yaml")

	g := gatewaytest.StartOn(t, "sluice.yaml", "data")
	wantSameAnswers(t, "gateway.jsonl", "--admin", g.AdminURL)
	for line := range strings.Lines(fileText(t, "prompts.jsonl")) {
		var saved struct {
			Template string
			Order    []string
			Request  json.RawMessage
		}
		succeed(t, json.Unmarshal([]byte(line), &saved))
		if reply := g.Post("/v1/chat/completions", string(saved.Request), "x-api-key", "fixture-support"); reply.Status != http.StatusOK {
			t.Fatalf("got %d %s", reply.Status, reply.Body)
		}
		seen := slices.DeleteFunc(backend.Requests(), func(r gatewaytest.Seen) bool { return r.Path != "/v1/chat/completions" })
		prompt := withToolsLast(t, seen[len(seen)-1].Body)
		rest := prompt
		var found bool
		for _, phrase := range saved.Order {
			if _, rest, found = strings.Cut(rest, phrase); !found {
				t.Fatalf("with a template that is %s, %q is not where %q has it:\n%s", saved.Template, phrase, saved.Order, prompt)
			}
		}
	}
}

// withToolsLast returns a request's system message, its tools and then its conversation.
func withToolsLast(t *testing.T, body string) string {
	t.Helper()
	var request struct{ Messages, Tools []json.RawMessage }
	succeed(t, json.Unmarshal([]byte(body), &request))
	return fmt.Sprintf("%s %s %s", request.Messages[0], request.Tools, request.Messages[1:])
}
