package overload

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/loadtest/result"
	"github.com/sluice-gateway/sluice/loadtest/workload"
)

func TestArrivalsFollowEachPeriodsRate(t *testing.T) {
	w := arrivals(usual, 1, period{100 * time.Second, 4}, period{150 * time.Second, 30})
	for during, want := range map[span]float64{{0, 100 * time.Second}: 400, {100 * time.Second, 150 * time.Second}: 1500, {150 * time.Second, always.to}: 0} {
		if got := float64(len(during.of(w))); math.Abs(got-want) > want/10 {
			t.Errorf("%v has %v requests, want about %v", during, got, want)
		}
	}
}

func TestCapacityAgreesWithArithmetic(t *testing.T) {
	// One sequence at a time, of about ten 12 ms steps and a 6 ms prefill: two engines make 15.8 a second.
	g, err := newCapacityFinder(t.Context(), workload.Uniform{QuestionTokens: 90, OutputTokens: 10})
	if err != nil {
		t.Fatal(err)
	}
	if got, err := g.capacity(t.Context(), variant{speed: 1, sequences: 1}, standard.slo); err != nil || got < 15 || got > 16.5 {
		t.Errorf("the capacity is %v: %v", got, err)
	}
}

func TestARequestThatWasGivenUpCountsAsAMiss(t *testing.T) {
	s := streamResult{stream{class: interactive, workload: make(workload.Workload, 4)}, []result.Observation{{}, {End: result.Refused}, {Total: time.Minute}}}
	if got := s.inSLO(); got != 0.25 {
		t.Errorf("the share in SLO is %v", got)
	}
}

func TestAFigureThatCouldNotBeMeasuredMeetsNoTarget(t *testing.T) {
	if r := ratio("", math.Inf(1)).atLeast(1); *r.Met || r.target() != "≥ 1.00, MISSED" {
		t.Errorf("the target reads %q", r.target())
	}
}

func TestScenariosRunThroughTheRealProgram(t *testing.T) {
	dir := t.TempDir()
	program, file := filepath.Join(dir, "sluice"), filepath.Join(dir, "trace.csv")
	if output, err := exec.Command("go", "build", "-o", program, "../../cmd/sluice").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	rows := []byte("TIMESTAMP,ContextTokens,GeneratedTokens\n2024-01-01 00:00:00,9,1\n")
	for i := range 40 {
		rows = fmt.Appendf(rows, "2024-01-01 00:05:00.%03d,100,5\n", 20*i)
	}
	if err := os.WriteFile(file, rows, 0o600); err != nil {
		t.Fatal(err)
	}
	trace, err := workload.ReadTrace(file, 0)
	if err != nil {
		t.Fatal(err)
	}
	s := setting{Options{Trace: trace, Seed: 1, second: 20 * time.Millisecond}, variant{speed: 20}, 20}
	for _, scenario := range slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return s.name == "fairness" }) {
		t.Run(scenario.name, func(t *testing.T) {
			t.Parallel()
			p, err := scenario.plan(t.Context(), s)
			if err != nil {
				t.Fatal(err)
			}
			var runs [2]runResult
			for i := range runs {
				if runs[i], err = p.play(t.Context(), program, i > 0); err != nil {
					t.Fatal(err)
				}
			}
			report := Report{Rows: []scenarioRow{{Scenario: scenario.name}}}
			row := &report.Rows[0]
			row.fill(p, runs[0], runs[1])
			for i, team := range row.Sluice {
				if team.Requests != len(p.streams[i].workload) || team.Answered == 0 || row.Direct[i].Answered == 0 {
					t.Errorf("with the gateway %+v, and without %+v", team, row.Direct[i])
				}
			}
			if direct := row.Direct[0]; scenario.name == "mixed" && (row.Requests != 40 || direct.Failed == 0 || direct.Models[nextModel] == 0) {
				t.Errorf("of %d requests, the kill and the swap left %+v", row.Requests, direct)
			}
			var table strings.Builder
			if _, err := json.Marshal(report); err != nil || report.WriteTable(&table) != nil || !strings.Contains(table.String(), "in SLO") {
				t.Errorf("%v:\n%s", err, &table)
			}
		})
	}
}
