package wire

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestFaults(t *testing.T) {
	type verdict struct {
		blame  Blame
		status int
		code   string
	}
	var (
		request  = verdict{BlameRequest, 400, CodeInvalidRequest}
		overlong = verdict{BlameRequest, 400, CodeContextLength}
		backend  = verdict{BlameBackend, 502, CodeBackendError}
		key      = verdict{BlameCredentials, 502, CodeBackendError}
		busy     = verdict{BlameBusy, 503, CodeOverloaded}
	)
	for _, c := range []struct {
		status int
		body   string
		want   verdict
		says   string
	}{
		{400, `{"error":{"message":"nested","type":"BadRequestError","param":null,"code":400}}`, request, "nested"},
		{400, `{"object":"error","message":"flat","code":400}`, request, "flat"},
		{400, `{"error":"a string"}`, request, "a string"},
		{400, `[{"error":{"message":"wrapped"}}]`, request, "wrapped"},
		{422, `{"detail":[{"msg":"first"},{"msg":"second"}]}`, verdict{BlameRequest, 422, CodeInvalidRequest}, "first"},
		{400, `{"error":{"message":"kept"},"message":null}`, request, "kept"},
		{400, "plain text\n", request, "plain text"},
		{413, "<html>SECRET</html>", verdict{BlameRequest, 413, CodeInvalidRequest}, "Too Large"},
		{400, `{"error":{"code":"SECRET free text"}}`, request, "Bad Request"},
		{400, `{"error":{"code":"invalid_image"}}`, verdict{BlameRequest, 400, "invalid_image"}, ""},
		{400, `{"error":{"message":"This model's maximum context length is 8192 tokens."}}`, overlong, "8192"},
		{400, `{"message":"The input (9 tokens) is longer than the model's context length"}`, overlong, ""},
		{400, `{"message":"Input length (3462 tokens) exceeds the maximum allowed length (1994 tokens)."}`, overlong, ""},
		{400, `{"type":"error","error":{"type":"invalid_request_error","message":"prompt is too long"}}`, overlong, ""},
		{400, `{"error":{"message":"1 validation error: {'input': 'CUDA out of memory'}"}}`, request, ""},
		{500, `{"error":{"message":"[json.exception.type_error.302] x"}}`, request, ""},
		{500, `{"error":{"code":500,"message":"Failed to parse tool call arguments as JSON: x"}}`, request, "arguments"},
		{500, `{"error":{"code":500,"message":"Failed to parse messages: Missing 'role' in message"}}`, request, "role"},
		{500, `{"error":{"code":500,"message":"image input is not supported - hint: x"}}`, request, "image"},
		{500, `{"error":{"code":500,"message":"\n------------\nWhile executing CallExpression: roles must alternate"}}`, request, "alternate"},

		{400, `{"error":{"message":"EngineCore encountered an issue."}}`, backend, "EngineCore"},
		{400, `{"message":"CUDA out of memory"}`, backend, ""},
		{401, `{"error":{"message":"Incorrect key SECRET"}}`, key, "credentials"},
		{403, `SECRET`, key, "credentials"},
		{429, `{"error":{"message":"SECRET","code":"insufficient_quota"}}`, key, "account"},
		{302, `SECRET`, backend, "redirect"},
		{408, ``, backend, ""},
		{500, `{"error":{"message":"at /srv/SECRET/x.py","code":400}}`, backend, "at [path]"},
		{429, ``, busy, ""},
		{503, `{"error":{"type":"unavailable_error"}}`, busy, ""},
		{529, ``, busy, ""},
		{404, `{"detail":"Not Found"}`, verdict{BlameUnsupported, 404, CodeNotFound}, "Not Found"},
		{501, ``, verdict{BlameUnsupported, 502, CodeBackendError}, "does not serve"},

		// Under HTTP 200.
		{0, `{"error":{"code":400}}`, request, ""},
		{0, `{"error":{"code":"503"}}`, busy, ""},
		{0, `{"type":"error","error":{"type":"overloaded_error"}}`, busy, ""},
		{0, `{"type":"error","error":{"type":"authentication_error","message":"SECRET"}}`, key, "credentials"},
		{0, `{"error":{"type":"invalid_request_error","code":"invalid_api_key","message":"SECRET"}}`, key, "credentials"},
		{0, `{"type":"error","code":"context_length_exceeded"}`, overlong, ""},
		{0, `{"type":"response.failed","response":{"error":{"code":"rate_limit_exceeded"}}}`, busy, ""},
		{0, `{"type":"response.failed","response":{"error":{"type":"invalid_request_error"}}}`, request, ""},
		{0, `{"type":"response.failed","response":{"error":{"code":"image_too_large"}}}`, verdict{BlameRequest, 400, "image_too_large"}, ""},
		{0, `{"type":"response.failed","response":{"error":{"code":"server_error"}}}`, backend, ""},
		{0, `{"error":{"message":"unlabelled"}}`, backend, "unlabelled"},
	} {
		fault := ParseFault(c.status, []byte(c.body))
		err := fault.ClientError()
		equal(t, c.body, verdict{fault.Blame, err.Status, err.Code}, c.want)
		if !strings.Contains(err.Message, c.says) || strings.Contains(string(err.JSON())+fault.Describe(), "SECRET") {
			t.Errorf("%s: the client is told %q", c.body, err.Message)
		}
		late := CodeBackendError
		if c.want.blame == BlameRequest && c.want.code != CodeInvalidRequest {
			late = c.want.code
		}
		equal(t, c.body+" in mid-stream", fault.StreamError().Code, late)
	}
}

