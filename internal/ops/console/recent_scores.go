package console

import (
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	// refreshHeader marks a page's own request for its live parts.
	refreshHeader = "X-Sluice-Refresh"
	scoresKeep    = 5 * time.Minute
)

// recentScores spares the gateway a scorecard at each refresh of each open page.
// That is by far the dearest report, and its figures move by the hour.
type recentScores struct {
	byQuery *lru.Cache[scoresQuery, datedScores]
}

type scoresQuery struct{ confinedTo, selection string }

type datedScores struct {
	report
	read time.Time
}

func newRecentScores() *recentScores {
	byQuery, _ := lru.New[scoresQuery, datedScores](64) // fails only for a size below 1
	return &recentScores{byQuery}
}

// byTeam reads the scorecard afresh for anyone who loads a page themselves.
func (s *recentScores) byTeam(v *visit) report {
	query := scoresQuery{v.token.Team, v.chosen().Encode()}
	if kept, ok := s.byQuery.Get(query); ok && v.r.Header.Get(refreshHeader) != "" && v.now.Sub(kept.read) < scoresKeep {
		return kept.report
	}
	scores := v.scores("team")
	if len(v.problems) == 0 {
		s.byQuery.Add(query, datedScores{scores, v.now})
	}
	return scores
}
