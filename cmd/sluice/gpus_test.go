package main

import (
	"slices"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

const gpuFleet = `
models:
  big: {backends: [{url: %[1]q, name: sampled, gpu: {count: 2, usd_per_hour: 2, purchase: spot, dcgm: "%[1]s/dcgm/metrics"}}]}
  twin: {backends: [%[1]q]}
  small: {backends: [{url: %[2]q, name: unsampled, gpu: {type: L4, dcgm: "%[2]s/nothing"}}]}
  bought: {backends: [{url: %[3]q, name: provider, engine: openai, model: sim}]}
`

func startGPUFleet(t *testing.T) *gatewaytest.Gateway {
	sampled, _ := gatewaytest.Simulated(t, engine.Config{GPUs: 2})
	unsampled, _ := gatewaytest.Simulated(t, engine.Config{Speed: 100})
	provider, _ := gatewaytest.Simulated(t, engine.Config{Speed: 100})
	return gatewaytest.Start(t, gpuFleet, sampled.URL, unsampled.URL, provider.URL)
}

// hoursByBackend joins each backend's hours, since a test may run over the end of one.
func hoursByBackend(t *testing.T, dataDir string) map[string]fleetdata.ReplicaHour {
	t.Helper()
	reader, err := ledger.OpenReader(dataDir)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	hours, err := fleetdata.ReplicaHours.Between(t.Context(), reader.DB(), time.Time{}, time.Time{})
	if err != nil {
		t.Fatal(err)
	}
	sums := map[string]fleetdata.ReplicaHour{}
	for _, hour := range hours {
		sums[hour.Backend] = sums[hour.Backend].Plus(hour)
	}
	return sums
}

func TestTrafficBecomesHourlyFacts(t *testing.T) {
	t.Parallel()
	g := startGPUFleet(t)
	gatewaytest.Eventually(t, "the ledger has samples of the work", func() bool {
		for _, model := range []string{"big", "small", "bought"} {
			ask(t, g, "any", model)
		}
		hour := hoursByBackend(t, g.DataDir)["sampled"]
		return hour.Busy.Used > 0 && hour.Bandwidth.Used > 0 && hour.KVUse.Seen > 0 && hour.DecodePerToken > 0
	})
	wantText(t, sluice(t, "status", "--admin", g.AdminURL), "sampled: 2 × H100-SXM, ", "% busy by DCGM's PROF_GR_ENGINE_ACTIVE",
		"unsampled: 1 × L4, ", "estimated from its requests", "unsampled: its exporter can't be read: it answered with status 404")
	g.Shutdown(t.Context())

	hours := hoursByBackend(t, g.DataDir)
	sampled, unsampled := hours["sampled"], hours["unsampled"]
	if len(hours) != 2 {
		t.Errorf("want hours of two backends: %+v", hours)
	}
	if !slices.Equal(sampled.Models, []string{"big", "twin"}) || sampled.GPUs != 2 || *sampled.PerGPUHour != 2e9 || sampled.Purchase != fleetdata.Spot ||
		sampled.PeakGBs != 3350 || sampled.Busy.Seen+sampled.Worked.Seen != sampled.Allocated || sampled.InService == 0 || sampled.PrefillPerToken == 0 {
		t.Errorf("sampled: %+v", sampled)
	}
	if unsampled.Busy.Seen != 0 || unsampled.Worked.Seen != unsampled.Allocated || unsampled.Worked.Used == 0 || unsampled.PerGPUHour != nil {
		t.Errorf("unsampled: %+v", unsampled)
	}

	g = g.Restart()
	g.WriteConfig("models: {big: {backends: [{url: %q, name: renamed}]}}", g.Config().Models[0].Backends[0].URL)
	if err := g.Reload(); err != nil {
		t.Fatal(err)
	}
	g.Shutdown(t.Context())
	hours = hoursByBackend(t, g.DataDir)
	if again := hours["unsampled"]; again.Allocated <= unsampled.Allocated || again.Worked.Used != unsampled.Worked.Used || hours["renamed"].Allocated == 0 {
		t.Errorf("after a restart and a reload: %+v", hours)
	}
}

func TestProbeNamesTheDevices(t *testing.T) {
	t.Parallel()
	wantText(t, sluice(t, "check", "--probe", "--config", startGPUFleet(t).ConfigFile),
		"ok: the GPUs of sampled: matched GPU 0 (NVIDIA H100 80GB HBM3, host sim), GPU 1 (",
		"warning: the GPUs of unsampled: its busy time will be estimated, as its exporter can't be read")
}
