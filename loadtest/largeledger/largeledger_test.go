package largeledger

import (
	"log/slog"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestASmallLedgerThroughTheRealProgram(t *testing.T) {
	program := filepath.Join(t.TempDir(), "sluice")
	if output, err := exec.Command("go", "build", "-o", program, "../../cmd/sluice").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	report, err := Run(t.Context(), Options{
		Sluice: program, DataDir: filepath.Join(t.TempDir(), "data"), Records: 200, Zone: "Asia/Kolkata", Export: "csv", Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	if report.Records != 200 || len(report.Reports) != len(reports) || report.Export.Bytes < 200*100 || report.Busy.Failed > 0 {
		t.Errorf("%+v", report)
	}
	var table strings.Builder
	if err := report.WriteTable(&table); err != nil || !strings.Contains(table.String(), "200 made-up records") {
		t.Errorf("%s: %v", &table, err)
	}
}
