package wire

import (
	"strings"
	"testing"
)

func TestErrorShapes(t *testing.T) {
	err := BadRequest(CodeInvalidRequest, "n", "%q is wrong.\n", "n")
	const detail = `{"message":"\"n\" is wrong.\n","type":"invalid_request_error","param":"n","code":"invalid_request"}`
	equal(t, "OpenAI's", string(err.JSON()), `{"error":`+detail+"}")
	equal(t, "Anthropic's", string(Messages.ErrorBody(err)), `{"type":"error","error":`+detail+"}")
	equal(t, "in a log", err.Error(), CodeInvalidRequest)

	for status, want := range map[int][2]string{
		401: {"invalid_request_error", "authentication_error"}, 405: {"invalid_request_error", "invalid_request_error"},
		429: {"rate_limit_error", "rate_limit_error"}, 502: {"server_error", "api_error"}, 503: {"server_error", "overloaded_error"},
	} {
		err := Errorf(status, "c", "m")
		equal(t, "types", [2]string{err.openAIDetail().Type, err.detail(anthropicType(err.Status)).Type}, want)
	}
}

func TestErrorEvents(t *testing.T) {
	const nested = `"error":{"message":"a\n\nb","type":"server_error","param":null,"code":"c"}}` + "\n\n"
	for api, want := range map[*Dialect]string{
		Chat:        "data: {" + nested,
		Completions: "data: {" + nested,
		Messages:    "event: error\ndata: " + `{"type":"error",` + strings.Replace(nested, "server_error", "api_error", 1),
		Responses:   "event: error\ndata: " + `{"type":"error","code":"c","message":"a\n\nb","param":null,"sequence_number":8,` + nested,
	} {
		reply := replyTo(t, api, "")
		reply.ReadEvent(framed(t, `{"sequence_number":7}`))
		equal(t, api.Path, string(reply.ErrorEvent(Errorf(502, "c", "a\n\nb"))), want)
	}
}
