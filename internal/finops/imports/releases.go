package imports

import (
	"context"

	"github.com/sluice-gateway/sluice/internal/finops/sheet"
	"github.com/sluice-gateway/sluice/internal/ledger"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
)

var releasesLayout = &sheet.Layout{
	Name:    "a table of releases",
	Columns: []sheet.Column{{Name: "team"}, {Name: "model"}, {Name: "ready_at", Kind: sheet.Time}, {Name: "live_at", Kind: sheet.Time}},
}

// Releases imports when models were ready, and when they began to serve.
func Releases(ctx context.Context, editor ledger.Editor, files Files, options Options) (Summary, error) {
	var (
		s        Summary
		releases []fleetdata.Release
		pending  int
		seen     = map[fleetdata.Release]bool{}
		names    = unknownNames{known: options.Known}
	)
	err := s.eachRow(files, options.Sheet, func(row *sheet.Row) {
		r := fleetdata.Release{Team: row.Text("team"), Model: row.Text("model"), Ready: row.Time("ready_at").UTC()}
		if !row.Has("live_at") {
			pending++
			return
		}
		r.Live = row.Time("live_at").UTC()
		if r.Live.Before(r.Ready) {
			row.Refuse("live_at", "is before ready_at")
		}
		names.check(r.Team, r.Model)
		if !seen[r] {
			seen[r], releases = true, append(releases, r)
		}
	}, releasesLayout)
	if err != nil {
		return s, err
	}
	s.Imported = len(releases)
	names.noteIn(&s)
	if pending > 0 {
		s.note("Skipped %s with no live_at.", counted(pending, "row"))
	}
	if repeats := s.Rows - pending - s.Imported; repeats > 0 {
		s.note("Skipped %s equal to an earlier one.", counted(repeats, "row"))
	}
	err = fleetdata.ImportReleases(ctx, editor, releases, func(replaced int) string {
		return s.conclude("%s%s", counted(len(releases), "release"), replacing(replaced))
	})
	return s, err
}
