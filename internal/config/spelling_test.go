package config

import (
	"encoding/binary"
	"os"
	"strings"
	"testing"
	"unicode/utf16"
)

func encodeUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	data, err := os.ReadFile("testdata/full.yaml")
	if err != nil {
		t.Fatal(err)
	}
	clean := string(data)
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, text := range map[string]string{
		"byte-order mark":  "\uFEFF" + clean,
		"CRLF":             crlf,
		"UTF-16LE":         encodeUTF16("\uFEFF"+crlf, binary.LittleEndian),
		"UTF-16BE":         encodeUTF16("\uFEFF"+clean, binary.BigEndian),
		"Latin-1 comment":  "# caf\xe9\n" + clean,
		"document markers": "%YAML 1.2\n---\n" + clean + "...\n---\n",
		"harmless tabs":    strings.ReplaceAll(clean, "\n", "\t\n\t\n\t# note\n"),
		"no-break spaces":  strings.ReplaceAll(clean, " ", "\u00A0"),
	} {
		t.Run(name, func(t *testing.T) { assertEqual(t, "configuration", mustParse(t, text), mustParse(t, clean)) })
	}
}

func TestUTF16WithNoMarkIsRefusedByName(t *testing.T) {
	_, err := Parse("sluice.yaml", []byte(encodeUTF16(oneModel, binary.LittleEndian)), Overrides{})
	if err == nil || !strings.Contains(err.Error(), "save the file as UTF-8") {
		t.Errorf("got %v", err)
	}
}

func TestEquivalentSpellings(t *testing.T) {
	t.Setenv("KEY", "k\n")
	t.Setenv("N", "8")
	t.Setenv("HOST", "gpu")
	t.Setenv("TRICKY", "a, b: ${N} #c")
	t.Setenv("HOME", "/home/me")
	model := func(settings string) string { return "models: {m: {backends: a:1, " + settings + "}}" }
	for _, tt := range []struct{ name, text, same string }{
		{"empty sections", "admin:\nlog:\ntimeouts:\nlimits: {}\nclasses:" + oneModel, oneModel},
		{"variable in a comment", "# ${SLUICE_TEST_UNSET}" + oneModel, oneModel},
		{"variable in flow style", "models: {m: {backends: [{url: http://${HOST}:8000}]}}", oneModel},
		{"variable as a number", "limits: {queue: ${N}}" + oneModel, "limits: {queue: 8}" + oneModel},
		{"variable that looks like YAML", "name: ${TRICKY}" + oneModel, "name: 'a, b: $${N} #c'" + oneModel},
		{"secret with a newline", "teams: {a: {keys: [${KEY}]}}" + oneModel, "teams: {a: {keys: k}}" + oneModel},
		{"secret as a block", "teams:\n  a:\n    keys: |\n      k" + oneModel, "teams: {a: {keys: k}}" + oneModel},
		{"secret like a number", "teams: {a: {keys: 0x10}}" + oneModel, "teams: {a: {keys: '0x10'}}" + oneModel},
		{"names like numbers", "models: {1.10: {backends: a:1, aliases: [007, no]}}", "models: {'1.10': {backends: a:1, aliases: ['007', 'no']}}"},
		{"names with colons", "models:\n  llama3:8b: {backends: a:1, aliases: [l:8b]}", "models: {'llama3:8b': {backends: a:1, aliases: ['l:8b']}}"},
		{"compact JSON", `{"limits":{"queue":8},"models":{"m":{"backends":"http://gpu:8000"}}}`, "limits: {queue: 8}" + oneModel},
		{"yes", "allow_anonymous: Yes\nlisten: :80" + oneModel, "allow_anonymous: true\nlisten: ':80'" + oneModel},
		{"off", model("standardize: off"), model("standardize: {mode: 'off'}")},
		{"off rewritten", model("standardize: {mode: false}"), model("standardize: {mode: 'off'}")},
		{"no objectives", "classes: {a: {slo: none}}" + oneModel, "classes: {a: {slo: {ttft: none, tbt: none, availability: none}}}" + oneModel},
		{"home", "data_dir: ~/d" + oneModel, "data_dir: /home/me/d" + oneModel},
		{"JSON with tabs", "{\n\t\"models\": {\n\t\t\"m\": {\"backends\": [\"http://gpu:8000\"]}\n\t}\n}", oneModel},
		{
			"anchors and merges",
			"x-a: &a {idle: 1s, drain: 1s}\nx-b: &b {idle: 2s, connect: 2s}\ntimeouts:\n  drain: 3s\n  <<: [*a, *b]" + oneModel,
			"timeouts: {idle: 1s, connect: 2s, drain: 3s}" + oneModel,
		},
	} {
		t.Run(tt.name, func(t *testing.T) { assertEqual(t, "configuration", mustParse(t, tt.text), mustParse(t, tt.same)) })
	}
	assertEqual(t, "name", mustParse(t, "name: ${TRICKY}"+oneModel).Name, "a, b: ${N} #c")
}

func TestPricesAreExact(t *testing.T) {
	c := mustParse(t, "models: {m: {backends: a:1, price: {input: 123456789.123456789}}}")
	assertEqual(t, "input", c.Models[0].Price.Rates.Input, 123456789_123456789)
}
