// Package observe reports what a gateway does to OpenTelemetry and Prometheus.
//
// A request adds to sums in this package's own tables, which allocates nothing. The SDK reads those when it is
// scraped or exports. A request that is sampled also notes a few times, and its spans are built from them when it
// ends. A request never waits for a collector: what does not fit in an exporter's queue is dropped.
//
// Every label's value is a constant or comes from the configuration, so no client can add a series.
package observe

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice-gateway/sluice/internal/clock"
	"github.com/sluice-gateway/sluice/internal/config"
	"github.com/sluice-gateway/sluice/internal/ops/slo"
	"github.com/sluice-gateway/sluice/internal/ops/status"
	"github.com/sluice-gateway/sluice/internal/process/supervise"
	"github.com/sluice-gateway/sluice/internal/process/version"
)

// lastExportWait is how long a collector may hold up a stop.
const lastExportWait = 2 * time.Second

var scope = instrumentation.Scope{Name: "github.com/sluice-gateway/sluice"}

// Process is the running gateway, from which the gauges are read.
type Process interface {
	Config() *config.Config
	Status() status.Status
	BurnRates() []slo.Rate
}

// Observer is one gateway's traces, metrics and logs. It sets none of the SDK's globals.
type Observer struct {
	log       *slog.Logger
	clock     clock.Clock
	sampler   sampler
	resource  *resource.Resource
	exporters *exporters
	registry  *prometheus.Registry
	scraped   sdkmetric.Reader
	traffic   traffic
	producer  producer

	// Start sets the rest.
	tracer    trace.Tracer // nil unless spans are exported
	costLog   log.Logger   // nil unless records are exported
	shutdowns []func(context.Context) error
}

// New sets up an Observer from the OTEL_* variables. It makes no connection. Call Start next.
func New(gateway string, clock clock.Clock, logger *slog.Logger) (*Observer, error) {
	settings, err := readSettings()
	if err != nil {
		return nil, err
	}
	for _, warning := range settings.warnings {
		logger.Warn("check the environment", "warning", warning)
	}
	for _, name := range settings.ignored {
		if err := os.Unsetenv(name); err != nil {
			return nil, err
		}
	}
	o := &Observer{log: logger, clock: clock, sampler: settings.sampler}
	o.producer = producer{log: logger, clock: clock, traffic: &o.traffic}
	o.resource, err = resource.New(context.Background(), resource.WithTelemetrySDK(), resource.WithAttributes(
		attribute.String("service.name", "sluice"),
		attribute.String("service.version", version.String()),
		attribute.String("service.instance.id", gateway),
	), resource.WithFromEnv())
	if err != nil && !settings.disabled {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	if o.registry, o.scraped, err = newRegistry(&o.producer); err != nil {
		return nil, err
	}
	if o.exporters, err = newExporters(settings, logger); err != nil {
		return nil, err
	}
	return o, nil
}

// CheckEnvironment returns the mistakes in the OTEL_* variables.
func CheckEnvironment() error {
	_, err := readSettings()
	return err
}

// EnvironmentWarnings describes the OTEL_* values that are valid, but that the gateway does without.
func EnvironmentWarnings() []string {
	settings, _ := readSettings() // CheckEnvironment has the mistakes
	return settings.warnings
}

// Start begins to export. It must come before any request or scrape, and Close after the last.
func (o *Observer) Start(process Process) {
	o.producer.state = stateReader{process, o.exporters.senders, o.clock.Now()}
	metering := []sdkmetric.Option{sdkmetric.WithResource(o.resource), sdkmetric.WithReader(o.scraped)}
	if exporter := o.exporters.metrics; exporter != nil {
		metering = append(metering, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter, sdkmetric.WithProducer(&o.producer))))
	}
	o.shutdowns = append(o.shutdowns, sdkmetric.NewMeterProvider(metering...).Shutdown, o.startPruning(process))
	if exporter := o.exporters.spans; exporter != nil {
		provider := sdktrace.NewTracerProvider(sdktrace.WithResource(o.resource), sdktrace.WithBatcher(exporter),
			sdktrace.WithSampler(sdktrace.AlwaysSample()), sdktrace.WithIDGenerator(chosenIDs{}))
		o.tracer, o.shutdowns = provider.Tracer(scope.Name), append(o.shutdowns, provider.Shutdown)
	}
	if exporter := o.exporters.logs; exporter != nil {
		provider := sdklog.NewLoggerProvider(sdklog.WithResource(o.resource), sdklog.WithProcessor(sdklog.NewBatchProcessor(exporter)))
		o.costLog, o.shutdowns = provider.Logger(scope.Name), append(o.shutdowns, provider.Shutdown)
	}
}

// Close exports what is left, for as long as lastExportWait.
func (o *Observer) Close() {
	giveUp := time.AfterFunc(lastExportWait, func() { o.exporters.abandon(errors.New("the gateway is stopping")) })
	defer giveUp.Stop()
	ctx, cancel := context.WithTimeout(context.Background(), 2*lastExportWait)
	defer cancel()
	var closing sync.WaitGroup
	for _, shutdown := range o.shutdowns {
		closing.Go(func() {
			_ = supervise.Try(o.log, "OTLP export", func() { _ = shutdown(ctx) }) // the exporters log their own failures
		})
	}
	closing.Wait()
}

// keepRemovedFor is how long the series of something that was removed are kept, so that their last values are
// collected.
const keepRemovedFor = 5 * time.Minute

// startPruning prunes the series once a minute. It can't wait for a scrape, since discovery keeps changing the
// backends even if nothing scrapes.
func (o *Observer) startPruning(process Process) (stop func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.Background())
	go supervise.Run(ctx, o.log, "metrics upkeep", func() {
		for clock.Sleep(ctx, time.Minute) {
			o.traffic.prune(process, o.clock.Now().Add(-keepRemovedFor))
		}
	})
	return func(context.Context) error {
		cancel()
		return nil
	}
}
