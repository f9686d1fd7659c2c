package probe

import (
	"context"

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
