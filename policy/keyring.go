package policy

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice-gateway/sluice/internal/config"
)

// SecretPrefix starts every key that is made at run time, so that scanners can find one that has leaked.
const SecretPrefix = "sk-sluice-"

// KeyState says whether a key works, or why not.
type KeyState string

// The states of a key.
const (
	KeyActive  KeyState = "active"
	KeyExpired KeyState = "expired"
	KeyRevoked KeyState = "revoked"
	KeyNoTeam  KeyState = "no_team" // its team has left the configuration
	KeyUnknown KeyState = "unknown"
)

// Key is what is known of an API key, which is never its secret. Its JSON is a stored format.
type Key struct {
	Digest     string    `json:"sha256"` // in hex
	Name       string    `json:"name"`
	Team       string    `json:"team"`
	Configured bool      `json:"configured,omitempty"` // it came from the file, and works only while it is there
	Created    time.Time `json:"created,omitzero"`
	CreatedBy  string    `json:"created_by,omitempty"`
	Expires    time.Time `json:"expires,omitzero"`
	Revoked    time.Time `json:"revoked,omitzero"`
	RevokedBy  string    `json:"revoked_by,omitempty"`
}

// NewSecret returns a new API key.
func NewSecret() string { return SecretPrefix + strings.ToLower(rand.Text()+rand.Text()) }

// KeyOf returns a Key that has only the digest of a secret.
func KeyOf(secret string) Key {
	digest := sha256.Sum256([]byte(secret))
	return Key{Digest: hex.EncodeToString(digest[:])}
}

// ID identifies the key. Its name does not, since two keys can have the same one.
func (k Key) ID() string { return "key_" + k.Digest[:min(len(k.Digest), 12)] }

// State says whether the key works.
func (k Key) State(now time.Time, teams []*config.Team) KeyState {
	switch {
	case !k.Revoked.IsZero():
		return KeyRevoked
	case !k.Expires.IsZero() && !now.Before(k.Expires):
		return KeyExpired
	case TeamNamed(teams, k.Team) == nil:
		return KeyNoTeam
	}
	return KeyActive
}

// TeamNamed finds one of a configuration's teams, which are sorted by name. It returns nil if there is none.
func TeamNamed(teams []*config.Team, name string) *config.Team {
	if i, ok := slices.BinarySearchFunc(teams, name, func(t *config.Team, name string) int { return cmp.Compare(t.Name, name) }); ok {
		return teams[i]
	}
	return nil
}

// Keyring holds the keys that were made at run time, and every revocation. A key that
// the configuration lists goes by the configuration, unless it has been revoked.
// The zero value is ready, and safe for concurrent use.
type Keyring struct {
	mu   sync.RWMutex
	keys map[config.Digest]*Key // a Key is replaced and never changed, so it can be read without the lock
}

// Adopt adds a key, or its revocation. A revocation is never undone. It returns the
// key as it now stands. Changed says that the ring is different now, and outdated that
// the given key lacks a revocation which the ring has.
func (r *Keyring) Adopt(key Key) (merged Key, changed, outdated bool) {
	digest, err := hex.DecodeString(key.Digest)
	if err != nil || len(digest) != sha256.Size {
		return key, false, false // no secret has such a digest
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if old := r.keys[config.Digest(digest)]; old != nil && (!old.Revoked.IsZero() || key.Revoked.IsZero()) {
		return *old, false, !old.Revoked.IsZero() && key.Revoked.IsZero()
	}
	if r.keys == nil {
		r.keys = map[config.Digest]*Key{}
	}
	r.keys[config.Digest(digest)] = &key
	return key, true, false
}

// Stored returns all the keys that have been adopted, in no order.
func (r *Keyring) Stored() []Key {
	r.mu.RLock()
	defer r.mu.RUnlock()
	keys := make([]Key, 0, len(r.keys))
	for _, key := range r.keys {
		keys = append(keys, *key)
	}
	return keys
}

// Identify returns the state of a secret's key. If that is KeyActive it also returns
// the caller, and if the key no longer works it returns the Key. The directory and the
// teams must come from the same configuration.
func (r *Keyring) Identify(now time.Time, d *Directory, teams []*config.Team, secret []byte) (Caller, KeyState, *Key) {
	if d.anonymous != nil {
		return *d.anonymous, KeyActive, nil
	}
	digest := sha256.Sum256(secret)
	r.mu.RLock()
	key := r.keys[digest]
	r.mu.RUnlock()
	switch configured := d.callers[digest]; {
	case configured != nil && (key == nil || key.Revoked.IsZero()):
		return *configured, KeyActive, nil
	case key == nil:
		return Caller{}, KeyUnknown, nil
	}
	if state := key.State(now, teams); state != KeyActive {
		return Caller{}, state, key
	}
	return Caller{Team: TeamNamed(teams, key.Team), Key: key.Name}, KeyActive, nil
}

// List returns the ring's keys and the configuration's, sorted by team and then by age.
func (r *Keyring) List(teams []*config.Team) []Key {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var keys []Key
	configured := map[config.Digest]bool{}
	for _, team := range teams {
		for _, k := range team.Keys {
			key := Key{Digest: hex.EncodeToString(k.Digest[:]), Name: k.Name, Team: team.Name, Configured: true}
			if known := r.keys[k.Digest]; known != nil {
				key.Revoked, key.RevokedBy = known.Revoked, known.RevokedBy
			}
			keys, configured[k.Digest] = append(keys, key), true
		}
	}
	for digest, key := range r.keys {
		if !configured[digest] {
			keys = append(keys, *key)
		}
	}
	slices.SortFunc(keys, func(a, b Key) int {
		return cmp.Or(cmp.Compare(a.Team, b.Team), a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Digest, b.Digest))
	})
	return keys
}
