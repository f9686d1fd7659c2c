package wire

import (
	"bytes"
	"path"
	"slices"
	"strconv"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

// Trim is how a request is cut down under load.
type Trim struct {
	MaxTokens     int      // 0 leaves the limit alone
	Set           []Member // chat gets all of them, and other dialects only those that the request already has
	OptionalTools []string // names, which may have * in them
}

// Apply returns a request's body as the client sent it but cut down, or nil if
// that changes nothing. It takes up to twice the body's size in memory.
func (how *Trim) Apply(r *Request) []byte {
	t := trimmer{request: r, body: membersOf(r.body)}
	if t.body == nil {
		return nil
	}
	changed := t.dropTools(how.OptionalTools)
	for _, m := range how.Set {
		changed = t.lower(m) || changed
	}
	changed = t.capOutput(how.MaxTokens) || changed
	if !changed {
		return nil
	}
	return t.body.json()
}

// trimmer edits a copy of a request's members. Each step reports whether it changed anything.
type trimmer struct {
	request *Request
	body    memberList
}

// dropTools removes the optional tools, except one that the request demands or the conversation mentions by name.
func (t *trimmer) dropTools(optional []string) bool {
	if len(optional) == 0 || t.request.Prompt.MoreTools {
		return false
	}
	choice := t.body.get("tool_choice")
	unused := t.toolsMatching(optional)
	forgetQuoted(unused, choice)
	forgetQuoted(unused, t.request.Value(t.request.Dialect.prompt))
	var kept [][]byte
	for _, tool := range t.request.Prompt.Tools {
		if !unused[string(jsonscan.Value(tool.Name.In(tool.Text)).Escaped())] {
			kept = append(kept, tool.Text)
		}
	}
	switch {
	case len(kept) == len(t.request.Prompt.Tools):
		return false
	case len(kept) > 0:
		return t.body.set("tools", listOf(kept))
	case choice != nil && !isChoice(choice, "auto") && !isChoice(choice, "none"):
		return false
	}
	t.body.set("tool_choice", nil)
	t.body.set("parallel_tool_calls", nil)
	return t.body.set("tools", nil)
}

// toolsMatching returns the names of the tools that match a pattern. A name that is spelt with an escape matches none.
func (t *trimmer) toolsMatching(patterns []string) map[string]bool {
	names := map[string]bool{}
	for _, tool := range t.request.Prompt.Tools {
		name := jsonscan.Value(tool.Name.In(tool.Text)).Escaped()
		if len(name) == 0 || len(name) > longestKey || bytes.IndexByte(name, '\\') >= 0 {
			continue
		}
		for _, pattern := range patterns {
			if matched, _ := path.Match(pattern, string(name)); matched { // the configuration has checked it
				names[string(name)] = true
			}
		}
	}
	return names
}

// forgetQuoted deletes each name that stands between two quotes in the text. It reads the text once, however many names there are.
func forgetQuoted(names map[string]bool, text []byte) {
	for quoted := range bytes.SplitSeq(text, []byte(`"`)) {
		if len(names) == 0 {
			return
		}
		if len(quoted) <= longestKey && names[string(quoted)] {
			delete(names, string(quoted))
		}
	}
}

// isChoice reads a tool_choice in OpenAI's form or in Anthropic's.
func isChoice(choice jsonscan.Value, name string) bool {
	return choice.Text() == name || memberOf(choice, "type").Text() == name
}

var efforts = []string{"none", "minimal", "low", "medium", "high", "xhigh"}

// lower sets a member. An object is merged into the request's, and an effort is never raised.
func (t *trimmer) lower(m Member) bool {
	const effort = "reasoning_effort"
	own := t.body.get(m.Key)
	if m.Key == effort && t.request.Dialect == Responses {
		own = memberOf(t.body.get("reasoning"), "effort")
	}
	if rank := slices.Index(efforts, own.Text()); m.Key == effort && rank >= 0 && rank <= slices.Index(efforts, m.Value.Text()) {
		return false
	}
	if m.Key == effort && t.request.Dialect == Responses {
		m = Member{"reasoning", memberList{{"effort", m.Value}}.json()}
		own = t.body.get(m.Key)
	} else if own == nil && t.request.Dialect != Chat {
		return false
	}
	if own.Kind() != jsonscan.Object || m.Value.Kind() != jsonscan.Object {
		return t.body.set(m.Key, m.Value)
	}
	merged, changed := membersOf(own), false
	if merged == nil {
		return false
	}
	for _, inner := range membersOf(m.Value) {
		changed = merged.set(inner.Key, inner.Value) || changed
	}
	return changed && t.body.set(m.Key, merged.json())
}

// constraints make an answer that is cut short useless, or a low limit an error.
var constraints = []string{
	"functions", "structured_outputs", "guided_json", "guided_regex", "guided_choice", "guided_grammar",
	"json_schema", "grammar", "regex", "ebnf", "output_format", "min_tokens",
}

// capOutput lowers the output limit, unless the answer may be structured output or a tool call.
func (t *trimmer) capOutput(limit int) bool {
	if limit == 0 || t.request.MaxTokens > 0 && t.request.MaxTokens <= int64(limit) || len(t.request.Dialect.maxTokens) == 0 ||
		t.request.MaxTokens == 0 && t.request.Dialect == Completions || // Completions stops after a few tokens by default
		slices.ContainsFunc(constraints, func(key string) bool { return t.body.get(key) != nil }) {
		return false
	}
	tools := jsonscan.New(t.body.get("tools"))
	if items := tools.Array(); items.Next() && !isChoice(t.body.get("tool_choice"), "none") {
		return false
	}
	for _, format := range []jsonscan.Value{t.body.get("response_format"), memberOf(t.body.get("text"), "format"), memberOf(t.body.get("output_config"), "format")} {
		if format != nil && memberOf(format, "type").Text() != "text" {
			return false
		}
	}
	if memberOf(t.body.get("thinking"), "budget_tokens") != nil {
		return false
	}
	// Each name that the request uses is lowered. With none, the one that every engine knows is added.
	value, named := jsonscan.Value(strconv.Itoa(limit)), false
	for _, field := range t.request.Dialect.maxTokens {
		if t.body.get(field.String()) != nil {
			t.body.set(field.String(), value)
			named = true
		}
	}
	return named || t.body.set(t.request.Dialect.maxTokens[len(t.request.Dialect.maxTokens)-1].String(), value)
}
