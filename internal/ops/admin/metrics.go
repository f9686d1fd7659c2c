package admin

import (
	"net/http"

	"github.com/sluice-gateway/sluice/internal/config"
)

// MountMetrics serves /metrics to any token. For a team's token, serve is given the team to keep to.
func (a *API) MountMetrics(serve func(w http.ResponseWriter, r *http.Request, team string)) {
	a.routes.handleForTeams("GET /metrics", config.Viewer, func(w http.ResponseWriter, r *http.Request, caller config.Token) error {
		serve(w, r, caller.Team)
		return nil
	})
}
