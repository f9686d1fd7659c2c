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
	Set           []Member // for chat; other APIs take only those that a request has already
	OptionalTools []string // names, which may have * in them
}

// Member is one member of a JSON object.
type Member struct {
	Key   string
	Value jsonscan.Value
}

// memberList is a JSON object taken apart. Trimming is rare enough to afford that.
type memberList []Member

// An object with more members than this, or with a longer key, is not taken apart.
const (
	mostMembers = 256
	longestKey  = 256
)

// membersOf returns nil only for an object that is too wide to take apart.
func membersOf(value jsonscan.Value) memberList {
	o, s := memberList{}, jsonscan.New(value)
	for members := s.Object(); members.Next(); {
		if len(o) == mostMembers || len(members.Key) > longestKey {
			return nil
		}
		o = append(o, Member{string(members.Key), s.Value()})
	}
	return o
}

// memberOf returns the value of an object's member, or nil if it is absent or null.
func memberOf(object jsonscan.Value, key string) (value jsonscan.Value) {
	s := jsonscan.New(object)
	for members := s.Object(); members.Next(); {
		if string(members.Key) == key && s.Kind() != jsonscan.Null {
			value = s.Value()
		}
	}
	return value
}

// get returns a member's value, or nil if it is absent or null.
func (o memberList) get(key string) jsonscan.Value {
	for _, m := range slices.Backward(o) {
		if m.Key == key && m.Value.Kind() != jsonscan.Null {
			return m.Value
		}
	}
	return nil
}

// set reports whether it has changed anything. A nil value removes the member.
func (o *memberList) set(key string, value jsonscan.Value) bool {
	if bytes.Equal(o.get(key), value) {
		return false
	}
	if *o = slices.DeleteFunc(*o, func(m Member) bool { return m.Key == key }); value != nil {
		*o = append(*o, Member{key, value})
	}
	return true
}

func (o memberList) json() jsonscan.Value {
	pieces := [][]byte{[]byte("{")}
	for i, m := range o {
		if i > 0 {
			pieces = append(pieces, []byte(","))
		}
		pieces = append(pieces, jsonscan.Quote(m.Key), []byte(":"), m.Value)
	}
	return bytes.Join(append(pieces, []byte("}")), nil)
}

// Trimmed returns the body as the client sent it but cut down, or nil if that changes nothing.
// It takes up to twice the body's size in memory.
func (r *Request) Trimmed(t *Trim) []byte {
	body := membersOf(r.body)
	if body == nil {
		return nil
	}
	changed := r.dropTools(&body, t.OptionalTools)
	for _, m := range t.Set {
		changed = r.lower(&body, m) || changed
	}
	if changed = r.capOutput(&body, t.MaxTokens) || changed; !changed {
		return nil
	}
	return body.json()
}

// dropTools keeps a tool that the request demands, or that the conversation mentions by name.
func (r *Request) dropTools(body *memberList, optional []string) bool {
	if len(optional) == 0 || r.Prompt.MoreTools {
		return false
	}
	choice := body.get("tool_choice")
	unused := r.toolsMatching(optional)
	forgetQuoted(unused, choice)
	forgetQuoted(unused, r.Value(r.API.prompt))
	var kept [][]byte
	for _, tool := range r.Prompt.Tools {
		if !unused[string(jsonscan.Value(tool.Name.In(tool.Text)).Escaped())] {
			kept = append(kept, tool.Text)
		}
	}
	switch {
	case len(kept) == len(r.Prompt.Tools):
		return false
	case len(kept) > 0:
		return body.set("tools", listOf(kept))
	case choice != nil && !isChoice(choice, "auto") && !isChoice(choice, "none"):
		return false
	}
	body.set("tool_choice", nil)
	body.set("parallel_tool_calls", nil)
	return body.set("tools", nil)
}

// toolsMatching returns the names of the tools that match a pattern. A name that is spelt with an escape matches none.
func (r *Request) toolsMatching(patterns []string) map[string]bool {
	names := map[string]bool{}
	for _, tool := range r.Prompt.Tools {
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
func (r *Request) lower(body *memberList, m Member) bool {
	const effort = "reasoning_effort"
	own := body.get(m.Key)
	if m.Key == effort && r.API == Responses {
		own = memberOf(body.get("reasoning"), "effort")
	}
	if rank := slices.Index(efforts, own.Text()); m.Key == effort && rank >= 0 && rank <= slices.Index(efforts, m.Value.Text()) {
		return false
	}
	if m.Key == effort && r.API == Responses {
		m = Member{"reasoning", memberList{{"effort", m.Value}}.json()}
		own = body.get(m.Key)
	} else if own == nil && r.API != Chat {
		return false
	}
	if own.Kind() != jsonscan.Object || m.Value.Kind() != jsonscan.Object {
		return body.set(m.Key, m.Value)
	}
	merged, changed := membersOf(own), false
	if merged == nil {
		return false
	}
	for _, inner := range membersOf(m.Value) {
		changed = merged.set(inner.Key, inner.Value) || changed
	}
	return changed && body.set(m.Key, merged.json())
}

// constraints make an answer that is cut short useless, or a low limit an error.
var constraints = []string{
	"functions", "structured_outputs", "guided_json", "guided_regex", "guided_choice", "guided_grammar",
	"json_schema", "grammar", "regex", "ebnf", "output_format", "min_tokens",
}

// capOutput leaves alone a request that may be answered with structured output or a tool call.
func (r *Request) capOutput(body *memberList, limit int) bool {
	if limit == 0 || r.MaxTokens > 0 && r.MaxTokens <= int64(limit) || len(r.API.maxTokens) == 0 ||
		r.MaxTokens == 0 && r.API == Completions || // whose default is a few tokens
		slices.ContainsFunc(constraints, func(key string) bool { return body.get(key) != nil }) {
		return false
	}
	tools := jsonscan.New(body.get("tools"))
	if items := tools.Array(); items.Next() && !isChoice(body.get("tool_choice"), "none") {
		return false
	}
	for _, format := range []jsonscan.Value{body.get("response_format"), memberOf(body.get("text"), "format"), memberOf(body.get("output_config"), "format")} {
		if format != nil && memberOf(format, "type").Text() != "text" {
			return false
		}
	}
	if memberOf(body.get("thinking"), "budget_tokens") != nil {
		return false
	}
	// Each name that the request uses is lowered. With none, the one that every engine knows is added.
	value, named := jsonscan.Value(strconv.Itoa(limit)), false
	for _, field := range r.API.maxTokens {
		if body.get(field.String()) != nil {
			body.set(field.String(), value)
			named = true
		}
	}
	return named || body.set(r.API.maxTokens[len(r.API.maxTokens)-1].String(), value)
}
