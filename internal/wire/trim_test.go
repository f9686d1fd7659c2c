package wire

import (
	"testing"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

func TestTrimming(t *testing.T) {
	capped := &Trim{MaxTokens: 100}
	set := &Trim{Set: []Member{{"reasoning_effort", jsonscan.Value(`"low"`)}, {"chat_template_kwargs", jsonscan.Value(`{"thinking":false}`)}}}
	optional := &Trim{MaxTokens: 100, OptionalTools: []string{"web_*"}}
	const (
		web       = `{"function":{"name":"web_search"}}`
		pay       = `{"function":{"name":"pay"}}`
		untouched = ""
	)
	for _, c := range []struct {
		api           *Dialect
		trim          *Trim
		before, after string
	}{
		{Chat, capped, `"seed":1.50`, `"seed":1.50,"max_tokens":100`},
		{Chat, capped, `"max_completion_tokens":500`, `"max_completion_tokens":100`},
		{Responses, capped, `"text":{"format":{"type":"text"}}`, `"text":{"format":{"type":"text"}},"max_output_tokens":100`},
		{Messages, capped, `"tools":[],"max_tokens":500`, `"tools":[],"max_tokens":100`},
		{Chat, capped, `"tools":[` + pay + `],"tool_choice":"none"`, `"tools":[` + pay + `],"tool_choice":"none","max_tokens":100`},
		{Chat, capped, `"max_tokens":50`, untouched},
		{Completions, capped, `"prompt":"hi"`, untouched},
		{Chat, capped, `"tools":[` + pay + `]`, untouched},
		{Chat, capped, `"response_format":{"type":"json_object"}`, untouched},
		{Chat, capped, `"guided_json":{}`, untouched},
		{Responses, capped, `"text":{"format":{"type":"json_schema"}}`, untouched},
		{Messages, capped, `"max_tokens":5000,"thinking":{"budget_tokens":2000}`, untouched},

		{Chat, set, `"chat_template_kwargs":{"a":1}`, `"reasoning_effort":"low","chat_template_kwargs":{"a":1,"thinking":false}`},
		{Chat, set, `"reasoning_effort":"none","chat_template_kwargs":{"thinking":false}`, untouched},
		{Responses, set, `"reasoning":{"effort":"high","summary":"auto"}`, `"reasoning":{"summary":"auto","effort":"low"}`},
		{Messages, set, `"max_tokens":5`, untouched},

		{Chat, optional, `"tools":[` + web + `,` + pay + `]`, `"tools":[` + pay + `]`},
		{Chat, optional, `"tools":[` + web + `],"tool_choice":"auto","parallel_tool_calls":true`, `"max_tokens":100`},
		{Chat, optional, `"tools":[` + web + `],"tool_choice":"required"`, untouched},
		{Chat, optional, `"tools":[` + web + `,` + pay + `],"tool_choice":` + web, untouched},
		{Chat, optional, `"tools":[` + web + `],"messages":[{"role":"assistant","tool_calls":[` + web + `]}]`, untouched},
	} {
		if c.after != untouched {
			c.after = `{"model":"m",` + c.after + `}`
		}
		equal(t, c.before, string(c.trim.Apply(scanned(t, c.api, `{"model":"m",`+c.before+`}`))), c.after)
	}
}
