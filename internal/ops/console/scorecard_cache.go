package console

import (
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	// refreshHeader marks the request by which a page's script refreshes it.
	refreshHeader     = "X-Sluice-Refresh"
	scorecardLifetime = 5 * time.Minute
)

// scorecardCache saves running the scorecard at each refresh of each open page. It is by far the slowest report,
// and its figures change only by the hour.
type scorecardCache struct {
	byQuery *lru.Cache[scorecardKey, cachedScorecard]
}

type scorecardKey struct{ confinedTo, selection string }

type cachedScorecard struct {
	report
	read time.Time
}

func newScorecardCache() *scorecardCache {
	byQuery, _ := lru.New[scorecardKey, cachedScorecard](64) // fails only for a size below 1
	return &scorecardCache{byQuery}
}

// byTeam returns the scorecard by team. Only an automatic refresh is served from the cache.
func (s *scorecardCache) byTeam(c *pageContext, isRefresh bool) report {
	query := scorecardKey{c.user.token.Team, c.links.sticky().Encode()}
	if kept, ok := s.byQuery.Get(query); ok && isRefresh && c.times.now.Sub(kept.read) < scorecardLifetime {
		return kept.report
	}
	scores := c.data.scores("team")
	if len(c.data.problems) == 0 {
		s.byQuery.Add(query, cachedScorecard{scores, c.times.now})
	}
	return scores
}
