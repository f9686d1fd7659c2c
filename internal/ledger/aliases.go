package ledger

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"github.com/sluice-gateway/sluice/cache"
	"github.com/sluice-gateway/sluice/internal/calendar"
	"github.com/sluice-gateway/sluice/internal/ledger/auditlog"
	"github.com/sluice-gateway/sluice/internal/ledger/datadir"
	"github.com/sluice-gateway/sluice/internal/ledger/fleetdata"
	"github.com/sluice-gateway/sluice/internal/ledger/history"
	"github.com/sluice-gateway/sluice/internal/ledger/kv"
	"github.com/sluice-gateway/sluice/internal/ledger/rollup"
	"github.com/sluice-gateway/sluice/internal/ledger/sqldb"
	"github.com/sluice-gateway/sluice/internal/ledger/timeline"
	"github.com/sluice-gateway/sluice/internal/ops/slo"
	"github.com/sluice-gateway/sluice/meter"
	"github.com/sluice-gateway/sluice/policy"
)

// These names stand in until the callers use the packages below.
type (
	Sums               = rollup.Sums
	TaskSums           = rollup.TaskSums
	Grouping           = rollup.Grouping
	Group              = rollup.Group
	Filter             = rollup.Filter
	Service            = rollup.Service
	Services           = rollup.Services
	ServiceQuery       = rollup.ServiceQuery
	Timing             = rollup.Timing
	BillChange         = fleetdata.BillChange
	BillLine           = fleetdata.BillLine
	ChargeKind         = fleetdata.ChargeKind
	Coverage           = fleetdata.Coverage
	Gauge              = fleetdata.Gauge
	Purchase           = fleetdata.Purchase
	Release            = fleetdata.Release
	ReplicaHour        = fleetdata.ReplicaHour
	Statement          = fleetdata.Statement
	WeekFacts          = fleetdata.WeekFacts
	Dimension          = meter.Dimension
	Labels             = meter.Labels
	ReusedVersionError = history.ReusedVersionError
	AuditQuery         = auditlog.Query
	AuditPage          = auditlog.Page
)

const (
	Tag       = meter.DimTag
	Org       = meter.DimOrg
	Product   = meter.DimProduct
	Team      = meter.DimTeam
	Key       = meter.DimKey
	Model     = meter.DimModel
	Backend   = meter.DimBackend
	Class     = meter.DimClass
	Endpoint  = meter.DimEndpoint
	Template  = meter.DimTemplate
	Holdout   = meter.DimHoldout
	Cause     = meter.DimCause
	Line      = meter.DimLine
	Committed = fleetdata.Committed
	OnDemand  = fleetdata.OnDemand
	Spot      = fleetdata.Spot
	GPUTime   = fleetdata.GPUTime
	Unused    = fleetdata.Unused
	Credit    = fleetdata.Credit
	Tax       = fleetdata.Tax
	MaxLimit  = sqldb.MaxPageSize
	FactsFile = datadir.FactsFile
	Current   = datadir.Current
)

var (
	Dimensions   = meter.Dimensions
	Timings      = rollup.Timings
	Probe        = sqldb.Probe
	ErrBadCursor = sqldb.ErrBadCursor
	ErrNoBackup  = sqldb.ErrNoBackup

	ReplicaHours = Timeline[ReplicaHour]{fleetdata.ReplicaHours}
	BillLines    = Timeline[BillLine]{fleetdata.BillLines}
	Weeks        = Timeline[WeekFacts]{fleetdata.Weeks}
	Releases     = Timeline[Release]{fleetdata.Releases}

	Secrets        = Shelf[Secret]{kv.NewTable[Secret]("secret")}
	Orders         = Shelf[policy.Order]{kv.NewTable[policy.Order]("order")}
	Drains         = Shelf[policy.Drain]{kv.NewTable[policy.Drain]("drain")}
	Keys           = Shelf[policy.Key]{kv.NewTable[policy.Key]("key")}
	BudgetAlerts   = Shelf[policy.Alerted]{kv.NewTable[policy.Alerted]("budget_alert")}
	VolatileLines  = Shelf[cache.VolatileLine]{kv.NewTable[cache.VolatileLine]("volatile_line")}
	Providers      = Shelf[bool]{kv.NewTable[bool]("provider")}
	OtherModels    = Shelf[[]string]{kv.NewTable[[]string]("other_models")}
	CacheReporters = Shelf[CacheReporting]{kv.NewTable[CacheReporting]("cache_reporter")}
	Targets        = Shelf[slo.Targets]{Objectives}
	BurnAlerts     = Shelf[slo.Alert]{ActiveAlerts}
)

