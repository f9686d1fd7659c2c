package messy

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/loadtest/workload"
)

func TestTheWitnessMissesALineThatWasDroppedOrChanged(t *testing.T) {
	w := workload.Agents{Conversations: 4}.Workload(1)
	body, err := json.Marshal(w[2].Prompt([]string{"Yes."}))
	if err != nil {
		t.Fatal(err)
	}
	checker := newLineChecker(w)
	if got := checker.check(body); got.Checked < 30 || got.Lost > 0 {
		t.Errorf("as it was sent: %+v", got)
	}
	if got := checker.check([]byte(strings.Replace(string(body), "Current time: 2026", "Current time: 2025", 1))); got.Lost != 1 {
		t.Errorf("with another clock: %+v", got)
	}
	if got := checker.check([]byte("{}")); got.Unknown != 1 {
		t.Errorf("with no messages: %+v", got)
	}
}

func TestSafeModeWinsBackHitsThroughTheRealProgram(t *testing.T) {
	program := filepath.Join(t.TempDir(), "sluice")
	if output, err := exec.Command("go", "build", "-o", program, "../../cmd/sluice").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	report, err := Run(t.Context(), Options{
		Sluice: program, Agents: workload.Agents{Conversations: 8}, Seeds: []uint64{1}, Modes: []string{"off", "safe"}, Replicas: 1, Speed: 200,
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range report.Rows {
		if row.Answered != row.Requests || row.Lines.Checked == 0 || row.Lines.Lost+row.Lines.Unknown > 0 {
			t.Fatalf("%+v", row)
		}
	}
	if off, safe := *report.Rows[1].OfTidy, *report.Rows[2].OfTidy; off >= safe || safe >= 1 {
		t.Errorf("of the tidy hit rate, off has %.2f and safe %.2f", off, safe)
	}
}
