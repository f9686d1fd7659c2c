package config

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/finops/gpu"
	"github.com/sluice-gateway/sluice/meter"
)

func TestGPUSettingsAreShared(t *testing.T) {
	c := mustParse(t, `
models:
  a:
    backends:
      - "http://one:8000"
      - url: http://two:8000
        gpu: {type: Gaudi3, bandwidth_gb_per_s: 3700, count: 3/7, mig_instance: 0, pod: "a-*", dcgm: "http://two:9400/", interval: 30s}
  b:
    backends:
      - url: http://one:8000
        gpu: {type: h100 sxm5, usd_per_hour: $2.50, purchase: On Demand, dcgm: One, indexes: [3, 2]}
`)
	assertEqual(t, "warnings", c.Warnings, nil)
	assertEqual(t, "one", c.Models[0].Backends[0].GPU, &GPU{
		Type: gpu.Type{Name: "H100-SXM", PeakGBs: 3350}, Count: 2, PerGPUHour: new(meter.USD(2.5e9)), Purchase: "on-demand",
		DCGM: "http://one:9400/metrics", Interval: 5 * time.Second, Devices: gpu.Selector{Indexes: []int{2, 3}},
	})
	assertEqual(t, "two", c.Models[0].Backends[1].GPU, &GPU{
		Type: gpu.Type{Name: "Gaudi3", PeakGBs: 3700}, Count: 3.0 / 7, Purchase: "on-demand",
		DCGM: "http://two:9400/metrics", Interval: 30 * time.Second, Devices: gpu.Selector{MIGInstance: meter.Some(0), Pod: "a-*"},
	})
}

func TestGPUMistakes(t *testing.T) {
	const at = "f.yaml:2: models.a.backends[0].gpu"
	for settings, want := range map[string]string{
		`H100`:                        at + " is not a mapping",
		`{}`:                          at + " is empty",
		`{count: 0}`:                  at + ".count is not a number of GPUs",
		`{count: 1/0}`:                at + ".count is not a number of GPUs",
		`{usd_per_hour: -1}`:          at + ".usd_per_hour is not a price",
		`{purchase: rented}`:          at + ".purchase is not a known choice",
		`{bandwidth_gb_per_s: 3.35}`:  at + ".bandwidth_gb_per_s is not a bandwidth",
		`{dcgm: "ftp://n"}`:           at + ".dcgm is malformed",
		`{dcgm: "http://u:secret@n"}`: at + ".dcgm holds credentials",
		`{dcgm: n, interval: 10ms}`:   at + ".interval is out of range",
		`{dcgm: n, indexes: [1, 1]}`:  at + ".indexes[1] repeats an index",
		`{dcgm: n, pod: "a["}`:        at + ".pod is not a name or a pattern",
		`{dcgm: n, mig_instance: 1}`:  at + " has a mig_instance but no count",
		`{cont: 2}`:                   `f.yaml:2: unknown key "cont" in models.a.backends[0].gpu; did you mean "count"?`,
		"{count: 1}}]}\n  b: {backends: [{url: \"http://one\", gpu: {count: 2}": "f.yaml:3: models.b.backends[0].gpu differs from line 2",
	} {
		_, err := Parse("f.yaml", []byte("models:\n  a: {backends: [{url: \"http://one\", gpu: "+settings+"}]}\n"), Overrides{})
		if err == nil {
			t.Errorf("%s was accepted", settings)
			continue
		}
		assertLines(t, err.Error(), want)
	}
}

func TestGPUWarnings(t *testing.T) {
	c := mustParse(t, `models:
  a:
    backends:
      - {url: "http://a", gpu: {type: A100, dcgm: n}}
      - {url: "http://b", gpu: {dcgm: n}}
      - {url: "http://c", gpu: {pod: p}}
      - {url: "http://d", engine: openai, gpu: {count: 1}}
`)
	assertLines(t, strings.Join(c.Warnings, "\n"),
		"f.yaml:4: models.a.backends[0].gpu.type is not a built-in type",
		"f.yaml:5: models.a.backends[1].gpu takes the same devices as line 4",
		"f.yaml:6: models.a.backends[2].gpu.pod has no effect without an exporter",
		"f.yaml:7: models.a.backends[3].gpu has no effect")
}
