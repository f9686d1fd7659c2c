package gateway

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/cluster/peers"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/policy"
)

// keyring is the keys that were made or revoked at run time.
type keyring struct {
	policy.Keyring
	restored atomic.Bool // those of earlier runs are in it
	recalled atomic.Bool // all that the data directory's last gateway knew is
	revoking sync.Mutex
}

// knowsRevocations reports whether a key that is not known to be revoked may be let in.
func (k *keyring) knowsRevocations() bool { return k.restored.Load() || k.recalled.Load() }

// identify finds the caller by the first of its secrets that works. Failing
// that, it says what is wrong with the first that is known.
func (r *request) identify(secrets ...[]byte) *wire.Error {
	var lapsed *policy.Key
	given, mayBeStored := false, false
	restored := r.g.keys.restored.Load()
	mayBeRevoked := !restored && len(r.cfg.Teams) > 0 && !r.g.keys.recalled.Load()
	for _, secret := range secrets {
		if len(secret) == 0 && len(r.cfg.Teams) > 0 {
			continue
		}
		caller, state, key := r.g.keys.Identify(r.arrival, r.cfg.directory, r.cfg.Teams, secret)
		if state == policy.KeyActive && mayBeRevoked {
			return errKeysUnread()
		} else if state == policy.KeyActive {
			r.caller = caller
			return nil
		}
		lapsed, given = cmp.Or(lapsed, key), true
		mayBeStored = mayBeStored || !restored && strings.HasPrefix(string(secret), policy.SecretPrefix)
	}
	switch {
	case lapsed != nil:
		return errLapsedKey(lapsed, lapsed.State(r.arrival, r.cfg.Teams))
	case mayBeStored:
		return errKeysUnread()
	case given:
		return errBadKey("The API key is not valid. Ask the gateway's operator for your team's key.")
	}
	return errBadKey(`The request has no API key. Send your team's key as "Authorization: Bearer KEY" or "x-api-key: KEY".`)
}

func errBadKey(format string, args ...any) *wire.Error {
	return wire.Errorf(http.StatusUnauthorized, wire.CodeInvalidKey, format, args...)
}

func errLapsedKey(key *policy.Key, state policy.KeyState) *wire.Error {
	what := "is for a team that no longer exists"
	switch state {
	case policy.KeyRevoked:
		what = "was revoked at " + key.Revoked.Format(time.RFC3339)
	case policy.KeyExpired:
		what = "expired at " + key.Expires.Format(time.RFC3339)
	}
	return errBadKey("The API key %s %s. Ask the gateway's operator for a new one.", key.ID(), what)
}

func errKeysUnread() *wire.Error {
	return wire.Errorf(http.StatusServiceUnavailable, wire.CodeInternal,
		"The gateway has not been able to read its stored keys yet. Try again shortly.").After(ledgerWait)
}

// Keys describes every key, the configuration's included.
func (g *Gateway) Keys() ([]status.Key, error) {
	if !g.keys.restored.Load() {
		return nil, errKeysUnread()
	}
	teams, keys := g.snapshot.Load().Teams, []status.Key{}
	for _, key := range g.keys.List(teams) {
		keys = append(keys, describeKey(key, teams))
	}
	return keys, nil
}

// CreateKey makes a key for a team, and returns it with its secret. A key is
// handed out only once it is stored, so that a restart can't lose it.
func (g *Gateway) CreateKey(ctx context.Context, team, name string, expires time.Time, by string) (status.Key, error) {
	teams := g.snapshot.Load().Teams
	if policy.TeamNamed(teams, team) == nil {
		return status.Key{}, errNoTeam(team, teams)
	}
	secret := policy.NewSecret()
	key := policy.KeyOf(secret)
	key.Name, key.Team, key.Expires = cmp.Or(name, key.ID()), team, expires
	key.Created, key.CreatedBy = time.Now().UTC().Truncate(time.Second), by
	ledger.Keys.Put(g.store, key.Digest, key)
	if g.settle(ctx) != nil {
		ledger.Keys.Delete(g.store, key.Digest)
		return status.Key{}, wire.Errorf(http.StatusServiceUnavailable, "not_stored",
			"No key was made, because the ledger can't store one just now. sluice status says why.")
	}
	g.keys.Adopt(key)
	g.factsCopy.stale.Store(true)
	_ = g.rememberFacts() // the ledger has it, and the failure is logged
	g.desk.announce(peers.Facts{Keys: []policy.Key{key}})
	g.audit(audit.Entry{
		Time: time.Now().UTC(), Kind: audit.Key, By: by, Team: team, Until: expires,
		Text: fmt.Sprintf("The key %s of team %s was created.", keyTitle(key), team),
	})
	described := describeKey(key, teams)
	described.Secret = secret
	return described, nil
}

