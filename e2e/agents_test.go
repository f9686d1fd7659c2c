//go:build unix

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/internal/testkit/proctest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/meter"
)

// codingAgent says how to have an agent answer one question. Its settings have $URL for the gateway's address.
type codingAgent struct {
	name, npmPackage string
	command          []string // the first is a path in node_modules
	env              []string
	file, settings   string // the file is in the home folder
}

var codingAgents = []codingAgent{{
	name: "claude-code", npmPackage: "@anthropic-ai/claude-code",
	command: []string{"@anthropic-ai/claude-code-linux-x64/claude", "-p"},
	env: []string{
		"ANTHROPIC_BASE_URL=$URL", "ANTHROPIC_API_KEY=sk-made-up", "ANTHROPIC_MODEL=sim", "ANTHROPIC_DEFAULT_HAIKU_MODEL=sim",
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
	},
}, {
	name: "codex", npmPackage: "@openai/codex",
	command: []string{"@openai/codex/bin/codex.js", "exec"},
	env:     []string{"SLUICE_KEY=sk-made-up"},
	file:    ".codex/config.toml",
	settings: `model = "sim"
model_provider = "sluice"
model_providers.sluice = {name = "Sluice", base_url = "$URL/v1", env_key = "SLUICE_KEY"}`,
}, {
	name: "opencode", npmPackage: "opencode-ai",
	command: []string{"opencode-linux-x64/bin/opencode", "run", "--pure"},
	env:     []string{"OPENCODE_DISABLE_MODELS_FETCH=1"},
	file:    ".config/opencode/opencode.json",
	settings: `{"model": "sluice/sim", "provider": {"sluice": {"npm": "@ai-sdk/openai-compatible",
		"options": {"baseURL": "$URL/v1", "apiKey": "sk-made-up"}, "models": {"sim": {}}}}}`,
}}

type developer struct{ name, project, question string }

var developers = []developer{
	{"ann", "billing", "What does this project do?"},
	{"bartholomew", "storefront-web", "Suggest a name for the next release."},
	{"cy", "etl", "Which files have I not committed?"},
	{"dora", "mobile_app", "How should I start on the tests?"},
	{"emeka", "infra", "Write a one-line summary for the README."},
	{"farah", "search-ranking", "Is there anything here that I should tidy?"},
	{"gustavo", "docs.site", "Explain the last commit."},
	{"hana", "payments2", "Which licence would suit this?"},
}

func TestCodingAgents(t *testing.T) {
	modules := installedAgents(t)
	for _, agent := range codingAgents {
		t.Run(agent.name, func(t *testing.T) {
			agent.compareModes(t, modules, func() string {
				backend, _ := gatewaytest.Simulated(t, engine.Config{Speed: 10, OutputTokens: 16})
				return backend.URL
			})
		})
	}
}

// opencode is the agent that speaks chat completions, which every version of vLLM serves.
func TestCodingAgentsOnVLLM(t *testing.T) {
	modules := installedAgents(t)
	opencode := codingAgents[slices.IndexFunc(codingAgents, func(a codingAgent) bool { return a.name == "opencode" })]
	opencode.compareModes(t, modules, func() string {
		// The model has random weights, and would never end an answer by itself.
		return startEngine(t, vllm, "--served-model-name", "sim", "--hf-overrides", `{"max_position_embeddings": 65536}`,
			"--max-model-len", "65536", "--override-generation-config", `{"max_new_tokens": 8}`).url
	})
}

// installedAgents returns the node_modules that has them.
func installedAgents(t *testing.T) string {
	installed := os.Getenv("SLUICE_TEST_AGENTS")
	if installed == "" {
		t.Skip("scripts/agents/run.sh installs the agents and runs this")
	}
	wantOnlyLoopback(t)
	return filepath.Join(installed, "node_modules")
}

// compareModes sends each developer's conversation through a gateway in the mode off, and through one in auto. Each has an engine to itself.
func (a *codingAgent) compareModes(t *testing.T, modules string, newEngine func() (url string)) {
	title := a.name + " " + a.version(t, modules)
	off, auto := startColdGateway(t, "off", newEngine()), startColdGateway(t, "auto", newEngine())
	address := mirror(t, auto.url, off.url)
	moments := []time.Time{time.Now()}
	for _, who := range developers {
		a.converse(t, modules, address, who)
		moments = append(moments, time.Now())
	}
	t.Logf("sluice rules list:\n%s", sluice(t, "rules", "list", "--admin", auto.adminURL))

	asSent, rewritten := off.firstPrompts(moments), auto.firstPrompts(moments)
	table := "conversation  tokens  cached, off     auto  TTFT, off      auto\n"
	for i := range developers {
		before, after := &asSent[i], &rewritten[i]
		table += fmt.Sprintf("%12d  %6d  %10.1f%%  %6.1f%%  %7.2f s  %6.2f s\n", i+1, before.Tokens.Prompt,
			percentCached(before), percentCached(after), before.TTFT.Value.Seconds(), after.TTFT.Value.Seconds())
	}
	t.Logf("%s, each first prompt:\n%s", title, table)
	if last := percentCached(&rewritten[len(rewritten)-1]); last < 90 {
		t.Errorf("%.1f%% of the last conversation's first prompt was cached, want 90%% or more", last)
	}
}

