package ledger

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice-gateway/sluice/meter"
)

// put stores records as one batch, without waiting for the journal.
func put(t *testing.T, s *Store, records ...meter.Record) {
	t.Helper()
	_, err := s.writer.store(t.Context(), batchOf(records))
	check(t, err)
}

func minute(n int) time.Time { return noon.Add(time.Duration(n) * time.Minute) }

func TestRecordsComeInPagesNewestFirst(t *testing.T) {
	onBoth(t, func(t *testing.T, at Location) {
		s := at.store(t)
		put(t, s,
			meter.Record{ID: "late", Time: minute(9), Team: "x", Model: "big"},
			meter.Record{ID: "early", Time: minute(1), Team: "x"},
			meter.Record{ID: "tie1", Time: minute(5), Team: "y", Model: "big"},
			meter.Record{ID: "tie2", Time: minute(5), Team: "x", Model: "small"},
		)
		for want, q := range map[string]Query{
			"[[late tie2 tie1 early]]":       {To: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)},
			"[[late tie2] [tie1 early]]":     {Limit: 2},
			"[[late] [tie2] [tie1] [early]]": {Limit: 1},
			"[[late tie2] [early]]":          {Limit: 2, Team: "x"},
			"[[late tie1]]":                  {Model: "big"},
			"[[tie2 tie1]]":                  {From: minute(5), To: minute(9)},
		} {
			var pages [][]string
			for more := true; more; {
				page, err := s.Reader().Records(t.Context(), q)
				check(t, err)
				pages = append(pages, ids(page))
				if more = page.Next != nil; more {
					q.Cursor = *page.Next
				}
			}
			if got := fmt.Sprint(pages); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}

		page, err := s.Reader().Records(t.Context(), Query{Team: "nobody"})
		check(t, err)
		if data, err := json.Marshal(page); err != nil || string(data) != `{"data":[],"next":null}` {
			t.Errorf("an empty page is %s, %v", data, err)
		}
	})
}

func TestBadCursors(t *testing.T) {
	onBoth(t, func(t *testing.T, at Location) {
		r := at.store(t).Reader()
		for _, cursor := range []string{"junk", "b1", "b1_2x", "a", "a1 "} {
			_, recordsErr := r.Records(t.Context(), Query{Cursor: cursor})
			_, tailErr := r.Tail(t.Context(), Query{Cursor: cursor})
			if !errors.Is(recordsErr, ErrBadCursor) || !errors.Is(tailErr, ErrBadCursor) {
				t.Errorf("%q: %v and %v", cursor, recordsErr, tailErr)
			}
		}
	})
}

func TestTailMissesNoLongRequest(t *testing.T) {
	onBoth(t, func(t *testing.T, at Location) {
		s := at.store(t)
		put(t, s, meter.Record{ID: "before", Time: minute(5), Team: "x"})
		cursor, err := s.Reader().TailCursor(t.Context())
		check(t, err)
		put(t, s,
			meter.Record{ID: "short", Time: minute(6), Team: "x"},
			meter.Record{ID: "other", Time: minute(6), Team: "y"},
			meter.Record{ID: "long", Time: minute(1), Team: "x"},
			meter.Record{ID: "last", Time: minute(7), Team: "x"},
		)
		for _, want := range [][]string{{"short", "long"}, {"last"}, nil, nil} {
			page, err := s.Reader().Tail(t.Context(), Query{Team: "x", Limit: 2, Cursor: cursor})
			check(t, err)
			if cursor = *page.Next; !slices.Equal(ids(page), want) {
				t.Errorf("got %q, want %q", ids(page), want)
			}
		}
	})
}