func errNoTeam(name string, teams []*config.Team) *wire.Error {
	if len(teams) == 0 {
		return wire.Errorf(http.StatusConflict, wire.CodeInvalidRequest,
			"The configuration has no teams, so any key is accepted. Add teams to it first.").About("team")
	}
	var names []string
	for _, t := range teams {
		names = append(names, t.Name)
	}
	return wire.Errorf(http.StatusNotFound, wire.CodeNotFound, "There is no team %.100q. The teams are: %s.", name, strings.Join(names, ", ")).About("team")
}

// RevokeKey stops a key from working, for good. Its open requests go on.
func (g *Gateway) RevokeKey(ctx context.Context, idOrName, reason, by string) (status.Key, error) {
	teams := g.snapshot.Load().Teams
	key, err := g.revoke(teams, idOrName, reason, by)
	if err != nil {
		return status.Key{}, err
	}
	return describeKey(key, teams), g.settle(ctx)
}

func (g *Gateway) revoke(teams []*config.Team, idOrName, reason, by string) (policy.Key, error) {
	g.keys.revoking.Lock()
	defer g.keys.revoking.Unlock()
	key, err := g.findKey(teams, idOrName)
	if err != nil || !key.Revoked.IsZero() {
		return key, err
	}
	now := time.Now().UTC()
	key.Revoked, key.RevokedBy = now.Truncate(time.Second), by
	g.keys.Adopt(key)
	g.keep(peers.Facts{Keys: []policy.Key{key}})
	g.audit(audit.Entry{
		Time: now, Kind: audit.Key, By: by, Team: key.Team, Reason: reason,
		Text: fmt.Sprintf("The key %s of team %s was revoked.", keyTitle(key), key.Team),
	})
	return key, nil
}

// findKey takes a name only if one key has it. Otherwise a command that is
// repeated could go on to revoke the key's successor.
func (g *Gateway) findKey(teams []*config.Team, idOrName string) (policy.Key, error) {
	var named []policy.Key
	var ids []string
	for _, key := range g.keys.List(teams) {
		if key.ID() == idOrName {
			return key, nil
		} else if key.Name == idOrName {
			named, ids = append(named, key), append(ids, fmt.Sprintf("%s (%s, %s)", key.ID(), key.Team, key.State(time.Now(), teams)))
		}
	}
	switch {
	case len(named) == 1:
		return named[0], nil
	case len(named) > 1:
		return policy.Key{}, wire.Errorf(http.StatusConflict, wire.CodeInvalidRequest, "Several keys have that name. Give the id of one: %s.", strings.Join(ids, ", "))
	case !g.keys.restored.Load():
		return policy.Key{}, errKeysUnread()
	}
	// What was given is not repeated, since it may be a secret.
	return policy.Key{}, wire.Errorf(http.StatusNotFound, wire.CodeNotFound, "There is no key with that id or name. sluice keys list shows them.")
}

func keyTitle(key policy.Key) string {
	if key.Name == key.ID() {
		return key.Name
	}
	return fmt.Sprintf("%s (%s)", key.ID(), key.Name)
}

func describeKey(key policy.Key, teams []*config.Team) status.Key {
	described := status.Key{
		ID: key.ID(), Name: key.Name, Team: key.Team, Source: "api", State: string(key.State(time.Now(), teams)),
		Created: key.Created, CreatedBy: key.CreatedBy, Expires: key.Expires, Revoked: key.Revoked, RevokedBy: key.RevokedBy,
	}
	if key.Configured {
		described.Source = "config"
	}
	return described
}

// ledgerWait bounds the few reads of the ledger that anything waits for.
const ledgerWait = time.Second