func percentCached(r *meter.Record) float64 {
	return 100 * float64(r.Tokens.Cached) / float64(r.Tokens.Prompt)
}

// wantOnlyLoopback keeps the agents from calling their makers.
func wantOnlyLoopback(t *testing.T) {
	interfaces, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			t.Fatalf("the agents could reach a network through %s; run this with scripts/agents/run.sh", i.Name)
		}
	}
}

func (a *codingAgent) version(t *testing.T, modules string) string {
	var manifest struct{ Version string }
	text, err := os.ReadFile(filepath.Join(modules, a.npmPackage, "package.json"))
	if err == nil {
		err = json.Unmarshal(text, &manifest)
	}
	if err != nil {
		t.Fatalf("%s is not installed: %v", a.npmPackage, err)
	}
	return manifest.Version
}

// converse has a developer ask a question, from a new home and a new repository.
func (a *codingAgent) converse(t *testing.T, modules, address string, who developer) {
	home := filepath.Join(t.TempDir(), who.name)
	write := func(path, text string) {
		path = filepath.Join(home, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	run := func(env []string, program string, args ...string) {
		cmd := exec.Command(program, args...)
		cmd.Dir = filepath.Join(home, who.project)
		cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + filepath.Join(home, "tmp")}, env...)
		p := start(t, cmd)
		poll(t, cmd.String()+" ends", 10*time.Millisecond, 3*patience, func() bool { return !p.running() })
		p.succeed()
	}
	withAddress := strings.NewReplacer("$URL", address).Replace

	write("tmp/.keep", "")
	write(".gitconfig", fmt.Sprintf("[user]\nname = %s\nemail = %[1]s@example.test\n", who.name))
	write(who.project+"/"+who.project+".txt", "A start.\n")
	run(nil, "git", "init", "--initial-branch", who.name+"/work")
	run(nil, "git", "add", ".")
	run(nil, "git", "commit", "--message", "Start "+who.project)
	write(who.project+"/notes-"+who.name+".md", "Not committed.\n")
	if a.file != "" {
		write(a.file, withAddress(a.settings))
	}
	var env []string
	for _, variable := range a.env {
		env = append(env, withAddress(variable))
	}
	run(env, filepath.Join(modules, a.command[0]), append(slices.Clone(a.command[1:]), who.question)...)
}

// coldGateway has no rules and has learned nothing.
type coldGateway struct {
	*gateway
	dataDir string
}

func startColdGateway(t *testing.T, mode, backend string) coldGateway {
	dataDir := t.TempDir()
	return coldGateway{serve(t, "--backend", backend, "--standardize", mode, "--data-dir", dataDir), dataDir}
}

// firstPrompts stops the gateway, and returns the record of the first prompt between each two moments.
// It passes over an agent's short errands, such as asking for the conversation's title.
func (g coldGateway) firstPrompts(moments []time.Time) (prompts []meter.Record) {
	g.stop()
	all := records(g.t, "--data-dir", g.dataDir)
	slices.SortFunc(all, func(a, b meter.Record) int { return a.Time.Compare(b.Time) })
	for i, end := range moments[1:] {
		var calls []meter.Record
		var longest int64
		for _, r := range all {
			if r.Time.Before(moments[i]) || !r.Time.Before(end) {
				continue
			}
			if r.Result == meter.Answered && r.UsageSource == meter.Reported {
				calls, longest = append(calls, r), max(longest, r.Tokens.Prompt)
			} else if r.Status >= http.StatusBadRequest {
				g.t.Errorf("a call of conversation %d failed: %s", i+1, r.AppendJSON(nil))
			}
		}
		if longest == 0 {
			g.t.Fatalf("conversation %d has no record of an answer", i+1)
		}
		prompts = append(prompts, calls[slices.IndexFunc(calls, func(r meter.Record) bool { return 2*r.Tokens.Prompt >= longest })])
	}
	return prompts
}

// mirror returns the address of a proxy to one gateway that sends each call to another first, so that both get the very same prompts.
func mirror(t *testing.T, answering, other string) string {
	target, err := url.Parse(answering)
	if err != nil {
		t.Fatal(err)
	}
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }}
	server := gatewaytest.ServerOn(t, proctest.Listen(t), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // the agent has gone
		}
		if r.Method == http.MethodPost {
			if response, err := client.Post(other+r.URL.RequestURI(), "application/json", bytes.NewReader(body)); err != nil {
				t.Errorf("mirror %s: %v", r.URL, err)
			} else {
				_, _ = io.Copy(io.Discard, response.Body) // its record says how it ended
				response.Body.Close()
			}
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	}))
	server.Start()
	return server.URL
}
