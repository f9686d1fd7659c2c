package observe

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/process/supervise"
)

// producer gives every metric to the SDK, which asks for them at each scrape and each OTLP export.
type producer struct {
	log     *slog.Logger
	clock   clock.Clock
	traffic *traffic
	state   stateReader // set by [Observer.Start]
}

// Produce implements the SDK's Producer.
func (p *producer) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	r := &reading{now: p.clock.Now(), index: map[*metric]int{}}
	// The SDK calls this from goroutines of its own. What was read before a panic is still given.
	_ = supervise.Try(p.log, "metrics collection", func() {
		p.traffic.report(r)
		p.state.report(r.series(p.state.started))
	})
	return []metricdata.ScopeMetrics{{Scope: scope, Metrics: r.metrics}}, nil
}

type metric struct {
	name, unit, description string
	bounds                  []float64 // of a histogram's buckets
}

func newMetric(name, unit, description string) *metric {
	return &metric{name: name, unit: unit, description: description}
}

// reading gathers the points of one collection, in the SDK's shapes.
type reading struct {
	now     time.Time
	metrics []metricdata.Metrics
	index   map[*metric]int
}

func (r *reading) dataOf(m *metric) *metricdata.Aggregation {
	i, known := r.index[m]
	if !known {
		i = len(r.metrics)
		r.index[m], r.metrics = i, append(r.metrics, metricdata.Metrics{Name: m.name, Unit: m.unit, Description: m.description})
	}
	return &r.metrics[i].Data
}

// series adds points that have the same labels to a reading.
type series struct {
	to     *reading
	start  time.Time // of its sums
	labels attribute.Set
}

func (r *reading) series(start time.Time, labels ...attribute.KeyValue) series {
	return series{r, start, attribute.NewSet(withoutEmpty(labels)...)}
}

func (s series) with(key attribute.Key, value string) series {
	return s.to.series(s.start, append(s.labels.ToSlice(), key.String(value))...)
}

func (s series) gauge(m *metric, value float64) {
	data := s.to.dataOf(m)
	gauge, _ := (*data).(metricdata.Gauge[float64])
	gauge.DataPoints = append(gauge.DataPoints, metricdata.DataPoint[float64]{Attributes: s.labels, Time: s.to.now, Value: value})
	*data = gauge
}

func (s series) flag(m *metric, on bool) {
	if on {
		s.gauge(m, 1)
	} else {
		s.gauge(m, 0)
	}
}

func (s series) counter(m *metric, value float64) {
	data := s.to.dataOf(m)
	sum, _ := (*data).(metricdata.Sum[float64])
	sum.Temporality, sum.IsMonotonic = metricdata.CumulativeTemporality, true
	sum.DataPoints = append(sum.DataPoints, metricdata.DataPoint[float64]{Attributes: s.labels, StartTime: s.start, Time: later(s.start, s.to.now), Value: value})
	*data = sum
}

func (s series) histogram(m *metric, h *histogram) {
	if h.count == 0 {
		return
	}
	data := s.to.dataOf(m)
	all, _ := (*data).(metricdata.Histogram[float64])
	all.Temporality = metricdata.CumulativeTemporality
	all.DataPoints = append(all.DataPoints, metricdata.HistogramDataPoint[float64]{
		Attributes: s.labels, StartTime: s.start, Time: later(s.start, s.to.now),
		Count: h.count, Sum: h.sum, Bounds: m.bounds, BucketCounts: slices.Clone(h.buckets[:len(m.bounds)+1]),
	})
	*data = all
}
