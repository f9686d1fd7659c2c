package server_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
)

func TestAPanicInBackgroundWorkRestartsThatTask(t *testing.T) {
	g, backend, _ := start(t)
	g.PanicAt("reload refused")
	g.WriteConfig("models: [")
	gatewaytest.Eventually(t, "the panic is in the status", func() bool {
		return strings.Contains(g.Do(http.MethodGet, g.AdminURL+"/api/v1/status", "").Body, `"task":"reload","panics":1`)
	})
	gatewaytest.Eventually(t, "the log has an error with its stack", func() bool { // it is counted before it is logged
		return strings.Contains(g.Log(), "level=ERROR") && strings.Contains(g.Log(), "reload.go")
	})
	if metrics := g.Do(http.MethodGet, g.AdminURL+"/metrics", "").Body; !strings.Contains(metrics, "\nsluice_panics_total 1\n") {
		t.Errorf("the metrics do not count the panic:\n%s", metrics)
	}

	g.WriteConfig(oneModel, "new", backend)
	gatewaytest.Eventually(t, "the restarted task has reloaded", func() bool { return modelOf(g) == "new" })
}
