package gateway_test

import (
	"fmt"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

// manyKeys returns so many members, in falling order.
func manyKeys(n int) string {
	var members []byte
	for i := n; i > 0; i-- {
		members = fmt.Appendf(members, `"%06x":0,`, i)
	}
	return string(members[:len(members)-1])
}

func toolWithSchema(schema string) string {
	return `"tools":[{"type":"function","function":{"name":"f","parameters":` + schema + `}}]`
}

func TestASchemaThatIsTooWideToTidyGoesOnUnchanged(t *testing.T) {
	t.Parallel()
	g, backend := inFrontOf(t, answering)
	body := chat("m", "hi", toolWithSchema("{"+manyKeys(100_000)+"}"))
	answered(t, g.Post(chatPath, body))
	equal(t, "the body is unchanged", backend.Requests()[0].Body == body, true)
}

// Each body is about 2 MiB. The buffer that it is read into, and that buffer's growth, take up to twice that.
// An edited system text takes six to eight times its size in all, depending on which bodies came before it.
func TestNoShapeOfBodyAllocatesManyTimesItsSize(t *testing.T) {
	const size = 2*mebibyte - 4096
	times := int64(10)
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		times *= 2 // the compiler then allocates twice to grow a slice or a buffer
	}
	keys := manyKeys(size / 11)
	repeated := func(item string) string { return strings.Repeat(item, size/len(item)) }
	g := forgetful(t, answering, "")
	g.reload(`models: {m: {backends: [%q], trim: {max_tokens: 5}, standardize: {mode: auto, rules: [{match: '^Now', action: move}]}}}
templates: {t: {versions: {1: {text: Hi., context: "{{a}}"}}}}`, g.replica().URL)
	equal(t, "the order to trim", g.Do(http.MethodPut, g.AdminURL+"/api/v1/degrade", `{"model":"m","level":"trim"}`).Status, http.StatusOK)

	for name, body := range map[string]string{
		"a wide schema":       chat("m", "hi", toolWithSchema("{"+keys+"}")),
		"wide properties":     chat("m", "hi", toolWithSchema(`{"properties":{`+keys+"}}")),
		"many small schemas":  chat("m", "hi", toolWithSchema(`{"anyOf":[`+repeated(`{"b":0,"a":0},`)+"{}]}")),
		"many members":        chat("m", "hi", keys),
		"escaped keys":        chat("m", "hi", repeated(`"\n":0,`)+`"a":0`),
		"many variables":      chat("m", "hi", `"prompt":{"id":"t","variables":{`+keys+"}}"),
		"a wide call":         chat("m", "hi", `"prompt":{"id":"t",`+keys+"}"),
		"a long variable":     chat("m", "hi", `"prompt":{"id":"t","variables":{"a":"`+repeated(`a\n`)+`"}}`),
		"many parts":          `{"model":"m","messages":[{"role":"user","content":[` + repeated(`{"text":"<"},`) + `{}]}]}`,
		"many tags":           chat("m", repeated("<system_context>")),
		"a long system line":  conversation("Now\n"+repeated("1\tword "), "", "hi"),
		"many lines of value": conversation(repeated("1\n"), "", "hi"),
	} {
		s, request := g.dial(), []byte(rawPost(chatPath, body))
		before := heap()
		_, err := s.Write(request)
		must(t, err)
		if status := s.reply().Status; status != http.StatusOK && status != http.StatusBadRequest {
			t.Errorf("%s: status %d", name, status)
		}
		below(t, name+": all that was allocated", before.TotalAlloc, heap().TotalAlloc, times*int64(len(body)))
	}
}

func TestTidyingNeverTakesMoreThanBodyMemory(t *testing.T) {
	t.Parallel()
	held := make(gate)
	g, backend := inFrontOf(t, held.then(answering), "limits: {body: 1MiB, body_memory: 4MiB, queue_bytes: 1MiB}")
	body := conversation(billingLine+strings.Repeat("a", 900_000), zipTool, "hi")
	var sockets []socket
	for i := range int64(3) {
		request := rawPost(chatPath, body)
		sockets = append(sockets, g.dial().write(request[:len(request)-1]))
		g.awaitBodyBytes((i + 1) * mebibyte)
	}
	for _, s := range sockets {
		s.write("}")
	}
	g.awaitSeen(backend, 3)
	if used := g.Status().BodyBytes; used > 4*mebibyte {
		t.Errorf("bodies hold %d bytes", used)
	}
	close(held)
	for _, s := range sockets {
		answered(t, s.reply())
	}
}
