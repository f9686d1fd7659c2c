package gateway_test

import (
	"net/http"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/meter"
)

const templates = `
templates:
  help:
    default: 2
    versions:
      1: {text: Old., context: "For {{name}}, {{mood}}.", context_in: system}
      2: {text: 'Say "hi" \{{x}}.', context: "For {{ name }} in {{lang}}.", defaults: {lang: English}}
      bare: {text: Bare.}
`

func TestATemplateIsRenderedWithItsFixedTextFirst(t *testing.T) {
	t.Parallel()
	g, backend := inFrontOf(t, replying(http.StatusOK, completion(usualUsage)), templates)
	const (
		call    = `"prompt":{"id":"help","variables":{"name":"A\"nn\n{{lang}}"}}`
		fixed   = `Say \"hi\" {{x}}.`
		context = `For A\"nn\n{{lang}} in English.`
		hi      = `{"role":"user","content":"hi"}`
	)
	for i, c := range []struct{ path, sent, want, template string }{
		{chatPath, call + `,"messages":[` + hi + `]`,
			`"messages":[{"role":"system","content":"` + fixed + `"},{"role":"user","content":"hi\n\n<system_context>\n` + context + `\n</system_context>"}]`, "help@2"},
		{chatPath, call,
			`"messages":[{"role":"system","content":"` + fixed + `"},{"role":"user","content":"` + context + `"}]`, "help@2"},
		{chatPath, `"messages":[{"role":"system","content":"Mine."}],` + call,
			`"messages":[{"role":"system","content":"` + fixed + `\n\nMine."},{"role":"user","content":"` + context + `"}]`, "help@2"},
		{chatPath, `"messages":[{"role":"developer","content":[{"text":"Mine."}]},` + hi + `,{"role":"assistant","content":"So"}],` + call,
			`"messages":[{"role":"developer","content":[{"type":"text","text":"` + fixed + `\n\n` + context + `"},{"text":"Mine."}]},` + hi + `,{"role":"assistant","content":"So"}]`, "help@2"},
		{responsesPath, call + `,"input":"hi"`, `"input":"hi\n\n<system_context>\n` + context + `\n</system_context>","instructions":"` + fixed + `"`, "help@2"},
		{responsesPath, `"instructions":null,` + call, `"instructions":"` + fixed + `","input":[{"role":"user","content":"` + context + `"}]`, "help@2"},
		{responsesPath, `"input":"hi","instructions":"Mine.","prompt":{"id":"help","version":"1","variables":{"name":{"type":"input_text","text":"Ann"},"mood":7}}`,
			`"input":"hi","instructions":"Old.\n\nFor Ann, 7.\n\nMine."`, "help@1"},
		{messagesPath, `"messages":[` + hi + `],"prompt":{"id":"help","version":"bare","variables":{"mood":"another version's"}}`,
			`"messages":[` + hi + `],"system":"Bare."`, "help@bare"},
		{chatPath, `"messages":[` + hi + `],"prompt":"not a template"`, `"messages":[` + hi + `],"prompt":"not a template"`, ""},
	} {
		answered(t, g.Post(c.path, `{"model":"m",`+c.sent+`}`))
		equal(t, c.sent, backend.Requests()[i].Body, `{"model":"m",`+c.want+`}`)
		defer func() { equal(t, "template", g.Records(i + 1)[i].Template, c.template) }()
	}
	g.Records(9)
	contains(t, "report", g.Do(http.MethodGet, g.AdminURL+"/api/v1/reports/usage?by=template&format=csv", "").Body, "\nhelp@2,6,")
}

func TestABadCallOfATemplateIsRefusedByName(t *testing.T) {
	t.Parallel()
	g, backend := inFrontOf(t, answering, templates+`
  theirs: {teams: [b], versions: {1: {text: Secret.}}}
teams: {a: {keys: [sk-a]}, b: {keys: [sk-b]}}`)
	for _, c := range []struct{ prompt, code, says string }{
		{`{"id":"help"}`, "invalid_request", `\"name\"`},
		{`{"id":"help","version":1,"variables":{"name":null}}`, "invalid_request", `\"name\" and \"mood\"`},
		{`{"id":"help","variables":{"name":"Ann","nome":"Bo"}}`, "invalid_request", "nome"},
		{`{"id":"help","variables":{"name":{"type":"input_image"}}}`, "invalid_request", "not text"},
		{`{"id":"help","variables":[]}`, "invalid_request", "must be an object"},
		{`{"id":"help","version":"9"}`, "invalid_request", "1, 2, bare"},
		{`{"id":"help","vars":{}}`, "invalid_request", "vars"},
		{`{}`, "invalid_request", "prompt.id"},
		{`{"id":"nothing"}`, "template_not_found", "nothing"},
		{`{"id":"theirs"}`, "template_not_found", "theirs"},
	} {
		reply := g.Post(chatPath, chat("m", "hi", `"prompt":`+c.prompt), "X-Api-Key", "sk-a")
		refused(t, reply, http.StatusBadRequest, c.code)
		contains(t, c.prompt, reply.Body, c.says)
	}
	equal(t, "deliveries", len(backend.Requests()), 0)
	ended(t, g.Records(1)[0], meter.Invalid, "invalid_request")
	answered(t, g.Post(chatPath, chat("m", "hi", `"prompt":{"id":"theirs"}`), "X-Api-Key", "sk-b"))
}

func TestAProvidersOwnTemplatePasses(t *testing.T) {
	t.Parallel()
	provider := gatewaytest.Scripted(t, "openai", answering)
	const body = `{"model":"m","prompt":{"id":"pmpt_1","variables":{"photo":{"type":"input_image"}}}}`
	answered(t, start(t, oneReplica, provider.URL).Post(responsesPath, body))
	equal(t, "body", provider.Requests()[0].Body, body)
}
