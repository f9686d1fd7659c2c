package admin

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/policy"
)

// AuditKinds lists the kinds of entry, for a message.
func AuditKinds() string {
	names := make([]string, len(audit.Kinds))
	for i, kind := range audit.Kinds {
		names[i] = string(kind)
	}
	return strings.Join(names, ", ")
}

func (b books) audit(w http.ResponseWriter, r *http.Request, caller config.Token) error {
	params, err := teamParameters(r, caller, "kind", "by", "model", "class", "from", "to", "limit", "cursor")
	if err != nil {
		return err
	}
	kind := audit.Kind(strings.ToLower(params.Get("kind")))
	if kind != "" && !slices.Contains(audit.Kinds, kind) {
		return badRequest("kind", "There is no kind %.50q. Choose from: %s.", kind, AuditKinds())
	}
	q, err := b.pageQuery(params)
	if err != nil {
		return err
	}
	traffic := audit.Traffic{Model: q.Model, Team: q.Team, Class: params.Get("class"), Confined: caller.Team != ""}
	if team := policy.TeamNamed(b.config().Teams, q.Team); team != nil {
		traffic.TeamModels = team.Models
	}
	page, err := b.reader.Audit(r.Context(), ledger.AuditQuery{
		From: q.From, To: q.To, Limit: q.Limit, Cursor: q.Cursor, Kind: kind, By: params.Get("by"), AppliesTo: traffic,
	})
	if err != nil {
		return err
	}
	return writeJSON(w, struct {
		ledger.AuditPage
		Timezone string `json:"timezone"`
	}{page, b.config().Timezone.String()})
}

// AuditPage is some entries as the gateway stored them.
type AuditPage struct {
	Page
	Timezone string `json:"timezone"` // the gateway's, to show them in
}

// Audit returns a page of the audit log, newest first.
func (c *Client) Audit(ctx context.Context, query url.Values) (AuditPage, error) {
	return call[AuditPage](ctx, c, http.MethodGet, "/api/v1/audit?"+query.Encode(), nil)
}
