package gateway

import (
	"slices"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/backend/engine"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/jsonscan"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/wire"
)

// stepTeamMarker is how a record's standardized names the marker.
const stepTeamMarker = "team_marker"

// markerOnly saves an allocation for most requests. Nothing may change it.
var markerOnly = []string{stepTeamMarker}

// isolate keeps the request from other teams' cached prompts: by its team's
// cache_salt where that is known to work, and else by a marker in the prompt.
func (x *exchange) isolate(out *wire.Outgoing, to *member) {
	if x.model.IsolateCache == config.Shared {
		return
	}
	own := out.Request().Value(wire.FieldCacheSalt)
	if own.Kind() == jsonscan.Null {
		own = nil
	}
	salt, found := x.g.saltFor(x.caller.Team.Name, own), to.replica.salting(x.api)
	// A holdout is only a comparison, and must not give up its team's privacy.
	marks := x.plan.Mode != config.StandardizeOff || x.record.Holdout
	if found.Separation(x.api, marks) == engine.ByMarker && out.OpenWith(salt.marker) {
		x.noteMarker()
	}
	// A client's own salt never passes as it is, or two teams could agree on one.
	if x.api.Metered && (len(own) > 0 || to.kind.Salts(found)) {
		out.Set(wire.FieldCacheSalt, salt.value)
	}
}

func (x *exchange) noteMarker() {
	if steps := x.record.Standardized; len(steps) > 0 {
		x.record.Standardized = append(slices.Clip(steps), stepTeamMarker)
	} else {
		x.record.Standardized = markerOnly
	}
}

// forgetMarker is for a new attempt, whose replica may need none.
func (x *exchange) forgetMarker() {
	steps := x.record.Standardized
	if last := len(steps) - 1; last >= 0 && steps[last] == stepTeamMarker {
		x.record.Standardized = steps[:last:last]
	}
}

// teamSalt is what keeps a team apart under one secret.
type teamSalt struct {
	secret *ledger.Secret
	value  jsonscan.Value
	marker []byte
}

func newTeamSalt(secret *ledger.Secret, team string, own []byte) teamSalt {
	value := cache.Salt(secret.Value, team, own)
	return teamSalt{secret, value, cache.Marker(value)}
}

func (g *Gateway) saltFor(team string, own []byte) teamSalt {
	secret := g.saltSecret.Load()
	if len(own) > 0 {
		return newTeamSalt(secret, team, own)
	}
	kept, _ := g.teamSalts.Load(team)
	salt, _ := kept.(teamSalt)
	if salt.secret != secret {
		salt = newTeamSalt(secret, team, nil)
		g.teamSalts.Store(team, salt)
	}
	return salt
}

// describeIsolation says how each route keeps the model's teams apart, and what they still share.
func (m *member) describeIsolation(of *model) (routes map[string]string, problem string) {
	if of.IsolateCache == config.Shared {
		return nil, ""
	}
	found, marks := m.replica.saltings(), of.Standardize.Mode != config.StandardizeOff
	routes = map[string]string{}
	for i, api := range engine.Routes {
		if found[i] != engine.RouteUnserved {
			routes[api.Path] = string(found[i].Separation(api, marks))
		}
	}
	return routes, m.kind.SharingProblem(found, marks)
}
