package control

import (
	"bytes"
	"sync/atomic"
	"time"

	"github.com/sluice-gateway/sluice/internal/control/state"
)

// Salt holds the secret from which each team's cache salt is derived. A gateway
// starts with a new one, and gives it up for any older one that it hears of,
// because the engines' caches were filled under the oldest.
type Salt struct{ secret atomic.Pointer[state.Secret] }

// NewSalt returns a Salt with a new secret.
func NewSalt(now time.Time) *Salt {
	s := new(Salt)
	s.secret.Store(state.NewSecret(now))
	return s
}

// Secret returns the present secret, which the caller must not change. It takes no lock.
func (s *Salt) Secret() []byte { return s.secret.Load().Value }

func (s *Salt) addTo(all *state.Set) { all.Salt = s.secret.Load() }

func (s *Salt) merge(theirs state.Set, result *mergeResult) {
	if theirs.Salt == nil {
		return
	}
	for {
		switch ours := s.secret.Load(); {
		case bytes.Equal(ours.Value, theirs.Salt.Value):
			return
		case ours.Precedes(theirs.Salt):
			result.ahead.Salt = ours
			return
		case s.secret.CompareAndSwap(ours, theirs.Salt):
			result.fresh.Salt = theirs.Salt
			return
		}
	}
}
