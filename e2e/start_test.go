//go:build unix

package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

func TestBackendFlagAlone(t *testing.T) {
	t.Parallel()
	var flags []string
	for _, model := range []string{"big", "big", "small"} {
		backend, _ := gatewaytest.Simulated(t, engine.Config{Model: model, Speed: 10})
		flags = append(flags, "--backend", backend.URL)
	}
	g := serve(t, flags...)
	pools := g.state().Models
	if len(pools) != 2 || pools[0].Name != "big" || len(pools[0].Backends) != 2 || len(pools[1].Backends) != 1 {
		t.Errorf("want two replicas of big and one of small, got %+v", pools)
	}
	ids := append(g.answers("big", 2), g.answers("small", 2)...)
	g.stop()
	wantAnswered(t, records(t, "--data-dir", filepath.Join(g.cmd.Dir, "sluice-data")), ids)
}

func TestExitCodes(t *testing.T) {
	t.Parallel()
	for want, args := range [][]string{{"--help"}, {"check", "--config", "absent.yaml"}, {"serve"}} {
		p := start(t, command(t, binary, args...))
		code := p.wait()
		// Only what was asked for goes to standard output.
		if out, log := p.out.String(), p.log.String(); code != want || (out != "") != (want == 0) || (log == "") != (want == 0) {
			t.Errorf("sluice %v exited with %d, want %d; its output is %q and its log %q", args, code, want, out, log)
		}
	}
}

func TestDemoEndsWithItsReader(t *testing.T) {
	t.Parallel()
	cmd := command(t, "sh", "-c", `"$0" demo --history 0 "$@" | head -n 1`, binary)
	cmd.Args = append(cmd.Args, freePorts...)
	cmd.Env = append(cmd.Env, "TMPDIR="+cmd.Dir)
	wantText(t, start(t, cmd).succeed(), "Open the console")
	wantEmpty(t, cmd.Dir)
}

func wantEmpty(t *testing.T, dir string) {
	t.Helper()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("%s still holds %v (%v)", dir, left, err)
	}
}

func TestDemo(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("curl"); err != nil {
		missing(t, "curl is not on PATH")
	}
	cmd := command(t, binary, append([]string{"demo", "--history", "2d"}, freePorts...)...)
	cmd.Env = append(cmd.Env, "TMPDIR="+cmd.Dir)
	demo := start(t, cmd)
	eventually(t, "the demo has begun", func() bool { return strings.Contains(demo.out.String(), "Ctrl-C") || !demo.running() })
	welcome := demo.out.String()
	wantText(t, welcome, "SIMULATED")

	paste := func(pattern string) *process {
		line := regexp.MustCompile(`(?m)^ *` + pattern + `.*$`).FindString(welcome)
		if line == "" {
			t.Fatalf("the demo printed no line that starts with %q", pattern)
		}
		shell := command(t, "sh", "-c", line)
		shell.Env = append(shell.Env, "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"))
		return start(t, shell)
	}
	reply := paste("curl ").succeed()
	wantText(t, reply, "HTTP/1.1 200 OK", `"choices"`)
	id := regexp.MustCompile(`(?i)x-request-id: (\S+)`).FindStringSubmatch(reply)
	if id == nil {
		t.Fatalf("the reply has no id:\n%s", reply)
	}

	follow := paste("sluice records --follow")
	adminURL := regexp.MustCompile(`--admin (\S+)`).FindStringSubmatch(welcome)[1]
	teams := []string{"support", "agents", "analytics"}
	eventually(t, "curl has a record, and each team has new ones", func() bool {
		code, _ := get(adminURL + "/api/v1/records/" + id[1])
		return code == http.StatusOK && !slices.ContainsFunc(teams, func(team string) bool {
			return !strings.Contains(follow.out.String(), `"team":"`+team+`"`)
		})
	})
	follow.kill()
	wantText(t, paste("sluice status").succeed(), "demo is ready", "sim-big-2")
	wantText(t, paste("sluice report").succeed(), teams...)
	wantText(t, paste("sluice degrade").succeed(), "big is at level downshift")
	wantText(t, strings.ToLower(paste("curl ").succeed()), "x-sluice-model: small", "x-sluice-degraded: downshift")

	demo.signal(syscall.SIGINT)
	screen := demo.succeed()
	meters := screen[strings.LastIndex(screen, "Each team's meter"):]
	for _, team := range teams {
		if !regexp.MustCompile(`(?m)^  ` + team + ` +[1-9]`).MatchString(meters) {
			t.Errorf("the last meters show no answer for %s:\n%s", team, meters)
		}
	}
	wantEmpty(t, cmd.Dir)
}
