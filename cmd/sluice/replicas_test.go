package main

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/testkit/dnstest"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

func TestDrainAndRestore(t *testing.T) {
	t.Parallel()
	finish := make(chan struct{})
	backend := gatewaytest.Scripted(t, "vllm", func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-finish:
			fmt.Fprint(w, `{"choices":[{"message":{"content":"Hi"},"finish_reason":"stop"}]}`)
		case <-r.Context().Done():
		}
	})
	g := gatewaytest.Start(t, `{admin: {tokens: [{name: ana, role: operator, token: op}, {role: viewer, token: view}]},
		models: {m: {backends: [{url: %q, name: gpu-1}]}}}`, backend.URL)
	t.Cleanup(func() { close(finish) })
	as := func(token string, args ...string) []string {
		return append(args, "--admin", g.AdminURL, "--token", token)
	}
	wantText(t, sluice(t, "ready", "--admin", g.AdminURL), "ready")
	_, log := exits(t, exitFailure, "ready", "--admin", g.URL)
	wantText(t, log, "check --admin")
	_, log = exits(t, exitFailure, as("view", "drain", "gpu-1")...)
	wantText(t, log, "needs an operator's")
	_, log = exits(t, exitFailure, as("op", "drain", "gpu-2")...)
	wantText(t, log, `There is no backend "gpu-2". Choose from: gpu-1.`)

	go g.Post("/v1/chat/completions", `{"model":"m","messages":[{"role":"user","content":"Hello"}]}`)
	gatewaytest.Eventually(t, "a request is in flight", func() bool { return len(backend.Requests()) == 1 })
	waited := make(chan string)
	go func() {
		var out strings.Builder
		code := run(t.Context(), as("op", "drain", "gpu-1", "--wait", "--reason", "bad fan"), testEnvironment(&out, &out))
		waited <- fmt.Sprint(out.String(), "exit ", code)
	}()
	gatewaytest.Eventually(t, "it is drained", func() bool { return g.Status().Models[0].Backends[0].Drain != nil })
	wantText(t, sluice(t, as("view", "status")...), "up, DRAINED", "gpu-1: drained by ana at ", "(bad fan); 1 still in flight")
	finish <- struct{}{}
	wantText(t, <-waited, "with 1 request in flight", "WARNING: m has no usable replica", "has finished its requests", "exit 0")

	wantText(t, sluice(t, as("op", "restore", "gpu-1")...), "gpu-1 is restored")
	wantText(t, sluice(t, as("view", "audit", "--kind", "drain")...), "leaves no usable replica of m. Reason: bad fan", "gpu-1 was restored")
}

const cluster = `
dns: {server: %q, interval: 20ms}
models:
  sim:
    backends:
      - url: http://vllm.test:%s
        name: v
        discover: true
        gpu: {dcgm: "dcgm.test:%s", discover: true, interval: 1s}
`

// startCluster runs three pods on two nodes. The pod vllm-N is at 127.0.0.(N+2), and its GPU is (N+1)0% busy.
func startCluster(t *testing.T) (yaml string, dns *dnstest.Server, readings *atomic.Int32) {
	dns, readings = dnstest.Start(t), new(atomic.Int32)
	ips, nodes := []string{"127.0.0.2", "127.0.0.3", "127.0.0.4"}, []string{"127.0.1.1", "127.0.1.2"}
	engines, enginePort := gatewaytest.ListenAlike(t, ips...)
	for i, listener := range engines {
		backend, _ := gatewaytest.Simulated(t, engine.Config{Speed: 100})
		gatewaytest.ServerOn(t, listener, backend.Config.Handler).Start()
		dns.SetReverse(ips[i], fmt.Sprintf("vllm-%d.vllm.serving.svc.cluster.local", i))
	}
	exporters, exporterPort := gatewaytest.ListenAlike(t, nodes...)
	for node, pods := range [][]int{{0, 2}, {1}} {
		gatewaytest.ServerOn(t, exporters[node], http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			readings.Add(1)
			const line = "DCGM_FI_DEV_GPU_UTIL{gpu=\"%d\",Hostname=\"node-%d\",namespace=%q,pod=\"vllm-%d\"} %d\n"
			for index, pod := range pods {
				fmt.Fprintf(w, line, index, node, "serving", pod, 10*(pod+1))
			}
			fmt.Fprintf(w, line, 7, node, "another", 1, 99)
		})).Start()
	}
	dns.Set("vllm.test", ips...)
	dns.Set("dcgm.test", nodes...)
	return fmt.Sprintf(cluster, dns.Addr, enginePort, exporterPort), dns, readings
}

func TestEachDiscoveredReplicaGetsItsOwnPodsGPUs(t *testing.T) {
	t.Parallel()
	yaml, dns, _ := startCluster(t)
	dns.Set("vllm.test", "127.0.0.2")
	g := gatewaytest.Start(t, "%s", yaml)
	dns.Set("vllm.test", "127.0.0.2", "127.0.0.3", "127.0.0.4")
	gatewaytest.Eventually(t, "all three are sampled", func() bool {
		sampled := 0
		for _, b := range g.Status().Models[0].Backends {
			if b.Telemetry != nil && b.Telemetry.Source == status.FromDCGM {
				sampled++
			}
		}
		return sampled == 3
	})
	wantText(t, sluice(t, "status", "--admin", g.AdminURL), "discovery: vllm.test has 3 addresses",
		"v@127.0.0.2: 1 × GPU, 10% busy", "v@127.0.0.3: 1 × GPU, 20% busy", "v@127.0.0.4: 1 × GPU, 30% busy")
}

func TestProbeOfDiscoveredReplicas(t *testing.T) {
	t.Parallel()
	yaml, dns, readings := startCluster(t)
	file := writeConfig(t, "%s", yaml)
	wantText(t, sluice(t, "check", "--probe", "--config", file), "ok: vllm.test has 3 addresses", "ok: sim on v@127.0.0.4",
		"the GPUs of v@127.0.0.3: matched GPU 0 (unnamed, host node-1, pod serving/vllm-1)")
	if n := readings.Load(); n != 2 {
		t.Errorf("two exporters were read %d times", n)
	}

	dns.Fail(true)
	wantText(t, sluice(t, "check", "--config", file), "is valid")
	out, _ := exits(t, exitFailure, "check", "--probe", "--config", file)
	wantText(t, out, "failed: vllm.test CAN'T BE LOOKED UP")
}
