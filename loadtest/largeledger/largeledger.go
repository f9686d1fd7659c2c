// Package largeledger measures reports and an export over a large ledger, through
// the real program, while it serves requests.
package largeledger

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/loadtest/engine"
	"github.com/sluice-gateway/sluice/loadtest/internal/child"
	"github.com/sluice-gateway/sluice/loadtest/internal/rig"
)

// Options say what to measure.
type Options struct {
	Sluice  string
	DataDir string // filled unless it exists, and kept
	Records int
	Zone    string
	Export  string // the export's format, or none
	Log     *slog.Logger
}

// Report is what was measured.
type Report struct {
	Records int            `json:"records"` // as the ledger counts them
	Reports []timedCommand `json:"reports"`
	Export  exportCost     `json:"export"`
	// Calls to the gateway, before the reports and during them and the export.
	Quiet callTimes `json:"calls_before"`
	Busy  callTimes `json:"calls_meanwhile"`
}

// timedCommand is a command's wall time, over its runs.
type timedCommand struct {
	Command string  `json:"command"`
	Median  float64 `json:"median_seconds"`
	Slowest float64 `json:"slowest_seconds"`
}

// exportCost is what exporting every record took. Memory is the peak resident size, and 0 where the system does not tell.
type exportCost struct {
	Seconds      float64 `json:"seconds"`
	Bytes        int64   `json:"bytes"`
	CommandBytes int64   `json:"command_memory_bytes"`
	GatewayBytes int64   `json:"gateway_memory_bytes"`
}

const runsOfAReport = 5

var reports = []string{"usage --by team,model,week", "usage --by team,month", "usage --by team,day", "usage --by tag:feature,month", "misses"}

// Run fills the ledger if need be, and measures.
func Run(ctx context.Context, o Options) (*Report, error) {
	program, err := child.FindSluice(o.Sluice)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(o.DataDir); err != nil {
		if err := fill(ctx, o.DataDir, o.Records, o.Log); err != nil {
			return nil, fmt.Errorf("fill the ledger (remove %s before the next run): %w", o.DataDir, err)
		}
	}
	servers := rig.Rig{DataDir: o.DataDir}
	defer servers.Close()
	engines, err := servers.Engines(ctx, 1, engine.Config{Speed: 100}, nil)
	if err != nil {
		return nil, err
	}
	gateway, err := servers.Sluice(ctx, program, fmt.Sprintf("timezone: %q\nmodels: {sim: {backends: [%q]}}\n", o.Zone, engines[0]))
	if err != nil {
		return nil, err
	}

	r, sluice := new(Report), commandLine{program, gateway.AdminURL}
	r.Quiet, _ = callingWhile(ctx, gateway.URL, func() error { time.Sleep(time.Second); return nil })
	r.Busy, err = callingWhile(ctx, gateway.URL, func() error {
		if err := r.timeReports(ctx, sluice); err != nil || o.Export == "none" {
			return err
		}
		o.Log.Info("exporting", "records", r.Records)
		return r.Export.measure(ctx, sluice, o.Export)
	})
	r.Export.GatewayBytes = peakMemory(gateway.Pid)
	return r, err
}

func (r *Report) timeReports(ctx context.Context, sluice commandLine) error {
	for i, report := range reports {
		var out bytes.Buffer
		var seconds []float64
		for range runsOfAReport {
			out.Reset()
			took, _, err := sluice.run(ctx, "report "+report+" --format json", &out)
			if err != nil {
				return err
			}
			seconds = append(seconds, took.Seconds())
		}
		slices.Sort(seconds)
		r.Reports = append(r.Reports, timedCommand{"report " + report, seconds[len(seconds)/2], slices.Max(seconds)})
		if i == 0 {
			var usage struct{ Total struct{ Requests int } }
			if err := json.Unmarshal(out.Bytes(), &usage); err != nil {
				return err
			}
			r.Records = usage.Total.Requests
		}
	}
	return nil
}

func (e *exportCost) measure(ctx context.Context, sluice commandLine, format string) error {
	took, memory, err := sluice.run(ctx, "export records --format "+format, e)
	e.Seconds, e.CommandBytes = took.Seconds(), memory
	return err
}

// Write counts what is exported.
func (e *exportCost) Write(p []byte) (int, error) {
	e.Bytes += int64(len(p))
	return len(p), nil
}

type commandLine struct{ program, adminURL string }

// run runs a command over the quarter, and returns its time and its peak memory.
func (c commandLine) run(ctx context.Context, args string, out io.Writer) (took time.Duration, memory int64, err error) {
	period := []string{"--admin", c.adminURL, "--from", quarterStart.Format(time.RFC3339), "--to", quarterEnd.Format(time.RFC3339)}
	cmd := exec.CommandContext(ctx, c.program, append(strings.Fields(args), period...)...)
	var complaint bytes.Buffer
	cmd.Stdout, cmd.Stderr = out, &complaint
	started := time.Now()
	if err := cmd.Start(); err != nil {
		return 0, 0, err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for tick := time.Tick(100 * time.Millisecond); ; {
		select {
		case <-tick:
			memory = max(memory, peakMemory(cmd.Process.Pid))
		case err := <-ended:
			if err != nil {
				err = fmt.Errorf("sluice %s: %w: %.300s", args, err, complaint.Bytes())
			}
			return time.Since(started), memory, err
		}
	}
}

func peakMemory(pid int) int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // only Linux has it
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	_, _ = fmt.Sscan(line, &kibibytes)
	return kibibytes << 10
}
