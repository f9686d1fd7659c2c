package telemetry

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
)

// locator finds which of a replica's possible exporters has its devices.
type locator struct {
	settings   *config.GPU
	candidates []*exporter
	problem    error // why there are no candidates

	home     *exporter // the exporter that last showed the devices
	searched time.Time
}

func newLocator(settings *config.GPU, exporters map[string]*exporter) locator {
	addresses, err := settings.Exporters()
	l := locator{settings: settings, problem: cmp.Or(err, errNoExporter)}
	for _, address := range addresses {
		l.candidates = append(l.candidates, exporters[address])
	}
	return l
}

// exporter returns the one that has the devices. It searches the candidates only
// if the devices have moved, and then at most once in each sampling interval.
func (l *locator) exporter(now time.Time) (*exporter, error) {
	switch len(l.candidates) {
	case 0:
		return nil, l.problem
	case 1:
		return l.candidates[0], nil
	}
	shows := func(e *exporter) bool { return l.settings.Devices.TakesAny(e.last.Load().devices) }
	if (l.home == nil || !shows(l.home)) && now.Sub(l.searched) >= l.settings.Interval {
		l.searched = now
		if i := slices.IndexFunc(l.candidates, shows); i >= 0 {
			l.home = l.candidates[i]
		}
	}
	if l.home == nil {
		return nil, l.settings.Devices.NotShown(len(l.candidates))
	}
	return l.home, nil
}

// inherit starts from the exporter that had the devices under the replica's previous settings.
func (l *locator) inherit(before locator) {
	if slices.Contains(l.candidates, before.home) {
		l.home = before.home
	}
}
