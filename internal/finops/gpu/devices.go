package gpu

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/sluice-gateway/sluice/meter"
)

const fieldPrefix = "DCGM_FI_"

// The names that the fields had before dcgm-exporter 4.9, less their prefix.
const (
	engineActive = "PROF_GR_ENGINE_ACTIVE"
	utilisation  = "DEV_GPU_UTIL"
	memoryActive = "PROF_DRAM_ACTIVE"
)

// field is what one of the exporter's series measures.
type field struct {
	measure string  // by its older name
	whole   float64 // the value of a device that is fully busy
}

// fields has both sets of names, since a new exporter with an old list of counters keeps the old ones.
var fields = map[string]field{
	engineActive: {engineActive, 1}, "PROF_GR_ENGINE_UTIL_RATIO": {engineActive, 1},
	utilisation: {utilisation, 100}, "DEV_GPU_UTIL_RATIO": {utilisation, 1},
	memoryActive: {memoryActive, 1}, "PROF_DRAM_UTIL_RATIO": {memoryActive, 1},
}

// reading is a share from 0 to 1, and the name of the field that gave it.
type reading struct {
	meter.Opt[float64]
	field string
}

// Device is a whole GPU, or a MIG slice of one, as an exporter shows it.
type Device struct {
	deviceID
	model, profile string
	pods           []pod // several, if it is time-sliced

	engineActive, utilisation, memoryActive reading
}

// deviceID tells one device from another. A UUID would not, since MIG slices have the UUID of their GPU.
type deviceID struct {
	host  string
	index int
	slice string // empty for a whole GPU
}

type pod struct{ namespace, name string }

// Parse reads an exporter's page. It goes line by line, since the exporter
// writes text as the value of a field that is not a number.
func Parse(page []byte) []Device {
	var devices []Device
	parser := expfmt.NewTextParser(model.UTF8Validation)
	for line := range bytes.Lines(page) {
		name := string(line[:max(bytes.IndexByte(line, '{'), 0)])
		field := strings.TrimPrefix(strings.ToUpper(name), fieldPrefix)
		if _, read := fields[field]; !read {
			continue
		}
		families, err := parser.TextToMetricFamilies(strings.NewReader(string(bytes.TrimSpace(line)) + "\n"))
		if err != nil {
			continue
		}
		for _, sample := range families[name].GetMetric() {
			devices = withSample(devices, field, sample)
		}
	}
	return withoutSlicedGPUs(devices)
}

func withSample(devices []Device, field string, sample *dto.Metric) []Device {
	index, err := strconv.Atoi(label(sample, "gpu"))
	if err != nil {
		return devices
	}
	at := deviceID{label(sample, "hostname"), index, label(sample, "GPU_I_ID")}
	i := slices.IndexFunc(devices, func(d Device) bool { return d.deviceID == at })
	if i < 0 {
		i, devices = len(devices), append(devices, Device{deviceID: at, model: label(sample, "modelName"), profile: label(sample, "GPU_I_PROFILE")})
	}
	d := &devices[i]
	// Behind Prometheus, the plain labels name the exporter's own pod.
	user := pod{label(sample, "exported_namespace", "pod_namespace", "namespace"), label(sample, "exported_pod", "pod_name", "pod")}
	if user.name != "" && !slices.Contains(d.pods, user) {
		d.pods = append(d.pods, user)
	}
	switch share := sample.GetUntyped().GetValue() / fields[field].whole; fields[field].measure {
	case engineActive:
		d.engineActive.raise(field, share)
	case memoryActive:
		d.memoryActive.raise(field, share)
	case utilisation:
		if d.slice == "" { // under MIG it is 0 whatever the load
			d.utilisation.raise(field, share)
		}
	}
	return devices
}

// label returns the first of some labels that has a value. Versions differ in their letter case.
func label(sample *dto.Metric, names ...string) string {
	for _, name := range names {
		for _, l := range sample.GetLabel() {
			if strings.EqualFold(l.GetName(), name) && l.GetValue() != "" {
				return l.GetValue()
			}
		}
	}
	return ""
}

// raise keeps the highest of a device's samples. With time-slicing there is one for each pod, which may show all
// of the load or a part. DCGM writes a missing value as a huge number, which is ignored.
func (r *reading) raise(field string, share float64) {
	const overshoot = 1.01 // a profiling ratio is of two counters, read a moment apart
	if share >= 0 && share <= overshoot {
		*r = reading{meter.Some(max(r.Value, min(share, 1))), cmp.Or(r.field, field)}
	}
}

// withoutSlicedGPUs drops each GPU whose slices are listed too.
func withoutSlicedGPUs(devices []Device) []Device {
	return slices.DeleteFunc(slices.Clone(devices), func(whole Device) bool {
		return whole.slice == "" && slices.ContainsFunc(devices, func(d Device) bool {
			return d.slice != "" && d.host == whole.host && d.index == whole.index
		})
	})
}

// size returns how much of a GPU the device is.
func (d Device) size() float64 {
	var units uint8
	if _, err := fmt.Sscanf(d.profile, "%dg.", &units); err != nil || units == 0 {
		return 1
	}
	if t, _ := Lookup(d.model); t.Name == "A30" || t.Name == "RTX-PRO-6000" {
		return float64(units) / 4
	}
	return float64(units) / 7
}

// busy prefers the profiling field, which is the more exact.
func (d Device) busy() reading {
	if d.engineActive.Known {
		return d.engineActive
	}
	return d.utilisation
}

// String names the device in the terms of the settings that would choose it.
func (d Device) String() string {
	name := "GPU " + strconv.Itoa(d.index)
	if d.slice != "" {
		name += " MIG instance " + d.slice
	}
	details := []string{cmp.Or(d.model, "unnamed")}
	if d.profile != "" {
		details = append(details, d.profile)
	}
	if d.host != "" {
		details = append(details, "host "+d.host)
	}
	for _, p := range d.pods {
		details = append(details, "pod "+p.namespace+"/"+p.name)
	}
	return name + " (" + strings.Join(details, ", ") + ")"
}
