//go:build unix

package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/testkit/proctest"
)

// engineKind is a real engine, which a script starts with the model "tiny".
type engineKind struct {
	name, script string
	// optIn is the variable that must be 1, for an engine too heavy to run by default.
	optIn string
	// The names of two of its metrics.
	openRequests, tokensMade string
	// quiet is how long to leave between looks at an abandoned request that is not
	// streamed. llama.cpp notices that its client has left only after a second's peace.
	quiet time.Duration
	// forceTool has the request fields that make it call get_weather.
	forceTool map[string]any
}

var (
	llamaCpp = engineKind{
		name: "llamacpp", script: "scripts/engines/llama-server.sh",
		openRequests: "llamacpp:requests_processing", tokensMade: "llamacpp:n_decode_total", quiet: 2500 * time.Millisecond,
		// Its grammar allows any text before a call, so the model is made to spell the
		// opening tag: the biases order the tokens, and the penalty retires each one.
		forceTool: map[string]any{
			"tool_choice": "required", "presence_penalty": 1000, "repeat_last_n": 6,
			"logit_bias": [][]any{{"<", 700}, {"to", 600}, {"ol", 500}, {"_", 400}, {"call", 300}, {">", 200}, {"\n", 100}},
		},
	}
	vllm = engineKind{
		name: "vllm", script: "scripts/engines/vllm-cpu.sh", optIn: "SLUICE_TEST_VLLM",
		openRequests: "vllm:num_requests_running", tokensMade: "vllm:generation_tokens_total", quiet: 50 * time.Millisecond,
		forceTool: map[string]any{"tool_choice": json.RawMessage(`{"type":"function","function":{"name":"get_weather"}}`)},
	}
)

type realEngine struct {
	engineKind
	*process
	url string
}

// startEngine waits until the engine is healthy. It never installs: without the
// engine, the test skips.
func startEngine(t *testing.T, kind engineKind, flags ...string) *realEngine {
	t.Helper()
	if kind.optIn != "" && os.Getenv(kind.optIn) != "1" {
		t.Skipf("%s is slow to start; to include it, run `%s install` and set %s=1", kind.name, kind.script, kind.optIn)
	}
	if exec.Command("../"+kind.script, "installed").Run() != nil {
		why := kind.name + " is not installed; install it with `" + kind.script + " install`"
		if kind.optIn != "" {
			t.Fatal(why) // it was asked for by name
		}
		missing(t, why)
	}
	port := proctest.Port(t)
	cmd := exec.Command("../"+kind.script, append([]string{port}, flags...)...)
	cmd.Env = append(os.Environ(), "TMPDIR="+shortTempDir(t))
	e := &realEngine{kind, start(t, cmd), "http://127.0.0.1:" + port}
	poll(t, kind.name+" is healthy", 100*time.Millisecond, 5*patience, func() bool {
		if !e.running() {
			t.Fatalf("%s did not start", kind.name)
		}
		status, _ := get(e.url + "/health")
		return status == http.StatusOK
	})
	return e
}

// shortTempDir has room in its path for vLLM's Unix sockets, whatever the test's name.
func shortTempDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "engine-") //nolint:usetesting // t.TempDir can be too long
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// metric reads one of the engine's own metrics.
func (e *realEngine) metric(t *testing.T, name string) float64 {
	t.Helper()
	_, text := get(e.url + "/metrics")
	sample := regexp.MustCompile(`(?m)^` + name + `(?:\{.*\})? (\S+)$`).FindStringSubmatch(text)
	if sample == nil {
		t.Fatalf("%s has no metric %s in:\n%s", e.name, name, text)
	}
	value, err := strconv.ParseFloat(sample[1], 64)
	if err != nil {
		t.Fatal(err)
	}
	return value
}