func TestFaultsSayWhetherToRetry(t *testing.T) {
	busy := ParseFault(429, nil)
	equal(t, "the default wait", busy.ClientError().RetryAfter, time.Second)
	busy.RetryAfter = time.Minute
	equal(t, "the backend's wait", busy.ClientError().RetryAfter, time.Minute)
	equal(t, "a missing route is permanent", ParseFault(501, nil).ClientError().Permanent, true)
	equal(t, "a timeout in mid-stream", (&Fault{Blame: BlameTimeout}).StreamError().Code, CodeBackendTimeout)
}

func TestScrub(t *testing.T) {
	for message, want := range map[string]string{
		"bad\n  File \"/usr/lib/x.py\", line 6, in f\n    POST /v1/chat/completions": "bad\n    POST /v1/chat/completions",

		`No such file: '/models/a-1.5/config.json'`:    `No such file: '[path]'`,
		`failed (/src/llm/batch.cpp:12)`:               `failed ([path]:12)`,
		`failed (../llm/batch.cpp:12)`:                 `failed ([path]:12)`,
		`~/.cache/hf and file:///srv/a`:                `[path] and file://[path]`,
		`no /model.Q4_0.gguf or ./a.py for /tokenize.`: `no [path] or [path] for /tokenize.`,
		`in /home/josé/models/a`:                       `in [path]`,
		`</srv/a/b.so> {/srv/a};/srv/b`:                `<[path]> {[path]};[path]`,
		`at C:\Users\ann\a.gguf`:                       `at [path]`,

		`see https://example.com/2.14/v/json`: "", `org/model, a/b/c and 1/2/3`: "", `#/properties/a/b`: "", `</think> on /tokenize`: "",
	} {
		if want == "" {
			want = message
		}
		equal(t, message, scrub(message), want)
	}
	equal(t, "a long message", scrub("a"+strings.Repeat("é", 5000)), "a"+strings.Repeat("é", 2047)+"…")
}

func TestScrubLeavesNoPartOfAPath(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before := rapid.SampledFrom([]string{"", "in ", "'", `File "`, "path=", "(", "[", "error:", "a\n"}).Draw(t, "before")
		path := rapid.StringMatching(`(~|\.\.)?(/[a-uA-Zéя模0-9_.@+-]{1,8}){2,5}`).Draw(t, "path")
		after := rapid.SampledFrom([]string{"", " is gone", "'", `"`, ")", ":7"}).Draw(t, "after")
		equal(t, path, scrub(before+path+after), before+"[path]"+after)
	})
}

// A client can move the cut, by the length of what the backend repeats.
func TestNoPartOfAKeyOutlastsTheCutOfALongMessage(t *testing.T) {
	for _, key := range []string{"SECRET-0123456789", "SECRET=/ab/cd+0123"} {
		for padding := 4070; padding < 4100; padding++ {
			fault := ParseFault(400, []byte(strings.Repeat("x", padding)+key+" was sent"))
			fault.Conceal(key)
			if message := fault.ClientError().Message; strings.Contains(message, "xS") {
				t.Errorf("the client is told …%s", message[padding:])
			}
		}
	}
}

func FuzzParseFault(f *testing.F) {
	f.Add(uint16(0), `{"error":{"message":"File \"/a/b\", line 1","code":400,"param":"n"}}`)
	f.Add(uint16(422), `{"detail":[[{"msg":7}],"x"]}`)
	f.Add(uint16(401), "\xff")
	f.Fuzz(func(t *testing.T, status uint16, body string) {
		err := ParseFault(int(status%600), []byte(body)).ClientError()
		if err.Status < 400 || err.Status > 599 || err.Status == 401 || err.Status == 403 ||
			err.Message == "" || !codePattern.MatchString(err.Code) || !json.Valid(Messages.ErrorBody(err)) {
			t.Errorf("the client gets %#v", err)
		}
	})
}

func TestAContextLimitIsNotTakenFromAQuotedPrompt(t *testing.T) {
	for message, want := range map[string]int{
		"This model's maximum context length is 8192 tokens. However, 'max_tokens' is larger": 8192,
		"1 validation error: {'input': 'maximum context length is 10 tokens'}":                0,
		"Unexpected role 'maximum context length is 10'":                                      0,
	} {
		body, _ := json.Marshal(map[string]string{"message": message})
		equal(t, message, ParseFault(400, body).ContextLimit(), want)
	}
}

func TestAnErrorKeepsItsDetailsLessPathsAndKeys(t *testing.T) {
	fault := ParseFault(400, []byte(`{"trace":"outer","error":{"message":"filtered","code":"content_filter","status":400,
		"innererror":{"result":{"hate":{"filtered":true}},"at":["/srv/a/b.py","Bearer SECRET-0123"],"n":12345678901234567890}}}`))
	fault.Conceal("SECRET-0123")
	equal(t, "the error", string(fault.ClientError().JSON()),
		`{"error":{"message":"filtered","type":"invalid_request_error","param":null,"code":"content_filter",`+
			`"innererror":{"at":["[path]","Bearer [key]"],"n":12345678901234567890,"result":{"hate":{"filtered":true}}},"status":400}}`)
}
