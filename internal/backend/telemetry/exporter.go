package telemetry

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/clock"

	"github.com/sluice-gateway/sluice/internal/finops/gpu"
)

var (
	errUnread = errors.New("its exporter has not answered yet")
	errStale  = errors.New("its exporter's last answer is too old")
)

// exporter is one dcgm-exporter, which is read once for all the replicas that use it.
type exporter struct {
	address  string
	interval time.Duration      // the shortest that any of those replicas asks for
	stop     context.CancelFunc // nil until it runs
	last     atomic.Pointer[reading]
}

type reading struct {
	at      time.Time
	devices []gpu.Device
	err     error
}

// exportersOf returns the replicas' exporters. Those that were there before keep their last reading.
func exportersOf(replicas []Replica, before map[string]*exporter) map[string]*exporter {
	exporters := map[string]*exporter{}
	for _, r := range replicas {
		addresses, _ := r.GPU.Exporters() // its watch says why it has none
		for _, address := range addresses {
			e := exporters[address]
			if e == nil {
				e = &exporter{address: address, interval: r.GPU.Interval}
				e.last.Store(&reading{err: errUnread})
				if old := before[address]; old != nil {
					e.last.Store(old.last.Load())
				}
				exporters[address] = e
			}
			e.interval = min(e.interval, r.GPU.Interval)
		}
	}
	return exporters
}

func (e *exporter) run(ctx context.Context, c clock.Clock, client *http.Client, log *slog.Logger) {
	page, _, _ := strings.Cut(e.address, "?") // the query may hold a secret
	for started := c.Now(); ; {
		asked := c.Now()
		devices, err := gpu.Scrape(ctx, client, e.address)
		if ctx.Err() != nil {
			return
		}
		before := e.last.Swap(&reading{c.Now(), devices, err})
		switch wasFailing := before.err != nil && !errors.Is(before.err, errUnread); {
		case err != nil && !wasFailing:
			log.Warn("no GPU samples, so busy time is estimated", "exporter", page, "problem", err)
		case err == nil && wasFailing:
			log.Info("GPU samples are back", "exporter", page)
		}
		rest := e.interval
		if asked.Sub(started) < eagerFor {
			rest = tick
		}
		if !clock.Sleep(ctx, rest-c.Now().Sub(asked)) {
			return
		}
	}
}

// devices returns the last reading, if it is recent enough to represent the whole time between from and to.
func (e *exporter) devices(from, to time.Time) ([]gpu.Device, error) {
	last, reach := e.last.Load(), e.interval+2*tick
	if last.err == nil && (to.Sub(last.at) > reach || last.at.Sub(from) > reach) {
		return nil, errStale
	}
	return last.devices, last.err
}
