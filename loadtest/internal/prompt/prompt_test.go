package prompt

import (
	"slices"
	"testing"
)

func TestPieces(t *testing.T) {
	got := slices.Collect(pieces("An extraordinary 12345 {\"é\":\n\n1} "))
	want := []string{"An", " extraor", "dinary", " 123", "45", ` {"`, "é", `":`, "\n\n", "1", "}", " "}
	if !slices.Equal(got, want) {
		t.Errorf("pieces = %q, want %q", got, want)
	}
}

func TestNormalizeJSON(t *testing.T) {
	for text, want := range map[string]string{
		"{ \"b\" : 1.0,\n\t\"a\": [ \"x y\" ] }": `{"b":1.0,"a":["x y"]}`,
		`"\u003c\/\u00e9 \u0022\\\n"`:            `"</é \"\\\u000a"`,
		`{"cut off`:                              `{"cut off`,
	} {
		if got := NormalizeJSON(text); got != want {
			t.Errorf("NormalizeJSON(%s) = %s, want %s", text, got, want)
		}
	}
}

func TestAnAnswerSentBackContinuesItsPrompt(t *testing.T) {
	tool := Tool{Name: "find", Parameters: []byte(`{"required": ["q", "unit", "page"], "properties": {
		"q": {"type": "string"}, "unit": {"enum": ["\u00b0C"]}, "page": {"type": "integer"}}}`)}
	if got, want := ToolCall(tool).String(), `{"q":"example","unit":"°C","page":1}`; got != want {
		t.Errorf("arguments = %s, want %s", got, want)
	}

	for _, answer := range []Answer{Text(1, 1000), ToolCall(tool)} {
		c := Conversation{Tools: []Tool{tool}, Messages: []Message{{Role: "user", Parts: []Part{{Text: "Hello"}}}}}
		generated := append(c.Render(), answer.Tokens...)
		c.Messages = append(c.Messages, answer.Message())
		if len(answer.Pieces) != len(answer.Tokens) || !slices.Equal(c.Render()[:len(generated)], generated) {
			t.Errorf("%q does not render as it was generated", answer)
		}
	}
}

func TestBlocksDependOnAllThatComesBefore(t *testing.T) {
	base := Blocks("", 2, []Token{1, 2, 3}, []Token{4, 5})
	if same := Blocks("", 2, []Token{1, 2, 3, 4}); len(base) != 2 || !slices.Equal(base, same) {
		t.Fatalf("blocks = %x and %x, want the same two", base, same)
	}
	if Blocks("", 2, []Token{2, 1, 3, 4})[1] == base[1] || Blocks("salt", 2, []Token{1, 2, 3, 4})[1] == base[1] {
		t.Error("an earlier token or a salt left a later block unchanged")
	}
}