func TestLookups(t *testing.T) {
	onBoth(t, func(t *testing.T, at Location) {
		s := at.store(t)
		hit := meter.Tokens{Prompt: 10, Cached: 5}
		put(t, s,
			meter.Record{ID: "a", ResponseID: "resp", Backend: "reports", Tokens: hit, CacheSource: meter.Reported},
			meter.Record{ID: "b", ResponseID: "resp", Backend: "guessed", Tokens: hit, CacheSource: meter.Estimated},
			meter.Record{ID: "c", Backend: "missed", CacheSource: meter.Reported},
		)
		ctx, r := t.Context(), s.Reader()
		if got, err := r.Record(ctx, "b"); err != nil || got.Backend != "guessed" {
			t.Errorf("by id: %+v, %v", got, err)
		}
		if got, err := r.ByResponseID(ctx, "resp"); err != nil || got.ID != "a" {
			t.Errorf("by response id: %+v, %v", got, err)
		}
		if _, err := r.Record(ctx, "z"); !errors.Is(err, ErrNotFound) {
			t.Errorf("unknown id: %v", err)
		}
		if _, err := r.ByResponseID(ctx, ""); !errors.Is(err, ErrNotFound) {
			t.Errorf("empty response id: %v", err)
		}
		// Older gateways on the same ledger read this table.
		if got, err := column[string](ctx, r.db, `SELECT backend FROM backends_reporting_hits`); err != nil || !slices.Equal(got, []string{"reports"}) {
			t.Errorf("backends: %q, %v", got, err)
		}
	})
}

func drawTime(t *rapid.T) time.Time {
	nudge := time.Duration(rapid.IntRange(-1, 1).Draw(t, "nanoseconds"))
	return minute(5 * rapid.IntRange(0, 30).Draw(t, "step")).Add(nudge)
}

func drawRecord(t *rapid.T) meter.Record {
	name := func() string { return rapid.SampledFrom([]string{"", "x", "y"}).Draw(t, "name") }
	n := func() int64 { return rapid.Int64Range(0, 1000).Draw(t, "n") }
	r := meter.Record{
		Time: drawTime(t),
		Org:  name(), Product: name(), Team: name(), Key: name(), Model: name(), Backend: name(), Class: name(), Endpoint: name(),
		Result:      rapid.SampledFrom([]meter.Result{meter.Answered, meter.Failed}).Draw(t, "result"),
		CacheSource: rapid.SampledFrom([]meter.Source{meter.Reported, meter.Unknown}).Draw(t, "source"),
		Tokens:      meter.Tokens{Prompt: n(), Cached: n(), Output: n()},
	}
	if rapid.Bool().Draw(t, "priced") {
		r.Cost = meter.Some(meter.Cost{Uncached: meter.USD(n()), Saved: meter.USD(n() - 500)})
	}
	return r
}

type bucket struct {
	start  int64
	labels Labels
}

// Whatever the grouping and the range, and however often records are stored,
// each group is the sum of its records counted once.
func TestGroupsAreTheSumsOfTheirRecords(t *testing.T) {
	onBoth(t, func(t *testing.T, at Location) {
		s := at.store(t)
		var stored []meter.Record
		unrestated := history{Eras: []era{{earliest, meter.DefaultDefinition}}}
		rapid.Check(t, func(rt *rapid.T) {
			batch := rapid.SliceOfN(rapid.Custom(drawRecord), 0, 3).Draw(rt, "batch")
			for i := range batch {
				batch[i].ID = fmt.Sprint(len(stored))
				stored = append(stored, batch[i])
			}
			repeats := stored[max(0, len(stored)-5):]
			put(t, s, append(batch, repeats...)...)

			width := time.Duration(rapid.SampledFrom([]int{7, 15, 60}).Draw(rt, "minutes")) * time.Minute
			g := Grouping{
				By:   rapid.SliceOfDistinct(rapid.SampledFrom(Dimensions()), rapid.ID).Draw(rt, "by"),
				From: drawTime(rt), To: drawTime(rt),
				Period: func(t time.Time) (start, end time.Time) {
					return t.UTC().Truncate(width), t.Truncate(width).Add(width)
				},
			}
			want := map[bucket]Sums{}
			for _, r := range stored {
				if r.Time.Before(g.From) || !r.Time.Before(g.To) {
					continue
				}
				key := bucket{start: r.Time.Truncate(width).UnixNano()}
				for _, d := range g.By {
					key.labels[d] = labelsOf(&r)[d]
				}
				sums := want[key]
				sums.Add(unrestated.sumsOf(&r, nil))
				want[key] = sums
			}

			groups, err := s.Reader().Groups(t.Context(), g)
			check(rt, err)
			got := map[bucket]Sums{}
			for _, group := range groups {
				got[bucket{group.Start.UnixNano(), group.Labels}] = group.Sums
			}
			if len(groups) != len(want) || !maps.Equal(got, want) {
				rt.Fatalf("got  %v\nwant %v", got, want)
			}
		})
	})
}
