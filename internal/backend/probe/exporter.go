package probe

import (
	"context"
	"fmt"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/finops/gpu"
)

// Try matches a backend to its GPUs. The backend can serve without it, so nothing is a Failure.
func (e *Exporters) Try(ctx context.Context, settings *config.GPU) Finding {
	var sample gpu.Sample
	devices, err := e.devicesOf(ctx, settings)
	if err == nil {
		sample, err = settings.Devices.Sample(devices, settings.Count)
	}
	if err != nil {
		return found(Warning, "its busy time will be estimated, as %v", err)
	}
	matched := fmt.Sprintf("matched %s; %.0f%% busy by %s", gpu.List(sample.Devices), 100*sample.Busy, sample.Field)
	shown, shownKnown := gpu.Lookup(sample.Model)
	configured, configuredKnown := gpu.Lookup(settings.Type.Name)
	switch {
	case sample.Doubt != "":
		return found(Warning, "%s; %s", matched, sample.Doubt)
	case shownKnown && configuredKnown && shown != configured:
		return found(Warning, "%s; its type is set to %s, but these are %s", matched, configured.Name, shown.Name)
	case !sample.Bandwidth.Known:
		return found(Warning, "%s; without PROF_DRAM_ACTIVE its use of bandwidth is not known; turn on the exporter's profiling metrics", matched)
	}
	return found(OK, "%s", matched)
}
