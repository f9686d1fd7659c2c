package gateway_test

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/testkit/dnstest"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
)

const discovered = `
dns: {server: %q, interval: 20ms}
models: {m: {backends: [{url: "http://vllm.test:%s", name: v, discover: true, max_concurrency: 1}]}}
`

// pods serves each handler as a vLLM at 127.0.0.2, 127.0.0.3 and so on, and returns their port.
func pods(t *testing.T, handlers ...http.HandlerFunc) string {
	var ips []string
	for i := range handlers {
		ips = append(ips, fmt.Sprint("127.0.0.", i+2))
	}
	listeners, port := gatewaytest.ListenAlike(t, ips...)
	for i, listener := range listeners {
		gatewaytest.ServerOn(t, listener, vllm(t, handlers[i]).Config.Handler).Start()
	}
	return port
}

func (g rig) awaitReplicas(names ...string) {
	g.t.Helper()
	g.await(fmt.Sprint("the replicas are ", names), func() bool {
		return slices.EqualFunc(g.Status().Models[0].Backends, names, func(b status.Backend, name string) bool { return b.Name == name && b.Healthy })
	})
}

func TestReplicasComeAndGoWithTheirName(t *testing.T) {
	t.Parallel()
	held, dns := make(gate), dnstest.Start(t)
	g := start(t, discovered, dns.Addr, pods(t, held.midStream, answering))
	refused(t, g.Post(chatPath, chat("m", "hi")), 503, "no_backend")

	dns.Set("vllm.test", "127.0.0.2")
	g.awaitReplicas("v@127.0.0.2")
	stream := g.stream(chat("m", strings.Repeat("a long prompt ", 200), streamed))
	indexed := g.replica().IndexedTokens
	queued := g.send(chat("m", "hi"))
	g.awaitQueued(1)

	dns.Set("vllm.test", "127.0.0.2", "127.0.0.3")
	equal(t, "the waiting request's replica", g.Record(answered(t, <-queued).ID()).Backend, "v@127.0.0.3")
	equal(t, "the survivor's load", g.replica().InFlight, 1)
	equal(t, "the survivor keeps its index", indexed > 0 && g.replica().IndexedTokens == indexed, true)

	dns.Fail(true)
	g.await("the failure shows", func() bool { return g.Status().Discovery[0].Problem != "" })
	must(t, g.Reload())
	answered(t, g.Post(chatPath, chat("m", "hi")))
	dns.Fail(false)

	dns.Set("vllm.test", "127.0.0.3")
	g.awaitReplicas("v@127.0.0.3")
	close(held)
	equal(t, "the stream of the replica that left", stream.rest(), token("Hello")+finishEvent+doneEvent)
	equal(t, "reloads", strings.Count(g.Log(), "was reloaded"), 1)
}

func TestADiscoveredReplicaIsCalledByItsName(t *testing.T) {
	t.Parallel()
	var called atomic.Value
	listeners, port := gatewaytest.ListenAlike(t, "127.0.0.2")
	server := gatewaytest.ServerOn(t, listeners[0], vllm(t, func(w http.ResponseWriter, r *http.Request) {
		called.Store(r.Host + " " + r.TLS.ServerName)
		answering(w, r)
	}).Config.Handler)
	server.StartTLS() // with a certificate for example.com, and not for its address
	authority := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	dns := dnstest.Start(t)
	dns.Set("example.com", "127.0.0.2")

	g := start(t, `{dns: {server: %q}, models: {m: {backends: [{url: "https://example.com:%s", discover: true, ca_file: %q}]}}}`, dns.Addr, port, authority)
	answered(t, g.Post(chatPath, chat("m", "hi")))
	equal(t, "host and server name", called.Load().(string), "example.com:"+port+" example.com")
}
