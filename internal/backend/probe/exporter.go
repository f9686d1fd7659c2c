package probe

import (
	"context"
	"fmt"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/finops/gpu"
)

// Exporters tries dcgm-exporters, and reads each only once. Its zero value is ready for use.
type Exporters struct{ pages map[string]page }

type page struct {
	devices []gpu.Device
	err     error
}

// devicesOf returns all the devices of the exporter that has a replica's.
func (e *Exporters) devicesOf(ctx context.Context, settings *config.GPU) ([]gpu.Device, error) {
	addresses, err := settings.Exporters()
	if err != nil {
		return nil, err
	}
	for _, address := range addresses {
		if p := e.read(ctx, address); len(addresses) == 1 || settings.Devices.TakesAny(p.devices) {
			return p.devices, p.err
		}
	}
	return nil, settings.Devices.NotShown(len(addresses))
}

func (e *Exporters) read(ctx context.Context, address string) page {
	p, known := e.pages[address]
	if !known {
		if e.pages == nil {
			e.pages = map[string]page{}
		}
		p.devices, p.err = gpu.Scrape(ctx, gpu.NewClient(), address)
		e.pages[address] = p
	}
	return p
}

// Try matches a backend to its GPUs. A backend can serve without GPU samples, so the worst finding is a Warning.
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
