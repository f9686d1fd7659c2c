package discovery

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/testkit/dnstest"
)

type rig struct {
	Finder
	t   *testing.T
	dns *dnstest.Server
	cfg *config.Config
}

func start(t *testing.T, backend string) *rig {
	t.Parallel()
	r := &rig{t: t, dns: dnstest.Start(t)}
	var err error
	if r.cfg, err = config.Parse("f.yaml", fmt.Appendf(nil, "{dns: {server: %q}, models: {m: {backends: [%s]}}}", r.dns.Addr, backend), config.Overrides{}); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *rig) look(wantChange bool) []*config.Backend {
	r.t.Helper()
	if changed := r.Resolve(r.t.Context(), r.cfg, slog.New(slog.DiscardHandler)); changed != wantChange {
		r.t.Fatalf("changed is %t, with %+v", changed, r.Describe())
	}
	return r.Expand(r.cfg).Models[0].Backends
}

func wantReplicas(t *testing.T, backends []*config.Backend, want ...string) {
	t.Helper()
	var got []string
	for _, b := range backends {
		got = append(got, b.Name+" "+b.URL.String())
	}
	if !slices.Equal(got, want) {
		t.Errorf("the replicas are %q, want %q", got, want)
	}
}

func TestAnswersAreBelievedAndFailuresAreNot(t *testing.T) {
	r := start(t, `{url: "http://vllm.test:8000", name: v, discover: true}`)
	wantReplicas(t, r.look(false))

	both := []string{"v@127.0.0.2 http://127.0.0.2:8000/v1", "v@127.0.0.3 http://127.0.0.3:8000/v1"}
	r.dns.Set("vllm.test", "127.0.0.3", "127.0.0.2", "::1")
	wantReplicas(t, r.look(true), both...)
	r.dns.Set("vllm.test", "127.0.0.2", "127.0.0.3", "127.0.0.2")
	r.look(false)

	r.dns.Fail(true)
	wantReplicas(t, r.look(false), both...)
	if lookup := r.Describe()[0]; lookup.Problem == "" || lookup.Addresses != 2 {
		t.Errorf("after a failure the lookup is %+v", lookup)
	}

	r.dns.Fail(false)
	r.dns.Set("vllm.test", "::1")
	wantReplicas(t, r.look(true), "v@::1 http://[::1]:8000/v1")
	r.dns.Set("vllm.test")
	wantReplicas(t, r.look(true))
	if lookup := r.Describe()[0]; lookup.Problem != "" {
		t.Errorf("after an answer the lookup is %+v", lookup)
	}
}

const sampled = `{url: "http://vllm.test:8000", discover: true, gpu: {dcgm: dcgm.test, discover: true}}`

func TestEachReplicaIsPlacedByItsAddressOrItsPod(t *testing.T) {
	r := start(t, sampled)
	r.dns.Set("vllm.test", "127.0.0.2", "127.0.0.3", "127.0.0.4", "127.0.0.5")
	r.dns.Set("dcgm.test", "127.0.0.2", "127.0.0.9")
	r.dns.SetReverse("127.0.0.3", "vllm-7.vllm.serving.svc.cluster.local")
	r.dns.SetReverse("127.0.0.4", "127-0-0-4.vllm.serving.svc.cluster.local")
	backends := r.look(true)
	for i, want := range []string{
		"[http://127.0.0.2:9400/metrics] / <nil>",
		"[http://127.0.0.2:9400/metrics http://127.0.0.9:9400/metrics] serving/vllm-7 <nil>",
		"[] / its GPUs can't be found",
		"[] / its GPUs can't be found",
	} {
		g := backends[i].GPU
		exporters, err := g.Exporters()
		if got := fmt.Sprintf("%v %s/%s %v", exporters, g.Devices.Namespace, g.Devices.Pod, err); !strings.HasPrefix(got, want) {
			t.Errorf("%s has %s, want %s", backends[i].Name, got, want)
		}
	}
}

func TestAThousandReplicasArriveWholeAndTheirPodsAreAskedForOnce(t *testing.T) {
	r := start(t, sampled)
	var addresses []string
	for i := range 1000 {
		addresses = append(addresses, fmt.Sprintf("127.1.%d.%d", i/250, 1+i%250))
	}
	r.dns.Set("vllm.test", addresses...) // too many for UDP
	if backends := r.look(true); len(backends) != len(addresses) {
		t.Fatalf("there are %d replicas", len(backends))
	}
	for range 5 { // a busy machine may need several rounds for them all
		r.look(false)
	}
	asked := r.dns.ReverseLookups()
	r.dns.Set("vllm.test", append(addresses, "127.2.0.1")...)
	r.look(true)
	if more := r.dns.ReverseLookups() - asked; more != 1 {
		t.Errorf("one new replica took %d reverse lookups", more)
	}
}
