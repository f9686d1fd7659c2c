package observe

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/otlptranslator"
	bridge "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
)

// newRegistry returns what Prometheus scrapes, and the reader that fills it.
func newRegistry(producer sdkmetric.Producer) (*prometheus.Registry, sdkmetric.Reader, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := bridge.New(bridge.WithRegisterer(registry), bridge.WithProducer(producer), bridge.WithoutScopeInfo(),
		bridge.WithTranslationStrategy(otlptranslator.UnderscoreEscapingWithSuffixes))
	if err != nil {
		return nil, nil, fmt.Errorf("set up /metrics: %w", err)
	}
	return registry, reader, nil
}

// ServeMetrics answers a scrape. If a team is named, it gives only that team's series.
func (o *Observer) ServeMetrics(w http.ResponseWriter, r *http.Request, team string) {
	gather := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := o.registry.Gather()
		if team != "" {
			families = ofTeam(families, team)
		}
		return families, err
	})
	promhttp.HandlerFor(gather, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(w, r)
}

func ofTeam(families []*dto.MetricFamily, team string) (own []*dto.MetricFamily) {
	namesTeam := func(label *dto.LabelPair) bool { return label.GetName() == "sluice_team" && label.GetValue() == team }
	for _, family := range families {
		family.Metric = slices.DeleteFunc(family.Metric, func(m *dto.Metric) bool { return !slices.ContainsFunc(m.Label, namesTeam) })
		if len(family.Metric) > 0 {
			own = append(own, family)
		}
	}
	return own
}
