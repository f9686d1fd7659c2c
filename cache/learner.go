package cache

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/sluice-gateway/sluice/cache/induce"
)

const (
	// valuesOfAVariable is how many values show that a line is volatile. One edit of the wording gives two.
	valuesOfAVariable = 3

	mostAnchors    = 256 // templates for each line
	mostCandidates = 256 // lines that are watched and are not rules, for each team
)

// Keeper stores lines. Its methods are called with a lock held, and must not block.
type Keeper interface {
	Keep(line VolatileLine)
	Forget(id string)
}

// Learner watches the lines that change in each team's system prompts, so that a miss can be
// blamed on one. It also holds the rules for single lines, which earlier releases learned or an
// operator has switched. It makes none itself: package learned finds what to move.
// The zero value is ready, and safe for concurrent use.
type Learner struct {
	mu     sync.RWMutex
	teams  map[string]*teamLines
	keeper Keeper // nil until Start, and nothing is stored till then

	families families // has its own locks
}

type teamLines struct {
	rules      []*watchedLine // those that are On or Off
	moved      []VolatileLine // those that are On; replaced and never changed
	candidates *simplelru.LRU[string, *watchedLine]
}

type watchedLine struct {
	VolatileLine
	values []uint64 // the hashes of its first few values
}

// Start has keeper store all changes from now on. Lines that were only seen
// before are forgotten, so that they are stored when they are seen again.
func (l *Learner) Start(keeper Keeper) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, team := range l.teams {
		for _, line := range team.candidates.Values() {
			if line.State == Seen {
				team.candidates.Remove(line.ID)
			}
		}
	}
	l.keeper = keeper
}

func (l *Learner) teamLocked(name string) *teamLines {
	if team := l.teams[name]; team != nil {
		return team
	}
	team := new(teamLines)
	team.candidates, _ = simplelru.NewLRU(mostCandidates, func(id string, line *watchedLine) { // fails only for a size below 1
		if l.keeper != nil && !slices.Contains(team.rules, line) {
			l.keeper.Forget(id)
		}
	})
	if l.teams == nil {
		l.teams = map[string]*teamLines{}
	}
	l.teams[name] = team
	return team
}

func (t *teamLines) find(id string) *watchedLine {
	if i := slices.IndexFunc(t.rules, func(rule *watchedLine) bool { return rule.ID == id }); i >= 0 {
		return t.rules[i]
	}
	line, _ := t.candidates.Get(id)
	return line
}

// addRule takes in a line that has been switched on or off.
func (t *teamLines) addRule(line *watchedLine) {
	if !slices.Contains(t.rules, line) {
		t.rules = append(t.rules, line)
		t.candidates.Remove(line.ID)
	}
	t.moved = nil
	for _, rule := range t.rules {
		if rule.State == On {
			t.moved = append(t.moved, rule.VolatileLine)
		}
	}
}

// Moved returns the lines to move for a team.
func (l *Learner) Moved(team string) []VolatileLine {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if lines := l.teams[team]; lines != nil {
		return lines.moved
	}
	return nil
}

// SwitchedOff reports whether an operator has switched off the rule for a line, which is escaped and may have its ending.
func (l *Learner) SwitchedOff(team string, escaped []byte) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	lines := l.teams[team]
	escaped, _ = firstLine(bytes.TrimSuffix(escaped, []byte{induce.PartBreak}))
	return lines != nil && len(escaped) <= longestEscapedLine && slices.ContainsFunc(lines.rules, func(rule *watchedLine) bool {
		return rule.State == Off && rule.Pattern.matchesBytes(unescape(escaped))
	})
}

// Rules returns the lines that are On, Off or Suggested, by team and then by pattern.
func (l *Learner) Rules() []VolatileLine {
	l.mu.RLock()
	defer l.mu.RUnlock()
	var rules []VolatileLine
	for _, team := range l.teams {
		for _, line := range append(team.candidates.Values(), team.rules...) {
			if line.State != Seen {
				rules = append(rules, line.VolatileLine)
			}
		}
	}
	slices.SortFunc(rules, func(a, b VolatileLine) int {
		return cmp.Or(cmp.Compare(a.Team, b.Team), slices.Compare(a.Pattern.Fixed, b.Pattern.Fixed), cmp.Compare(a.ID, b.ID))
	})
	return rules
}

var errNoLine = errors.New("no such line")

// Switch turns the moving of a line on or off, for good.
func (l *Learner) Switch(id string, on bool, by string, now time.Time) (VolatileLine, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, team := range l.teams {
		if line := team.find(id); line != nil && l.keeper != nil {
			if !now.After(line.Since) {
				now = line.Since.Add(1) // another gateway's clock is ahead
			}
			line.State, line.By, line.Since = Off, by, now
			if on {
				line.State = On
			}
			team.addRule(line)
			l.keeper.Keep(line.VolatileLine)
			return line.VolatileLine, nil
		}
	}
	return VolatileLine{}, errNoLine
}

// note counts one change of a line. It returns the line's id and how many values it has had, up to valuesOfAVariable.
func (l *Learner) note(teamName string, change lineChange, now time.Time) (id string, values int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	team, id := l.teamLocked(teamName), LineID(teamName, change.pattern)
	line := team.find(id)
	if line == nil {
		line = &watchedLine{VolatileLine: VolatileLine{ID: id, Team: teamName, Pattern: change.pattern, State: Seen, Since: now}}
		team.candidates.Add(id, line)
		l.keepSeenLocked(line.VolatileLine)
	}
	// A line that was read back from the store may have only its labels.
	if !slices.Equal(line.Pattern.Fixed, change.pattern.Fixed) {
		line.Pattern = change.pattern
		if line.State == On && l.keeper != nil {
			team.addRule(line)
			l.keeper.Keep(line.VolatileLine)
		}
	}
	for _, value := range [...]string{change.was, change.now} {
		if hash := xxhash.Sum64String(value); len(line.values) < valuesOfAVariable && !slices.Contains(line.values, hash) {
			line.values = append(line.values, hash)
		}
	}
	return id, len(line.values)
}

// keepSeenLocked stores a line that is only Seen. It is abridged first, for privacy,
// and is not stored if too little is left to recognise it by.
func (l *Learner) keepSeenLocked(line VolatileLine) {
	if short, recognisable := line.Pattern.abridged(); recognisable && l.keeper != nil {
		line.Pattern = short
		l.keeper.Keep(line)
	}
}
