package wire

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice-gateway/sluice/internal/jsonscan"
)

func written(o *Outgoing) string { return string(bytes.Join(o.AppendPieces(nil), nil)) }

// inOrder lists an object's members as encoding/json reads them, values byte for byte.
func inOrder(t reporter, body string) string {
	if !json.Valid([]byte(body)) {
		t.Fatalf("not JSON: %s", body)
	}
	var members []string
	decoder := json.NewDecoder(strings.NewReader(body))
	for _, _ = decoder.Token(); decoder.More(); {
		var value json.RawMessage
		key, _ := decoder.Token()
		_ = decoder.Decode(&value)
		members = append(members, key.(string)+"="+string(value))
	}
	return strings.Join(members, "\n")
}

func TestEditsChangeOnlyTheirFields(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		members := drawMembers(t)
		body := object(members)
		r := scanned(t, Chat, body)
		var out Outgoing
		out.Begin(r)
		inPlace := true
		for _, field := range rapid.Permutation([]Field{FieldModel, FieldStreamOptions, FieldServiceTier, FieldRequestID, FieldMaxTokens, FieldTools}).Draw(t, "fields") {
			at := slices.IndexFunc(members, func(m drawnMember) bool { return m.name == field.String() })
			value := `["new ` + field.String() + `"]`
			switch action := rapid.SampledFrom([]string{"keep", "set", "remove"}).Draw(t, "action"); {
			case action == "set" && at >= 0:
				out.Set(field, jsonscan.Value(value))
				members[at].value = value
			case action == "set":
				out.Set(field, jsonscan.Value(value))
				members, inPlace = append(members, drawnMember{name: field.String(), key: `"` + field.String() + `":`, value: value}), false
			case action == "remove" && field != FieldModel:
				if out.Remove(field); at >= 0 {
					members, inPlace = slices.Delete(members, at, at+1), false
				}
			}
		}
		got := written(&out)
		equal(t, "members", inOrder(t, got), inOrder(t, object(members)))
		if inPlace {
			equal(t, "bytes", got, object(members))
		}
		for _, m := range members {
			equal(t, "keeps "+m.key+m.value, strings.Contains(got, strings.TrimLeft(m.key, " \r\n\t")+m.value), true)
		}
		out.Begin(r)
		equal(t, "the next backend's body", written(&out), body)
	})
}

func TestPromptEditsReachEveryBackend(t *testing.T) {
	r := scanned(t, Messages, `{"tools":[ {"name":"b"} ,{"name":"a"}],"messages":[{"content": "hi" }],"system":"old","model":"m"}`)
	r.SetParts(0, [][]byte{[]byte(`"new"`)})
	slices.Reverse(r.Prompt.Tools)
	r.ToolsChanged()
	var out Outgoing
	for _, model := range []string{`"one"`, `"two"`} {
		out.Begin(r)
		out.Set(FieldModel, jsonscan.Value(model))
		equal(t, "body", written(&out), `{"tools":[ {"name":"a"} ,{"name":"b"}],"messages":[{"content": "hi" }],"system":"new","model":`+model+"}")
	}
}
