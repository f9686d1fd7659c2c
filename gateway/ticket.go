package gateway

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/backend/upstream"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

// The ways in which a ticket can fail to get a seat, besides an overload.
var (
	errNoReplica = errors.New("no usable replica")
	errBarred    = errors.New("no model may serve it")
	// errReconsider asks for the request to be made ready in its ticket's form, and admitted again.
	errReconsider = errors.New("the request's form may have changed")
)

// overload is a refusal for want of capacity.
type overload struct {
	why  string        // completes "the model is overloaded: …"
	wait time.Duration // after which there should be room; 0 if that is not known
}

func (o *overload) Error() string { return o.why }

// detour sends a request to another model. Admitting turns it into errReconsider.
type detour struct{ to *model }

func (detour) Error() string { return "it is to go to another model" }

// form is the model that a request is to go to, and whether it is cut down.
type form struct {
	model *model
	trim  bool
}

// ticket is a request's application for a seat. While it is being admitted it
// belongs to the dispatcher.
type ticket struct {
	place        policy.Place
	class        *config.Class
	asked        *model
	conversation cache.Conversation
	streamed     bool
	ongoing      bool // its conversation has had earlier turns

	form                    form
	prompt                  *cache.Fingerprint // in that form
	bytes, media, maxTokens int

	fallbacks []*model // that it may go to, in order
	trimmable bool
	barred    bool // the model that it asked for may not serve it

	home  string    // the only backend that will do, if there is one
	tried []*member // which will not do again
	// tooShort is the last to have refused the prompt for its length.
	tooShort *member

	arrived bool
	demand  *demand // of its class, on its form's pool
	// uncached is the least that it would have to prefill, as of when it was queued.
	uncached int
	outsized bool // it waits for an idle replica
	// startup is how long after its dispatch the first token should come.
	startup time.Duration
	held    policy.Reason // what the pool was short of, when it last had no seat for it
	// stayUntil keeps it from bouncing between two models.
	stayUntil time.Time
	answer    chan admission  // made when the ticket first waits
	waiter    upstream.Waiter // may be nil

	reasons
}

type admission struct {
	seat seat
	err  error
}

// Place implements policy.Waiter.
func (t *ticket) Place() *policy.Place { return &t.place }

func (t *ticket) pool() *pool { return t.form.model.pool }

func (t *ticket) scope(m *model) policy.Scope {
	return policy.Scope{Model: m.Name, Team: t.place.Team, Class: t.place.Class}
}

// accepts reports whether a member is one that the ticket could have a seat on. It needs the dispatcher's lock.
func (t *ticket) accepts(m *member) bool {
	if short := t.tooShort; short != nil && short.pool == m.pool && m.contextLocked() != 0 && m.contextLocked() <= short.contextLocked() {
		return false
	}
	return m.serves(t.class.Name) && (t.home == "" || t.home == m.Name) &&
		!slices.ContainsFunc(t.tried, func(tried *member) bool { return tried.pool == m.pool && tried.replica == m.replica })
}

func (t *ticket) worthWaitingLocked() bool { return t.couldUseLocked(t.pool()) }

func (t *ticket) couldUseLocked(p *pool) bool {
	return slices.ContainsFunc(p.members, func(m *member) bool { return m.replica.load.Usable() && t.accepts(m) })
}

// tokensOn estimates the length of the prompt for a model.
func (t *ticket) tokensOn(m *model) int {
	return int(float64(t.bytes)*m.pool.estimators.Of(t.place.Team).PromptTokensPerByte()) + t.media*meter.TokensPerMedia
}

// slack returns how long the request can wait and still meet its objective. A
// long prefill of its own never counts against it by much.
func (t *ticket) slack() time.Duration {
	objective := cmp.Or(t.class.SLO.TTFT, t.class.MaxWait)
	return min(max(objective-objective/10-t.startup, objective/4), t.class.MaxWait)
}
