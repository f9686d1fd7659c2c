package router

import "time"

// Evidence is what has gone wrong on a replica since it last gave a whole answer.
// An error alone proves nothing: any caller can send a request that fails everywhere.
type Evidence struct {
	// Answers counts the whole answers so far. Each of them clears the other fields.
	Answers uint64

	Failures   int       // errors that claim to be the replica's own
	Refusals   int       // errors that claim to be the request's, and that no other replica has confirmed
	RefusedAt  time.Time // the last of those
	Unanswered int       // requests that were given up before the replica had sent anything

	// Strikes counts the errors where another replica did better.
	Strikes      int
	SeveralTeams bool // the strikes came from more than one team's requests
	firstTeam    string
}

// Strike counts an error against the replica.
func (e *Evidence) Strike(team string) {
	e.Strikes++
	if e.Strikes == 1 {
		e.firstTeam = team
	}
	e.SeveralTeams = e.SeveralTeams || team != e.firstTeam
}

// vitals tells a replica that is at work from one that has hung, as health checks can't.
type vitals struct {
	aliveAt     time.Time     // when it last showed that it generates
	workedAlive time.Duration // load.worked at that time
	hung        bool
}

// ShowedLife notes a sign that the replica generates: a token, an answer, or a counter of its own that has moved.
func (r *Replica) ShowedLife(now time.Time) {
	r.advance(now)
	if r.hung {
		r.servingSince = time.Time{}
	}
	r.vitals, r.Evidence.Unanswered = vitals{aliveAt: now, workedAlive: r.worked}, 0
}

// AliveAt returns when the replica last showed life, or the zero time.
func (r *Replica) AliveAt() time.Time { return r.aliveAt }

// Silence returns how long the replica has had work since it last showed life.
func (r *Replica) Silence(now time.Time) time.Duration {
	r.advance(now)
	return r.worked - r.workedAlive
}

// MarkHung takes the replica out until it shows life.
func (r *Replica) MarkHung() { r.hung = true }

// Hung reports whether the replica is out for want of any sign of life.
func (r *Replica) Hung() bool { return r.hung }
