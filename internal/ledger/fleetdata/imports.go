package fleetdata

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/ledger/timeline"
	"github.com/sluice-gateway/sluice/internal/ops/audit"
	"github.com/sluice-gateway/sluice/meter"
)

// Editor changes a ledger on someone's behalf. A ledger.Editor is one.
type Editor interface {
	// Edit runs change in one transaction.
	Edit(ctx context.Context, change func(*sqldb.Tx) error) error
	// Log writes a change to the audit log, in the transaction that makes it.
	Log(ctx context.Context, tx *sqldb.Tx, kind audit.Kind, text string) error
}

var (
	// Weeks has each week from midnight UTC, since its facts have no zone.
	Weeks = timeline.NewTable[WeekFacts]("week")
	// Releases has each release at the instant that it went live.
	Releases = timeline.NewTable[Release]("release")
)

// WeekFacts are a week's figures for the scorecard, imported from another system. Nil means not known.
type WeekFacts struct {
	Week  string `json:"week"` // its first day, as 2026-03-02
	Team  string `json:"team"`
	Model string `json:"model"`

	BusyGPUHours      *float64   `json:"busy_gpu_hours"`
	PaidGPUHours      *float64   `json:"paid_gpu_hours"`
	CommittedGPUHours *float64   `json:"committed_gpu_hours"`
	GPUSpend          *meter.USD `json:"gpu_spend_usd"`
	QualifiedTasks    *int64     `json:"qualified_tasks"`
	GoodReqMinutes    *float64   `json:"good_req_minutes"`
	ReqMinutes        *float64   `json:"req_minutes"`
}

// Release says when a model was ready and when it began to serve.
type Release struct {
	Team  string    `json:"team"`
	Model string    `json:"model"`
	Ready time.Time `json:"ready_at"`
	Live  time.Time `json:"live_at"`
}

// ImportWeeks stores weeks in place of any of the same team and model that
// share a day with them. Describe gives the text for the audit log.
func ImportWeeks(ctx context.Context, e Editor, weeks []WeekFacts, describe func(replaced int) string) error {
	return e.Edit(ctx, func(tx *sqldb.Tx) error {
		var replaced int
		for _, week := range weeks {
			from, err := time.Parse(time.DateOnly, week.Week)
			if err != nil {
				return err
			}
			to, id := from.AddDate(0, 0, 7), ownerID(week.Team, week.Model)
			n, err := tx.ExecCount(ctx, `DELETE FROM timelines WHERE kind = $1 AND until > $2 AND until < $3 AND id = $4`,
				Weeks.Kind(), sqldb.Nanos(from), sqldb.Nanos(to.AddDate(0, 0, 7)), id)
			if err != nil {
				return err
			}
			replaced += n
			if err := Weeks.Put(ctx, tx, timeline.Entry[WeekFacts]{Span: timeline.At(from, to), ID: id, Value: week}); err != nil {
				return err
			}
		}
		return e.Log(ctx, tx, audit.Import, describe(replaced))
	})
}

// ImportReleases stores releases in place of any of the same team and model
// that were ready, or went live, at the same time. Describe gives the text for the audit log.
func ImportReleases(ctx context.Context, e Editor, releases []Release, describe func(replaced int) string) error {
	type moment struct {
		owner string
		at    int64
	}
	ready, live := map[moment]bool{}, map[moment]bool{}
	for _, r := range releases {
		owner := ownerID(r.Team, r.Model)
		ready[moment{owner, sqldb.Nanos(r.Ready)}], live[moment{owner, sqldb.Nanos(r.Live)}] = true, true
	}
	return e.Edit(ctx, func(tx *sqldb.Tx) error {
		stored, err := Releases.All(ctx, tx)
		if err != nil {
			return err
		}
		var replaced int
		for _, old := range stored {
			if owner := ownerID(old.Team, old.Model); ready[moment{owner, sqldb.Nanos(old.Ready)}] || live[moment{owner, sqldb.Nanos(old.Live)}] {
				n, err := tx.ExecCount(ctx, `DELETE FROM timelines WHERE kind = $1 AND until = $2 AND id = $3`, Releases.Kind(), sqldb.Nanos(old.Live)+1, old.id())
				if err != nil {
					return err
				}
				replaced += n
			}
		}
		for _, r := range releases {
			if err := Releases.Put(ctx, tx, timeline.Entry[Release]{Span: timeline.At(r.Live, r.Live), ID: r.id(), Value: r}); err != nil {
				return err
			}
		}
		return e.Log(ctx, tx, audit.Import, describe(replaced))
	})
}

func (r Release) id() string { return fmt.Sprint(ownerID(r.Team, r.Model), " ", sqldb.Nanos(r.Ready)) }

func ownerID(team, model string) string { return fmt.Sprintf("%q %q", team, model) }

// PutReplicaHours stores hours, each in place of any with the same start and backend.
func PutReplicaHours(ctx context.Context, e Editor, hours ...ReplicaHour) error {
	var entries []timeline.Entry[ReplicaHour]
	for _, h := range hours {
		entries = append(entries, h.entry())
	}
	return e.Edit(ctx, func(tx *sqldb.Tx) error { return ReplicaHours.Put(ctx, tx, entries...) })
}
