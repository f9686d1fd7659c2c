package admin

import (
	"fmt"
	"net/http"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// processRoutes report the gateway's health and status, and reload its configuration.
type processRoutes struct {
	process Process
}

func (h processRoutes) addTo(routes *router) {
	routes.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.mux.HandleFunc("GET /readyz", h.ready)
	routes.handleForTeams("GET /api/v1/status", config.Viewer, h.status)
	routes.handleForOperators("POST /api/v1/reload", h.reload)
}

func (h processRoutes) ready(w http.ResponseWriter, _ *http.Request) {
	state := h.process.State()
	if state != status.Ready {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	fmt.Fprintln(w, state)
}

func (h processRoutes) status(w http.ResponseWriter, _ *http.Request, caller config.Token) error {
	return writeJSON(w, statusFor(h.process, caller))
}

func (h processRoutes) reload(w http.ResponseWriter, _ *http.Request, who string) error {
	if err := h.process.Reload(who); err != nil {
		if state := h.process.State(); state != status.Ready {
			return wire.Errorf(http.StatusServiceUnavailable, "not_ready", "The gateway is %s, and can reload only when it is ready.", state)
		}
		return wire.Errorf(http.StatusUnprocessableEntity, "invalid_configuration", "The old configuration is still running.\n%v", err)
	}
	return writeJSON(w, h.process.Status())
}
