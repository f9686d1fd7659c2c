package server_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/gatewaytest"
)

func TestAPanicInBackgroundWorkRestartsThatTask(t *testing.T) {
	g, backend, _ := start(t)
	g.PanicAt("reload refused")
	g.WriteConfig("models: [")
	gatewaytest.Eventually(t, "the panic is in the status", func() bool {
		return strings.Contains(g.Do(http.MethodGet, g.AdminURL+"/api/v1/status", "").Body, `"task":"reload","panics":1`)
	})
	if logged := g.Log(); !strings.Contains(logged, "level=ERROR") || !strings.Contains(logged, "reload.go") {
		t.Errorf("the log has no error with a stack:\n%s", logged)
	}
	if metrics := g.Do(http.MethodGet, g.AdminURL+"/metrics", "").Body; !strings.Contains(metrics, "\nsluice_panics_total 1\n") {
		t.Errorf("the metrics do not count the panic:\n%s", metrics)
	}

	g.WriteConfig(oneModel, "new", backend)
	gatewaytest.Eventually(t, "the restarted task has reloaded", func() bool { return modelOf(g) == "new" })
}
