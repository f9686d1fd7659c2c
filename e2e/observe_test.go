//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

func onPath(t *testing.T, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		missing(t, program+" is not on PATH")
	}
	return path
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	promtool := onPath(t, "promtool")
	for _, args := range []string{"check config --syntax-only prometheus.yml", "check rules alerts.yml", "test rules alerts_test.yml"} {
		cmd := command(t, promtool, strings.Fields(args)...)
		cmd.Dir = "../deploy/prometheus"
		start(t, cmd).succeed()
	}
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(readFile(t, "../deploy/prometheus/alerts.yml"), -1) {
		wantText(t, readFile(t, "../deploy/prometheus/alerts_test.yml"), "- alertname: "+alert[1]+"\n")
	}
}

func TestPrometheusScrapesTheDemo(t *testing.T) {
	t.Parallel()
	promtool := onPath(t, "promtool")
	cmd := command(t, binary, append([]string{"demo", "--history", "0"}, freePorts...)...)
	cmd.Env = append(cmd.Env, "TMPDIR="+cmd.Dir)
	admin := awaitMatch(t, "the demo has begun", &start(t, cmd).out, `--admin http://(\S+)`)
	prometheus := startPrometheus(t, admin)

	// KEDA's example is for a model that the demo calls big.
	scaling := regexp.MustCompile(`query: (.*)`).FindStringSubmatch(readFile(t, "../deploy/kubernetes/keda.yaml"))[1]
	unanswered := append(dashboardQueries(t), strings.Replace(scaling, "llama", "big", 1))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("queries without data: %q", unanswered)
		}
	})
	poll(t, "every query returns data", 250*time.Millisecond, patience, func() bool {
		unanswered = slices.DeleteFunc(unanswered, func(query string) bool { return returnsData(prometheus, query) })
		return len(unanswered) == 0
	})

	_, page := get("http://" + admin + "/metrics")
	lint := command(t, promtool, "check", "metrics")
	lint.Stdin = strings.NewReader(page)
	start(t, lint).succeed()
	for _, name := range regexp.MustCompile(`\bsluice_\w+`).FindAllString(readFile(t, "../deploy/prometheus/alerts.yml"), -1) {
		if !regexp.MustCompile(`\b` + name + `\b`).MatchString(page) {
			t.Errorf("the alerts use %s, which /metrics lacks", name)
		}
	}
}

func awaitMatch(t *testing.T, what string, in *output, pattern string) string {
	t.Helper()
	var match []string
	eventually(t, what, func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(in.String())
		return match != nil
	})
	return match[1]
}

// startPrometheus returns the address of one that scrapes a target often.
func startPrometheus(t *testing.T, target string) string {
	file := filepath.Join(t.TempDir(), "prometheus.yml")
	jobs := fmt.Appendf(nil, "scrape_configs: [{job_name: sluice, scrape_interval: 500ms, static_configs: [{targets: [%q]}]}]", target)
	if err := os.WriteFile(file, jobs, 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := command(t, onPath(t, "prometheus"), "--config.file", file, "--web.listen-address", "127.0.0.1:0", "--storage.tsdb.path", "data")
	return awaitMatch(t, "Prometheus listens", &start(t, cmd).log, `msg="Listening on".* address=(\S+)`)
}

// dashboardQueries returns the queries of the panels and the variables, as Grafana would send them.
func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	if err := json.Unmarshal([]byte(readFile(t, "../deploy/grafana/dashboards/sluice.json")), &dashboard); err != nil {
		t.Fatal(err)
	}
	variables := strings.NewReplacer("$__rate_interval", "1m", "$__range", "1h", "$model", ".*", "$team", ".*")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, regexp.MustCompile(`label_values\((\w+), (\w+)\)`).ReplaceAllString(variable.Query, `$1{$2!=""}`))
		}
	}
	return queries
}

// returnsData reports whether a query gives a number, as 0/0 does not.
func returnsData(prometheus, query string) bool {
	type sample struct{ Value [2]json.RawMessage }
	var reply struct{ Data struct{ Result []sample } }
	_, body := get("http://" + prometheus + "/api/v1/query?query=" + url.QueryEscape(query))
	return json.Unmarshal([]byte(body), &reply) == nil && slices.ContainsFunc(reply.Data.Result, func(s sample) bool { return string(s.Value[1]) != `"NaN"` })
}

func TestAWrongOTELVariableStopsTheStart(t *testing.T) {
	t.Parallel()
	site := simulatedSite(t)
	for _, args := range [][]string{{"check"}, append([]string{"serve"}, freePorts...)} {
		cmd := command(t, binary, append(args, "--config", site.config)...)
		cmd.Env = append(cmd.Env, "OTEL_TRACES_EXPORTER=otpl")
		p := start(t, cmd)
		if code := p.wait(); code != 1 {
			t.Errorf("sluice %s exited with %d, want 1", args[0], code)
		}
		wantText(t, p.log.String(), `OTEL_TRACES_EXPORTER is "otpl"`)
	}
}
