package cache

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// examplesToLearn is how many values a line must have had. Fewer could be a
	// setting with a few choices, which costs little to cache once for each.
	examplesToLearn = 4

	mostAnchors    = 256 // templates for each line
	mostRules      = 64  // rules for each team
	mostCandidates = 256 // lines that are watched but are not yet rules, for each team
)

// Keeper stores lines. Its methods are called with a lock held, and must not block.
type Keeper interface {
	Keep(line VolatileLine, justLearned bool)
	Forget(id string)
}

// Learner watches the lines that change in each team's system prompts, and makes
// rules of those that are safe to move. The zero value is ready, and safe for
// concurrent use.
//
// A line starts as Seen. In the mode auto, once it has had examplesToLearn values,
// it becomes On if only times, numbers and ids vary in it and it stands alone. It
// becomes Suggested if words vary, if it gives an order, or if it is part of a list,
// a table or code. Learning never drops or rewords a line.
type Learner struct {
	mu     sync.RWMutex
	teams  map[string]*teamLines
	keeper Keeper // nil until Start, and nothing is learned till then

	families families // has its own locks
}

type teamLines struct {
	rules      []*watchedLine // those that are On or Off
	moved      []VolatileLine // those that are On; replaced and never changed
	candidates *simplelru.LRU[string, *watchedLine]
}

type watchedLine struct {
	VolatileLine
	values  []uint64 // the hashes of its first few values
	changes int      // how often it has been seen to change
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
			l.keeper.Keep(line.VolatileLine, false)
			return line.VolatileLine, nil
		}
	}
	return VolatileLine{}, errNoLine
}

// note counts one change of a line, in the template that anchor identifies. If learn is
// set and the line has had enough values, it becomes a rule or a suggestion. note returns
// the line's id and how many values it has had, up to examplesToLearn.
func (l *Learner) note(teamName string, change lineChange, anchor uint64, learn bool, now time.Time) (id string, values int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	team, id := l.teamLocked(teamName), LineID(teamName, change.pattern)
	line := team.find(id)
	isNew := line == nil
	if isNew {
		line = &watchedLine{VolatileLine: VolatileLine{ID: id, Team: teamName, Pattern: change.pattern, State: Seen, Since: now}}
		team.candidates.Add(id, line)
	}
	// A line that was read back from the store may have only its labels.
	completed := !slices.Equal(line.Pattern.Fixed, change.pattern.Fixed)
	if completed {
		line.Pattern = change.pattern
	}
	line.changes++
	for _, value := range [...]string{change.was, change.now} {
		if hash := xxhash.Sum64String(value); len(line.values) < examplesToLearn && !slices.Contains(line.values, hash) {
			line.values = append(line.values, hash)
		}
	}
	if l.keeper == nil {
		return id, len(line.values)
	}
	before := line.State
	// Once a line is a rule, one change is enough to extend it to another template.
	anchored := learn && anchor != 0 && (change.standalone || before != On) && before != Off && !slices.Contains(line.Anchors, anchor)
	if anchored {
		line.Anchors = append(slices.Clone(line.Anchors[max(len(line.Anchors)+1-mostAnchors, 0):]), anchor)
	}
	if learn && len(line.values) == examplesToLearn && (before == Seen || before == Suggested) {
		line.State = Suggested
		if change.standalone && team.mayMove(line, change.now) {
			line.State = On
		}
	}
	if line.State != before {
		line.Since = now
	}
	if line.State == On && (anchored || completed || before != On) {
		team.addRule(line)
	}
	if line.State != before || isNew || anchored || completed && line.State == On {
		l.keepLocked(line.VolatileLine, line.State == On && before != On)
	}
	return id, len(line.values)
}

// keepLocked stores a line. One that is only Seen is abridged first, for privacy, and is
// not stored if too little is left to recognise it by.
func (l *Learner) keepLocked(line VolatileLine, justLearned bool) {
	recognisable := true
	if line.State == Seen {
		line.Pattern, recognisable = line.Pattern.abridged()
	}
	if recognisable {
		l.keeper.Keep(line, justLearned)
	}
}

// mayMove refuses a line whose words change more often than its numbers, such
// as one with a name and a time. It would make a rule for each name.
func (t *teamLines) mayMove(line *watchedLine, example string) bool {
	return line.Pattern.movable() && len(t.rules) < mostRules &&
		!slices.ContainsFunc(t.candidates.Values(), func(other *watchedLine) bool {
			return other.Pattern.Slots[0] == SlotText && other.changes > line.changes && other.Pattern.matches(example)
		})
}
