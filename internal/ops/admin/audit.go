package admin

import (
	"net/http"
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/auditlog"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/policy"
)

// auditRoutes serve the audit log.
type auditRoutes struct {
	reader *ledger.Reader
	config func() *config.Config
}

func (h auditRoutes) addTo(routes *router) {
	routes.handleForTeams("GET /api/v1/audit", config.Viewer, h.audit)
}

// AuditKinds lists the kinds of entry, for a message.
func AuditKinds() string {
	names := make([]string, len(audit.Kinds))
	for i, kind := range audit.Kinds {
		names[i] = string(kind)
	}
	return strings.Join(names, ", ")
}

func (h auditRoutes) audit(w http.ResponseWriter, r *http.Request, caller config.Token) error {
	params, err := teamParameters(r, caller, "kind", "by", "model", "class", "from", "to", "limit", "cursor")
	if err != nil {
		return err
	}
	kind := audit.Kind(strings.ToLower(params.Get("kind")))
	if kind != "" && !slices.Contains(audit.Kinds, kind) {
		return badRequest("kind", "There is no kind %.50q. Choose from: %s.", kind, AuditKinds())
	}
	q, err := readPageQuery(params, h.config())
	if err != nil {
		return err
	}
	traffic := audit.Traffic{Model: q.Model, Team: q.Team, Class: params.Get("class"), Confined: caller.Team != ""}
	if team := policy.TeamNamed(h.config().Teams, q.Team); team != nil {
		traffic.TeamModels = team.Models
	}
	page, err := h.reader.Audit(r.Context(), auditlog.Query{
		From: q.From, To: q.To, Limit: q.Limit, Cursor: q.Cursor, Kind: kind, By: params.Get("by"), AppliesTo: traffic,
	})
	if err != nil {
		return err
	}
	return writeJSON(w, struct {
		auditlog.Page
		Timezone string `json:"timezone"`
	}{page, h.config().Timezone.String()})
}
