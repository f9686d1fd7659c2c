package main

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/sluice-gateway/sluice/internal/backend/probe"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/status"
)

// probeExporters tries the exporter of each replica that has one.
func probeExporters(ctx context.Context, w io.Writer, cfg *config.Config) {
	var exporters probe.Exporters
	tried := map[config.URL]bool{}
	for _, model := range cfg.Models {
		for _, backend := range model.Backends {
			if backend.GPU == nil || backend.GPU.DCGM == "" || tried[backend.URL] {
				continue
			}
			tried[backend.URL] = true
			finding := exporters.Try(ctx, backend.GPU)
			fmt.Fprintf(w, "%s: the GPUs of %s: %s\n", finding.Severity, backend.Name, printable(finding.Text))
		}
	}
}

func printTelemetry(w io.Writer, backends []status.Backend) {
	for _, b := range backends {
		if b.Telemetry == nil {
			continue
		}
		fmt.Fprintf(w, "  %s: %s\n", b.Name, printable(describeTelemetry(b.Telemetry)))
		if b.Telemetry.Problem != "" {
			fmt.Fprintf(w, "  %s: %s\n", b.Name, printable(b.Telemetry.Problem))
		}
	}
}

func describeTelemetry(t *status.Telemetry) string {
	var text string
	if t.GPUs > 0 {
		text = fmt.Sprintf("%.4g × %s, ", t.GPUs, cmp.Or(t.GPUType, "GPU"))
	}
	switch {
	case t.Busy == nil:
		return text + "not sampled yet"
	case t.Source == status.FromRequests:
		return text + fmt.Sprintf("%.0f%% busy, estimated from its requests", 100**t.Busy)
	}
	text += fmt.Sprintf("%.0f%% busy by DCGM's %s", 100**t.Busy, t.Field)
	if t.Bandwidth != nil {
		text += fmt.Sprintf(", %.0f%% of bandwidth", 100**t.Bandwidth)
	}
	return text
}
