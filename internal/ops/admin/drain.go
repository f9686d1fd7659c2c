package admin

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/policy"
)

// drainRequest is the body of PUT /api/v1/drain.
type drainRequest struct {
	Backend string `json:"backend"`
	Drained *bool  `json:"drained"`
	Reason  string `json:"reason,omitempty"`
}

func (o operations) drain(w http.ResponseWriter, r *http.Request, who string) error {
	var request drainRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if request.Drained == nil {
		return badRequest("drained", `The body needs "drained": true to drain the backend, or false to restore it.`)
	}
	controls, err := o.process.Controls()
	if err != nil {
		return err
	}
	result, err := controls.Drain(r.Context(), policy.Drain{Backend: request.Backend, Drained: *request.Drained, By: who, Reason: request.Reason})
	if err != nil {
		return err
	}
	return writeJSON(w, result)
}

// Drain takes a replica out of service or puts it back, and returns its new state.
func (c *Client) Drain(ctx context.Context, backend string, drained bool, reason string) (status.Drained, error) {
	body, _ := json.Marshal(drainRequest{backend, &drained, reason}) // strings and booleans always encode
	return call[status.Drained](ctx, c, http.MethodPut, "/api/v1/drain", body)
}
