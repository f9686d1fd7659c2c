package ledger

import (
	"cmp"
	"maps"
	"slices"
)

// Clients choose their tags, and one that is new on every call would make the
// sums as large as the records. So a slot keeps only each team's most used.
const (
	mostTagNames  = 32
	mostTagValues = 500 // of one name

	otherTagValues = "(other)"
)

// withFewTags returns the pile with its rarest values as otherTagValues, and without its rarest names.
func (p *pile) withFewTags() *pile {
	type teamsTag struct{ team, name uint32 }
	names, values := census[uint32]{}, census[teamsTag]{}
	for key, v := range p.sums {
		requests := v.sums().Requests
		names.count(key.labels[Team], key.tagName, requests)
		values.count(teamsTag{key.labels[Team], key.tagName}, key.labels[Tag], requests)
	}
	if fewNames, fewValues := names.keep(mostTagNames, p.names), values.keep(mostTagValues, p.names); fewNames && fewValues {
		return p
	}
	few := newPile()
	for key, v := range p.sums {
		if _, kept := names[key.labels[Team]][key.tagName]; !kept {
			continue
		}
		labels := p.labels(key)
		if _, kept := values[teamsTag{key.labels[Team], key.tagName}][key.labels[Tag]]; !kept {
			labels[Tag] = otherTagValues
		}
		few.at(few.key(p.names[key.tagName], &labels)).add(v)
	}
	return few
}

// census counts the requests of each name's id, for each owner.
type census[Owner comparable] map[Owner]map[uint32]int64

func (c census[Owner]) count(owner Owner, id uint32, requests int64) {
	if c[owner] == nil {
		c[owner] = map[uint32]int64{}
	}
	c[owner][id] += requests
}

// keep forgets all but each owner's most used, and reports whether that left everything.
func (c census[Owner]) keep(most int, names []string) (whole bool) {
	whole = true
	for _, used := range c {
		if len(used) <= most {
			continue
		}
		ranked := slices.SortedFunc(maps.Keys(used), func(a, b uint32) int {
			return cmp.Or(cmp.Compare(used[b], used[a]), cmp.Compare(names[a], names[b]))
		})
		for _, id := range ranked[most:] {
			delete(used, id)
		}
		whole = false
	}
	return whole
}
