package control

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/control/state"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/wire"
	"github.com/sluice-gateway/sluice/policy"
)

// Keys are the API keys that were made at run time, and the revocations of any
// key. Of two versions of a key, the revoked one wins.
type Keys struct {
	env
	ring policy.Keyring

	complete         atomic.Bool // the ring has every key that the ledger has
	restoredFromCopy atomic.Bool // the ring has all that the last gateway in this data directory knew
	revoking         sync.Mutex
}

// knowsRevocations reports whether a key that is not known to be revoked may be accepted.
func (k *Keys) knowsRevocations() bool { return k.complete.Load() || k.restoredFromCopy.Load() }

func (k *Keys) addTo(all *state.Set) {
	all.AllKeys = k.knowsRevocations() // first, so that it never vouches for keys that arrive after the next line
	all.Keys = k.ring.Stored()
}

func (k *Keys) merge(theirs state.Set, result *mergeResult) {
	result.fresh.Keys, result.ahead.Keys = mergeEach(theirs.Keys, k.ring.Adopt)
	result.fresh.AllKeys = theirs.AllKeys && !k.complete.Swap(true)
}

// Identify finds a request's caller by the first of its secrets that works. If none
// does, the error is about the first that is known. The directory must be that of the teams.
func (k *Keys) Identify(now time.Time, directory *policy.Directory, teams []*config.Team, secrets ...[]byte) (policy.Caller, *wire.Error) {
	var lapsed *policy.Key
	given, mayBeStored := false, false
	complete := k.complete.Load()
	mayBeRevoked := !complete && len(teams) > 0 && !k.restoredFromCopy.Load()
	for _, secret := range secrets {
		if len(secret) == 0 && len(teams) > 0 {
			continue
		}
		caller, keyState, key := k.ring.Identify(now, directory, teams, secret)
		if keyState == policy.KeyActive {
			if mayBeRevoked {
				return policy.Caller{}, errKeysUnread()
			}
			return caller, nil
		}
		lapsed, given = cmp.Or(lapsed, key), true
		mayBeStored = mayBeStored || !complete && strings.HasPrefix(string(secret), policy.SecretPrefix)
	}
	switch {
	case lapsed != nil:
		return policy.Caller{}, errLapsedKey(lapsed, lapsed.State(now, teams))
	case mayBeStored:
		return policy.Caller{}, errKeysUnread()
	case given:
		return policy.Caller{}, errBadKey("The API key is not valid. Ask the gateway's operator for your team's key.")
	}
	return policy.Caller{}, errBadKey(`The request has no API key. Send your team's key as "Authorization: Bearer KEY" or "x-api-key: KEY".`)
}

// List describes every key, the configuration's included.
func (k *Keys) List() ([]status.Key, error) {
	if !k.complete.Load() {
		return nil, errKeysUnread()
	}
	teams, keys := k.config().Teams, []status.Key{}
	for _, key := range k.ring.List(teams) {
		keys = append(keys, k.describe(key, teams))
	}
	return keys, nil
}

// Create makes a key for a team, and returns it with its secret. Unlike other changes,
// a key takes effect only once it is stored, so that a restart can't lose one that was handed out.
func (k *Keys) Create(ctx context.Context, team, name string, expires time.Time, by string) (status.Key, error) {
	teams := k.config().Teams
	if policy.TeamNamed(teams, team) == nil {
		return status.Key{}, errNoTeam(team, teams)
	}
	secret := policy.NewSecret()
	key := policy.KeyOf(secret)
	key.Name, key.Team, key.Expires = cmp.Or(name, key.ID()), team, expires
	key.Created, key.CreatedBy = k.clock.Now().UTC().Truncate(time.Second), by
	state.Keys.Put(k.keeper.store.KV(), key.Digest, key)
	if k.keeper.awaitStored(ctx) != nil {
		state.Keys.Delete(k.keeper.store.KV(), key.Digest)
		return status.Key{}, errNotStored("No key was made, because the ledger can't store one just now.")
	}
	k.ring.Adopt(key)
	k.keeper.copy.stale.Store(true)
	_ = k.keeper.copy.flush() // the ledger has the key, so a failure here is only logged
	k.keeper.announce(state.Set{Keys: []policy.Key{key}})
	k.audit(audit.Entry{
		Kind: audit.Key, By: by, Team: team, Until: expires,
		Text: fmt.Sprintf("The key %s of team %s was created.", keyTitle(key), team),
	})
	described := k.describe(key, teams)
	described.Secret = secret
	return described, nil
}