type Timeline[T any] struct{ table timeline.Table[T] }

func (l Timeline[T]) Between(ctx context.Context, r *Reader, from, to time.Time) ([]T, error) {
	return l.table.Between(ctx, r.db, from, to)
}

type Shelf[T any] struct{ table kv.Table[T] }

func (s Shelf[T]) All(ctx context.Context, r *Reader) (map[string]T, error) {
	return s.table.All(ctx, r.db)
}
func (s Shelf[T]) Put(store *Store, id string, value T) { s.table.Put(store.KV(), id, value) }
func (s Shelf[T]) Delete(store *Store, id string)       { s.table.Delete(store.KV(), id) }

type Note[T any] struct{ File string }

func (n Note[T]) Load(s *Store) (*T, datadir.Trust, error) {
	return datadir.StateFile[T]{Name: n.File}.Load(s.dir)
}
func (n Note[T]) Save(s *Store, value T) error {
	return datadir.StateFile[T]{Name: n.File}.Save(s.dir, value)
}
func (n Note[T]) Remove(s *Store) error { return datadir.StateFile[T]{Name: n.File}.Remove(s.dir) }

func (s *Store) Settle(ctx context.Context) error            { return s.Flush(ctx) }
func (s *Store) TrackSpending(zone *time.Location)           { s.Spending().Track(zone) }
func (s *Store) LostSpending(period calendar.Period) []Group { return s.Spending().Lost(period) }

type Recalled struct {
	Taken      time.Time
	Repricings int64
	Alerted    map[string]policy.Alerted
	Groups     []Group
}

func (s *Store) RecallSpending(period calendar.Period) (Recalled, error) {
	saved, err := s.Spending().Saved(period)
	r := Recalled{saved.Taken, saved.Repricings, map[string]policy.Alerted{}, saved.Groups}
	for team, alert := range saved.Alerted {
		r.Alerted[team] = policy.Alerted(alert)
	}
	return r, err
}

func (r *Reader) ShelvesChanged(ctx context.Context) (int64, error) { return kv.Version(ctx, r.db) }
func (r *Reader) Statements(ctx context.Context) ([]Statement, error) {
	return fleetdata.Statements.All(ctx, r.db)
}
func (e Editor) ImportBill(ctx context.Context, bill []Statement, describe func(BillChange) string) error {
	return fleetdata.ImportBill(ctx, e, bill, describe)
}
func (e Editor) ImportWeeks(ctx context.Context, weeks []WeekFacts, describe func(int) string) error {
	return fleetdata.ImportWeeks(ctx, e, weeks, describe)
}
func (e Editor) ImportReleases(ctx context.Context, releases []Release, describe func(int) string) error {
	return fleetdata.ImportReleases(ctx, e, releases, describe)
}
func (e Editor) PutReplicaHours(ctx context.Context, hours ...ReplicaHour) error {
	return fleetdata.PutReplicaHours(ctx, e, hours...)
}

// Secret is random bytes that gateways must share. Its JSON is a stored format.
type Secret struct {
	Value []byte    `json:"value"`
	Made  time.Time `json:"made"`
}

// NewSecret makes a Secret.
func NewSecret() *Secret {
	s := &Secret{Value: make([]byte, 32), Made: time.Now().UTC()}
	rand.Read(s.Value)
	return s
}

// Precedes reports whether s is the older of two secrets. Of two that differ, exactly one is.
func (s *Secret) Precedes(other *Secret) bool {
	return cmp.Or(s.Made.Compare(other.Made), bytes.Compare(s.Value, other.Value)) < 0
}

// CacheReporting says on which routes a backend has reported a cache hit.
type CacheReporting struct {
	Routes []string `json:"routes"`
	// EngineStarted is when the engine said that it had started, in Unix seconds, or 0.
	EngineStarted float64 `json:"engine_started,omitempty"`
}
