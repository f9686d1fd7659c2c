package rollup

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sluice-gateway/sluice/meter"
)

// sumMap adds up sums by their labels. It gives each name an id, so that reading
// a million packed sums allocates nothing and hashes no text.
type sumMap struct {
	names []string // by id; 0 is the empty name
	ids   map[string]uint32
	sums  map[sumKey]*vector
}

const dimensionCount = len(meter.Labels{})

// sumKey holds the ids of a set of labels.
type sumKey struct {
	tagName uint32 // the id of the tag that these sums are for, or 0 if they are not by tag
	labels  [dimensionCount]uint32
}

func newSumMap() *sumMap {
	return &sumMap{names: []string{""}, ids: map[string]uint32{"": 0}, sums: map[sumKey]*vector{}}
}

func (p *sumMap) id(name string) uint32 {
	id, known := p.ids[name]
	if !known {
		id = uint32(len(p.names))
		p.names, p.ids[name] = append(p.names, name), id
	}
	return id
}

func (p *sumMap) key(tagName string, labels *meter.Labels) sumKey {
	key := sumKey{tagName: p.id(tagName)}
	for d, label := range labels {
		if label != "" {
			key.labels[d] = p.id(label)
		}
	}
	return key
}

func (p *sumMap) labels(key sumKey) (labels meter.Labels) {
	for d, id := range key.labels {
		labels[d] = p.names[id]
	}
	return labels
}

func (p *sumMap) at(key sumKey) *vector {
	v := p.sums[key]
	if v == nil {
		v = new(vector)
		p.sums[key] = v
	}
	return v
}

func (v *vector) add(other *vector) {
	for i, n := range other {
		v[i] = Plus(v[i], n)
	}
}

// Clients choose their tags, and one that is new on every call would make the
// sums as large as the records. So a row keeps only the tags that each team uses most.
const (
	maxTagNames  = 32
	maxTagValues = 500 // of one name

	otherTagValues = "(other)"
)

// withCommonTags returns the sums without the rarest tag names, and with the rarest values merged into otherTagValues.
func (p *sumMap) withCommonTags() *sumMap {
	type teamTag struct{ team, name uint32 }
	names, values := usage[uint32]{}, usage[teamTag]{}
	for key, v := range p.sums {
		requests := v.sums().Requests
		names.count(key.labels[meter.DimTeam], key.tagName, requests)
		values.count(teamTag{key.labels[meter.DimTeam], key.tagName}, key.labels[meter.DimTag], requests)
	}
	allNames := names.keep(maxTagNames, p.names)
	allValues := values.keep(maxTagValues, p.names)
	if allNames && allValues {
		return p
	}
	few := newSumMap()
	for key, v := range p.sums {
		if _, kept := names[key.labels[meter.DimTeam]][key.tagName]; !kept {
			continue
		}
		labels := p.labels(key)
		if _, kept := values[teamTag{key.labels[meter.DimTeam], key.tagName}][key.labels[meter.DimTag]]; !kept {
			labels[meter.DimTag] = otherTagValues
		}
		few.at(few.key(p.names[key.tagName], &labels)).add(v)
	}
	return few
}

// usage counts requests by owner and by the id of a name.
type usage[Owner comparable] map[Owner]map[uint32]int64

func (c usage[Owner]) count(owner Owner, id uint32, requests int64) {
	if c[owner] == nil {
		c[owner] = map[uint32]int64{}
	}
	c[owner][id] += requests
}

// keep forgets all but each owner's most used names, and reports whether it forgot none.
func (c usage[Owner]) keep(most int, names []string) (whole bool) {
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
