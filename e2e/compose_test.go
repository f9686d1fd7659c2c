//go:build unix

package e2e

import (
	"bufio"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/dnstest"
	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/internal/testkit/pgtest"
	"github.com/sluice-gateway/sluice/internal/testkit/redistest"
	"github.com/sluice-gateway/sluice/meter"
)

// stack is docker-compose.yml's services as plain processes on loopback.
type stack struct {
	t         *testing.T
	variables map[string]string
	volumes   string
	gateways  [2]*gateway
	url       string // the balancer's
	secrets   map[string]string
}

func startStack(t *testing.T) *stack {
	nginx, err := exec.LookPath("nginx")
	if err != nil {
		missing(t, "nginx is not on PATH")
	}
	dns := dnstest.Start(t)
	s := &stack{t: t, volumes: t.TempDir(), variables: map[string]string{
		"REDIS_URL": redistest.Start(t).URL(), "LEDGER_URL": pgtest.Database(t), "DNS_SERVER": dns.Addr, "LAME_DUCK": "2s",
	}}
	dns.Set("engine", s.startEngines()...)

	// An address of its own keeps other tests from taking a gateway's port while it restarts.
	listeners, port := gatewaytest.ListenAlike(t, "127.0.6.1", "127.0.6.2", "127.0.6.3", "127.0.6.4", "127.0.6.5")
	for i, name := range []string{"BALANCER_LISTEN", "GATEWAY_1_LISTEN", "GATEWAY_1_ADMIN_LISTEN", "GATEWAY_2_LISTEN", "GATEWAY_2_ADMIN_LISTEN"} {
		s.variables[name] = fmt.Sprintf("127.0.6.%d:%s", i+1, port)
		listeners[i].Close()
	}
	s.startGateway(0)
	s.startGateway(1)
	start(t, composed(t, "balancer", s.variables).nginx(t, nginx))
	s.url = "http://" + s.variables["BALANCER_LISTEN"]
	eventually(t, "the balancer reaches a gateway", func() bool {
		status, _ := get(s.url + "/v1/models")
		return status == http.StatusUnauthorized
	})
	return s
}

func (s *stack) startEngines() (ips []string) {
	if err := build("sluice-load"); err != nil {
		s.t.Fatal(err)
	}
	for i := range composed(s.t, "engine", nil).Deploy.Replicas {
		ips = append(ips, fmt.Sprint("127.0.7.", i+1))
	}
	listeners, port := gatewaytest.ListenAlike(s.t, ips...)
	for i, listener := range listeners {
		listener.Close()
		s.variables["ENGINE_HOST"], s.variables["ENGINE_PORT"] = ips[i], port
		engine := start(s.t, composed(s.t, "engine", s.variables).command(s.t, s.volumes))
		eventually(s.t, "an engine listens", func() bool { return engine.out.String() != "" })
	}
	return ips
}

// startGateway waits for the image's health check to pass.
func (s *stack) startGateway(i int) {
	service := composed(s.t, fmt.Sprint("gateway-", i+1), s.variables)
	g := &gateway{process: start(s.t, service.command(s.t, s.volumes)), adminURL: "http://" + service.Environment["ADMIN_LISTEN"]}
	g.waitForLog("msg=ready")
	sluice(s.t, "ready", "--admin", g.adminURL)
	if s.gateways[i] = g; s.secrets == nil {
		s.secrets = service.Environment
	}
}

func (s *stack) open(prompt string, stream bool, tokens int) (*http.Response, error) {
	body := fmt.Sprintf(`{"model":"sim","messages":[{"role":"user","content":%q}],"stream":%t,"max_tokens":%d}`, prompt, stream, tokens)
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, s.url+"/v1/chat/completions", strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+s.secrets["APP_KEY"])
	return client.Do(request)
}

// underLoad keeps some callers busy while during runs, and returns the ids of their answers.
func (s *stack) underLoad(during func(awaitAnswers func())) (ids []string) {
	var (
		mu      sync.Mutex
		over    atomic.Bool
		callers sync.WaitGroup
	)
	defer callers.Wait()
	defer over.Store(true)
	for caller := range 6 {
		callers.Go(func() {
			for !over.Load() {
				var id string
				response, err := s.open(fmt.Sprint("Hello from ", caller), caller%2 == 0, 8)
				if err == nil {
					id, err = finish(response)
				}
				if err != nil {
					s.t.Errorf("a call through the balancer failed: %v", err)
					return
				}
				mu.Lock()
				ids = append(ids, id)
				mu.Unlock()
			}
		})
	}
	count := func() int {
		mu.Lock()
		defer mu.Unlock()
		return len(ids)
	}
	during(func() {
		before := count()
		eventually(s.t, "more calls are answered", func() bool { return count() > before+20 || s.t.Failed() })
	})
	return ids
}

// recordsOf returns the records that a gateway has made, from the ledger that it uses.
func (s *stack) recordsOf(i int) []meter.Record {
	all := records(s.t, "--admin", s.gateways[i].adminURL, "--token", s.secrets["SLUICE_TOKEN"])
	return slices.DeleteFunc(all, func(r meter.Record) bool { return r.Gateway != fmt.Sprint("gateway-", i+1) })
}

func TestTheComposeTopologyLosesNothingToARollingRestart(t *testing.T) {
	t.Parallel()
	s := startStack(t)
	ids := s.underLoad(func(awaitAnswers func()) {
		for i := range s.gateways {
			awaitAnswers()
			s.gateways[i].stop()
			awaitAnswers()
			s.startGateway(i)
		}
		awaitAnswers()
	})

	var all []meter.Record
	eventually(t, "every answer has its record", func() bool {
		all = append(s.recordsOf(0), s.recordsOf(1)...)
		return len(all) >= len(ids)
	})
	wantAnswered(t, all, ids)
	gateways, backends := map[string]bool{}, map[string]bool{}
	for _, r := range all {
		gateways[r.Gateway], backends[r.Backend] = true, true
	}
	if len(gateways) != 2 || len(backends) != 2 {
		t.Errorf("the answers came from %v and %v, want two gateways and two engines", gateways, backends)
	}

	// A body over nginx's default limit gets as far as the engine, whose context it is too long for.
	response, err := s.open(strings.Repeat("word ", 1<<20), false, 1)
	if err == nil {
		_, err = finish(response)
	}
	wantText(t, fmt.Sprint(err), "context length")

	// An event arrives while its answer has minutes to go.
	response, err = s.open("Hello", true, 100_000)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	event, _ := bufio.NewReader(response.Body).ReadString('\n')
	wantText(t, event, "data: {")
}