// Revoke stops a key from working, for good. Its open requests go on.
func (k *Keys) Revoke(ctx context.Context, idOrName, reason, by string) (status.Key, error) {
	teams := k.config().Teams
	key, err := k.revoke(teams, idOrName, reason, by)
	if err != nil {
		return status.Key{}, err
	}
	return k.describe(key, teams), k.keeper.awaitStored(ctx)
}

func (k *Keys) revoke(teams []*config.Team, idOrName, reason, by string) (policy.Key, error) {
	k.revoking.Lock()
	defer k.revoking.Unlock()
	key, err := k.find(teams, idOrName)
	if err != nil || !key.Revoked.IsZero() {
		return key, err
	}
	now := k.clock.Now().UTC()
	key.Revoked, key.RevokedBy = now.Truncate(time.Second), by
	k.ring.Adopt(key)
	k.keeper.publish(state.Set{Keys: []policy.Key{key}})
	k.audit(audit.Entry{
		Time: now, Kind: audit.Key, By: by, Team: key.Team, Reason: reason,
		Text: fmt.Sprintf("The key %s of team %s was revoked.", keyTitle(key), key.Team),
	})
	return key, nil
}

// find accepts a name only if exactly one key has it. Otherwise repeating a
// command could go on to revoke the key that had replaced the first.
func (k *Keys) find(teams []*config.Team, idOrName string) (policy.Key, error) {
	var named []policy.Key
	var ids []string
	for _, key := range k.ring.List(teams) {
		if key.ID() == idOrName {
			return key, nil
		}
		if key.Name == idOrName {
			named = append(named, key)
			ids = append(ids, fmt.Sprintf("%s (%s, %s)", key.ID(), key.Team, key.State(k.clock.Now(), teams)))
		}
	}
	switch {
	case len(named) == 1:
		return named[0], nil
	case len(named) > 1:
		return policy.Key{}, wire.Errorf(http.StatusConflict, wire.CodeInvalidRequest, "Several keys have that name. Give the id of one: %s.", strings.Join(ids, ", "))
	case !k.complete.Load():
		return policy.Key{}, errKeysUnread()
	}
	// The error does not repeat what was given, since that may be a secret.
	return policy.Key{}, wire.Errorf(http.StatusNotFound, wire.CodeNotFound, "There is no key with that id or name. sluice keys list shows them.")
}

func (k *Keys) describe(key policy.Key, teams []*config.Team) status.Key {
	described := status.Key{
		ID: key.ID(), Name: key.Name, Team: key.Team, Source: "api", State: string(key.State(k.clock.Now(), teams)),
		Created: key.Created, CreatedBy: key.CreatedBy, Expires: key.Expires, Revoked: key.Revoked, RevokedBy: key.RevokedBy,
	}
	if key.Configured {
		described.Source = "config"
	}
	return described
}

func keyTitle(key policy.Key) string {
	if key.Name == key.ID() {
		return key.Name
	}
	return fmt.Sprintf("%s (%s)", key.ID(), key.Name)
}

func errBadKey(format string, args ...any) *wire.Error {
	return wire.Errorf(http.StatusUnauthorized, wire.CodeInvalidKey, format, args...)
}

func errLapsedKey(key *policy.Key, keyState policy.KeyState) *wire.Error {
	what := "is for a team that no longer exists"
	switch keyState {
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

func errNoTeam(name string, teams []*config.Team) *wire.Error {
	if len(teams) == 0 {
		return wire.Errorf(http.StatusConflict, wire.CodeInvalidRequest,
			"The configuration has no teams, so any key is accepted. Add teams to it first.").About("team")
	}
	return wire.Errorf(http.StatusNotFound, wire.CodeNotFound, "There is no team %.100q. The teams are: %s.", name, strings.Join(teamNames(teams), ", ")).About("team")
}
