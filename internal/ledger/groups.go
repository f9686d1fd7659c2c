package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

// Grouping says which records to sum, and which to keep apart.
type Grouping struct {
	By       []Dimension
	Tag      string    // the name of the tag whose values are the dimension Tag
	From, To time.Time // To is exclusive; a zero time sets no limit
	Only     Filter

	// Period returns the start and the end of the period that holds t. Nil
	// makes all time one period.
	Period func(t time.Time) (start, end time.Time)
}

// Filter narrows sums to one team, one model, or both. A zero field selects them all.
type Filter struct{ Team, Model string }

// Selects reports whether sums with some labels pass the filter.
func (f Filter) Selects(labels *Labels) bool {
	return unsetOr(f.Team, labels[Team]) && unsetOr(f.Model, labels[Model])
}

// Group is the sums of the records that share a period and some labels.
type Group struct {
	Start  time.Time // of the period; zero without one
	Labels Labels    // empty but for the dimensions grouped by
	Sums
}

// Groups sums records by arrival time, all from one state of the ledger. It
// returns no empty groups. Earlier periods come first, in no other order.
func (r *Reader) Groups(ctx context.Context, g Grouping) (groups []Group, err error) {
	err = r.EachGroup(ctx, g, func(group *Group) error {
		groups = append(groups, *group)
		return nil
	})
	return groups, err
}

// EachGroup is [Reader.Groups] with only one period in memory at a time. The pointer is valid only during the visit.
func (r *Reader) EachGroup(ctx context.Context, g Grouping, visit func(*Group) error) error {
	return r.read(ctx, "sum records", func(tx *txn) error { return eachGroup(ctx, tx, g, visit) })
}

func eachGroup(ctx context.Context, tx *txn, g Grouping, visit func(*Group) error) error {
	h, err := loadHistory(ctx, tx)
	if err != nil {
		return err
	}
	editions, err := laterEditions(ctx, tx)
	if err != nil {
		return err
	}
	if slices.Contains(g.By, Tag) && slices.Max(g.By) >= firstDimensions {
		return errTagsAndAddedDimension
	}
	for rest := h.readable(spanOf(g.From, g.To)); ; {
		// Going from one bucket in use to the next skips empty periods.
		next, err := sumsTable.nextInUse(ctx, tx, bucketStart(rest.from))
		if rest.from = max(rest.from, next.Int64); err != nil || !next.Valid || rest.from >= rest.to {
			return err
		}
		period, start := rest, time.Time{}
		if g.Period != nil {
			var end time.Time
			start, end = g.Period(time.Unix(0, rest.from))
			if period.to = min(end.UnixNano(), rest.to); period.to <= period.from {
				return fmt.Errorf("the period that starts at %v ends too soon, at %v", start, end)
			}
		}
		sum := newSummation(tx, g)
		sum.editions = editions
		if err := sum.addSpan(ctx, period); err != nil {
			return err
		}
		if err := sum.each(start, visit); err != nil {
			return err
		}
		rest.from = period.to
	}
}

// summation gathers the sums of one period. Those with a value of the tag are
// also in those without, until each takes them out.
type summation struct {
	*pile
	tx       *txn
	kept     [dimensionCount]uint32 // all ones for a dimension that is grouped by
	tagName  uint32
	editions []slotTable // the later ones

	team, model uint32 // of the filter
}

func newSummation(tx *txn, g Grouping) *summation {
	s := &summation{pile: newPile(), tx: tx}
	for _, d := range g.By {
		s.kept[d] = ^uint32(0)
	}
	s.tagName = s.id(g.Tag) & s.kept[Tag]
	s.team, s.model = s.id(g.Only.Team), s.id(g.Only.Model)
	return s
}

func (s *summation) place(key *pileKey) bool {
	if key.tagName != 0 && (key.tagName != s.tagName || key.labels[Tag] == 0) {
		return false
	}
	if !unsetOr(s.team, key.labels[Team]) || !unsetOr(s.model, key.labels[Model]) {
		return false
	}
	key.tagName = 0
	for d, mask := range &s.kept {
		key.labels[d] &= mask
	}
	return true
}

// add counts sums under a record's labels and tags.
func (s *summation) add(r *meter.Record, sums Sums) {
	labels, v := labelsOf(r), sums.vector()
	count := func(key pileKey) {
		if s.place(&key) {
			s.at(key).add(&v)
		}
	}
	count(s.key("", &labels))
	for _, tag := range r.Tags {
		if s.tagName != 0 && tag.Key == s.names[s.tagName] {
			labels[Tag] = tag.Value
			count(s.key(tag.Key, &labels))
		}
	}
}

func (s *summation) each(start time.Time, visit func(*Group) error) error {
	for key, v := range s.sums {
		if key.labels[Tag] != 0 {
			key.labels[Tag] = 0
			tagged := v.sums().negated()
			s.at(key).add(new(tagged.vector()))
		}
	}
	group := Group{Start: start}
	for key, v := range s.sums {
		if *v == (vector{}) {
			continue
		}
		group.Labels, group.Sums = s.labels(key), v.sums()
		if err := visit(&group); err != nil {
			return err
		}
	}
	return nil
}

// addSpan reads whole buckets from their sums, and ragged ends from the records.
func (s *summation) addSpan(ctx context.Context, all span) error {
	whole := span{ceilTo(all.from, bucketWidth), bucketStart(all.to)}
	if whole.from >= whole.to {
		return s.addRecords(ctx, all)
	}
	return errors.Join(
		s.addRecords(ctx, span{all.from, whole.from}),
		sumsTable.read(ctx, s.tx, whole, s.tagName != 0, func(row packed) error {
			return errors.Join(s.unpack(row.main, s.place), s.unpack(row.detail, s.place))
		}),
		s.addEditions(ctx, whole),
		s.addRecords(ctx, span{whole.to, all.to}),
	)
}

func (s *summation) addRecords(ctx context.Context, times span) error {
	if times.from == times.to {
		return nil
	}
	return eachShare(ctx, s.tx, times, s.add)
}
