package gpu

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-gateway/sluice/meter"
)

const (
	// sizeSlack lets a count of 0.43 stand for three sevenths.
	sizeSlack = 0.05
	// maxListed is how many devices a message names.
	maxListed = 8
)

// Selector chooses a replica's devices among an exporter's. The zero value takes them all.
type Selector struct {
	Indexes     []int
	MIGInstance meter.Opt[int]
	// These are patterns of [path.Match].
	Pod, Namespace, Host string
}

// Sample is what a replica's devices were doing at one time.
type Sample struct {
	Devices   []Device
	Model     string             // as the driver names it
	Field     string             // the exporter's field that Busy comes from
	Busy      float64            // from 0 to 1
	Bandwidth meter.Opt[float64] // the share of the memory's peak
	// Doubt is a warning that the sample may not cover all of the replica's GPUs. The sample is still used.
	Doubt string
}

// Sample returns the mean of the selected devices, weighted by their size. Count is the number of GPUs that the
// replica is configured to have.
func (s Selector) Sample(devices []Device, count float64) (Sample, error) {
	chosen := slices.DeleteFunc(slices.Clone(devices), func(d Device) bool { return !s.selects(d) })
	var size float64
	for _, d := range chosen {
		size += d.size()
	}
	switch {
	case len(chosen) == 0:
		return Sample{}, fmt.Errorf("no device fits its gpu settings; the exporter has %s", List(devices))
	case len(chosen) > max(1, len(s.Indexes)) && size > count+sizeSlack:
		return Sample{}, fmt.Errorf("%d devices fit its gpu settings, but its count is %.3g; raise that, or choose with indexes, mig_instance, pod or host among %s",
			len(chosen), count, List(chosen))
	}

	sample := Sample{Devices: chosen, Model: chosen[0].model, Bandwidth: meter.Some(0.0)}
	if size < count-sizeSlack {
		sample.Doubt = fmt.Sprintf("its gpu count is %.3g, but the exporter shows %.3g of them, which stand for all", count, size)
	}
	for _, d := range chosen {
		busy := d.busy()
		if !busy.Known {
			return Sample{}, fmt.Errorf("%s has no usable %s or %s, by these names or the newer ones; turn on the exporter's profiling metrics", d, engineActive, utilisation)
		}
		if sample.Field == "" || !d.engineActive.Known {
			sample.Field = busy.field
		}
		sample.Busy += busy.Value * d.size() / size
		sample.Bandwidth.Value += d.memoryActive.Value * d.size() / size
		sample.Bandwidth.Known = sample.Bandwidth.Known && d.memoryActive.Known
	}
	if !sample.Bandwidth.Known {
		sample.Bandwidth.Value = 0
	}
	return sample, nil
}

// TakesAny reports whether any of an exporter's devices is chosen.
func (s Selector) TakesAny(devices []Device) bool { return slices.ContainsFunc(devices, s.selects) }

// NotShown returns the error for a replica whose devices none of the exporters shows.
func (s Selector) NotShown(exporters int) error {
	if s.Pod == "" {
		return fmt.Errorf("none of the %d exporters shows a device that fits its gpu settings", exporters)
	}
	return fmt.Errorf("none of the %d exporters shows a device of the pod %s; check that the one on its node can be reached, and has DCGM_EXPORTER_KUBERNETES=true", exporters, s.Pod)
}

func (s Selector) selects(d Device) bool {
	runsThere := func(p pod) bool { return fits(s.Pod, p.name) && fits(s.Namespace, p.namespace) }
	return (len(s.Indexes) == 0 || slices.Contains(s.Indexes, d.index)) &&
		(!s.MIGInstance.Known || d.slice == strconv.Itoa(s.MIGInstance.Value)) &&
		(s.Pod == "" && s.Namespace == "" || slices.ContainsFunc(d.pods, runsThere)) &&
		fits(s.Host, d.host)
}

func fits(pattern, name string) bool {
	matched, _ := path.Match(pattern, name) // the configuration has checked it
	return matched || pattern == ""
}

// List names devices for a message.
func List(devices []Device) string {
	var names []string
	for _, d := range devices[:min(len(devices), maxListed)] {
		names = append(names, d.String())
	}
	if more := len(devices) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
