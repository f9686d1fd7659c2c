package gateway_test

import (
	"net/http"
	"strings"
	"testing"
)

func TestFieldsThatSteerAnEnginesInternalsAreDropped(t *testing.T) {
	t.Parallel()
	const model, messages = `"model":"m"`, `"messages":[{"role":"user","content":"hi"}]`
	const plain = "{" + model + "," + messages + "}"
	g, backend := inFrontOf(t, answering)
	for i, c := range []struct{ sent, want string }{
		{chat("m", "hi", `"kv_transfer_params":{"remote_host":"elsewhere"}`), plain},
		{chat("m", "hi", `"disaggregated_params":{"ctx_info_endpoint":"elsewhere"}`), plain},
		{chat("m", "hi", `"bootstrap_host":"elsewhere"`, `"bootstrap_port":1`, `"bootstrap_room":2`, `"bootstrap_pair_key":"k"`), plain},
		{chat("m", "hi", `"kv_transfer\u005fparams":{}`, `"\u212Av_transfer_params":{}`, `"Bootstrap_Host":"elsewhere"`), plain},
		{`{"rid":"a" , "rid":"b",` + model + `,"id_slot":0,` + messages + `,"rid":"c"}`, plain},
		{
			chat("m", "hi", `"vllm_xargs":{"a":1,"kv_transfer_params":"x","b":[2]}`, `"nvext":{"backend_instance_id":7}`),
			chat("m", "hi", `"vllm_xargs":{"a":1,"b":[2]}`, `"nvext":{}`),
		},
		{chat("m", "hi", `"top_k":5`, `"ridge":1`, `"lora_path":null`, `"vllm_xargs":null`), chat("m", "hi", `"top_k":5`, `"ridge":1`, `"vllm_xargs":null`)},
	} {
		answered(t, g.Post(chatPath, c.sent))
		equal(t, c.sent, backend.Requests()[i].Body, c.want)
	}
	refused(t, g.Post(chatPath, chat("m", "hi", `"lora_path":"sql"`)), http.StatusBadRequest, "invalid_request")
	refused(t, g.Post(chatPath, chat("m", "hi", strings.Repeat(`"rid":1,`, 1000)+`"n":1`)), http.StatusBadRequest, "invalid_request")
}

func TestABackendCanBeSetToTakeInternalFields(t *testing.T) {
	t.Parallel()
	backend := vllm(t, answering)
	g := start(t, `models: {m: {backends: [{url: %q, pass_fields: ["bootstrap_*", lora_path]}]}}`, backend.URL)
	answered(t, g.Post(chatPath, chat("m", "hi", `"bootstrap_room":2`, `"kv_transfer_params":{}`, `"lora_path":"sql"`)))
	equal(t, "body", backend.Requests()[0].Body, chat("m", "hi", `"bootstrap_room":2`, `"lora_path":"sql"`))
}
