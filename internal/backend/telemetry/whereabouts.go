package telemetry

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
)

// whereabouts finds which of a replica's possible exporters has its devices.
type whereabouts struct {
	settings   *config.GPU
	candidates []*exporter
	problem    error // why there are none

	home     *exporter // where they were last seen
	searched time.Time
}

func newWhereabouts(settings *config.GPU, exporters map[string]*exporter) whereabouts {
	addresses, err := settings.Exporters()
	w := whereabouts{settings: settings, problem: cmp.Or(err, errNoExporter)}
	for _, address := range addresses {
		w.candidates = append(w.candidates, exporters[address])
	}
	return w
}

// exporter goes through them all only if the devices are not where they were, and then once in an interval.
func (w *whereabouts) exporter(now time.Time) (*exporter, error) {
	switch len(w.candidates) {
	case 0:
		return nil, w.problem
	case 1:
		return w.candidates[0], nil
	}
	shows := func(e *exporter) bool { return w.settings.Devices.TakesAny(e.last.Load().devices) }
	if (w.home == nil || !shows(w.home)) && now.Sub(w.searched) >= w.settings.Interval {
		w.searched = now
		if i := slices.IndexFunc(w.candidates, shows); i >= 0 {
			w.home = w.candidates[i]
		}
	}
	if w.home == nil {
		return nil, w.settings.Devices.NotShown(len(w.candidates))
	}
	return w.home, nil
}

// recall starts from where the devices were under the replica's last settings.
func (w *whereabouts) recall(before whereabouts) {
	if slices.Contains(w.candidates, before.home) {
		w.home = before.home
	}
}
