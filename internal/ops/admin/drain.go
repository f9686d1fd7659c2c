package admin

import (
	"net/http"

	"github.com/sluice-gateway/sluice/policy"
)

// drainRoutes take replicas out of service and put them back.
type drainRoutes struct {
	process Process
}

func (h drainRoutes) addTo(routes *router) {
	routes.handleForOperators("PUT /api/v1/drain", h.drain)
}

// drainRequest is the body of PUT /api/v1/drain.
type drainRequest struct {
	Backend string `json:"backend"`
	Drained *bool  `json:"drained"`
	Reason  string `json:"reason,omitempty"`
}

func (h drainRoutes) drain(w http.ResponseWriter, r *http.Request, who string) error {
	var request drainRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if request.Drained == nil {
		return badRequest("drained", `The body needs "drained": true to drain the backend, or false to restore it.`)
	}
	controls, err := h.process.Controls()
	if err != nil {
		return err
	}
	result, err := controls.Drains.Set(r.Context(), policy.Drain{Backend: request.Backend, Drained: *request.Drained, By: who, Reason: request.Reason})
	if err != nil {
		return err
	}
	return writeJSON(w, result)
}
