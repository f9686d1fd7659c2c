package observe

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploggrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/sluice-gateway/sluice/internal/process/supervise"
)

// complainEvery is the least time between two warnings about one signal.
const complainEvery = 5 * time.Minute

// exporters send the signals over OTLP. Each is nil if its signal is not exported.
type exporters struct {
	spans   sdktrace.SpanExporter
	metrics sdkmetric.Exporter
	logs    sdklog.Exporter

	couriers []*courier
	// abandon ends the exports that are under way, and fails all later ones.
	abandon context.CancelCauseFunc
}

func newExporters(s settings, log *slog.Logger) (*exporters, error) {
	life, abandon := context.WithCancelCause(context.Background())
	e := &exporters{abandon: abandon}
	courierOf := func(signal string) *courier {
		c := &courier{signal: signal, life: life, log: log}
		e.couriers = append(e.couriers, c)
		return c
	}
	var spansErr, metricsErr, logsErr error
	if to := s.traces; to != nil {
		exporter := spanExporter{courier: courierOf("traces")}
		if to.grpc {
			exporter.SpanExporter, spansErr = otlptracegrpc.New(life, only(to.plainLocal, otlptracegrpc.WithInsecure())...)
		} else {
			// Only this exporter could send JSON, and the signals are to be alike.
			options := append(only(to.plainLocal, otlptracehttp.WithInsecure()), otlptracehttp.WithEncoding(otlptracehttp.EncodingProtobuf))
			exporter.SpanExporter, spansErr = otlptracehttp.New(life, options...)
		}
		e.spans = exporter
	}
	if to := s.metrics; to != nil {
		exporter := metricExporter{courier: courierOf("metrics")}
		if to.grpc {
			exporter.Exporter, metricsErr = otlpmetricgrpc.New(life, only(to.plainLocal, otlpmetricgrpc.WithInsecure())...)
		} else {
			exporter.Exporter, metricsErr = otlpmetrichttp.New(life, only(to.plainLocal, otlpmetrichttp.WithInsecure())...)
		}
		e.metrics = exporter
	}
	if to := s.logs; to != nil {
		exporter := logExporter{courier: courierOf("logs")}
		if to.grpc {
			exporter.Exporter, logsErr = otlploggrpc.New(life, only(to.plainLocal, otlploggrpc.WithInsecure())...)
		} else {
			exporter.Exporter, logsErr = otlploghttp.New(life, only(to.plainLocal, otlploghttp.WithInsecure())...)
		}
		e.logs = exporter
	}
	if err := errors.Join(spansErr, metricsErr, logsErr); err != nil {
		return nil, fmt.Errorf("set up OTLP by the OTEL_EXPORTER_OTLP_* variables: %w", err)
	}
	return e, nil
}

func only[Option any](wanted bool, option Option) []Option {
	if wanted {
		return []Option{option}
	}
	return nil
}

// courier runs one signal's exports. It keeps their errors from the SDK, which would print every one.
type courier struct {
	signal   string
	life     context.Context
	log      *slog.Logger
	failures atomic.Int64

	mu         sync.Mutex
	complained time.Time
	owesRelief bool // the last thing logged was a failure
}

func (c *courier) deliver(ctx context.Context, export func(context.Context) error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.life, func() { cancel(context.Cause(c.life)) })()
	_ = supervise.Try(c.log, "OTLP export", func() { c.note(export(ctx), time.Now()) })
}

func (c *courier) note(err error, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		if c.owesRelief {
			c.log.Info("the OTLP collector is taking data again", "signal", c.signal)
		}
		c.owesRelief = false
		return
	}
	if failures := c.failures.Add(1); now.Sub(c.complained) >= complainEvery {
		c.log.Warn("can't export to the OTLP collector; requests are not affected", "signal", c.signal, "failures", failures, "error", err)
		c.complained, c.owesRelief = now, true
	}
}

type spanExporter struct {
	sdktrace.SpanExporter
	*courier
}

func (e spanExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	e.deliver(ctx, func(ctx context.Context) error { return e.SpanExporter.ExportSpans(ctx, spans) })
	return nil
}

type metricExporter struct {
	sdkmetric.Exporter
	*courier
}

func (e metricExporter) Export(ctx context.Context, metrics *metricdata.ResourceMetrics) error {
	e.deliver(ctx, func(ctx context.Context) error { return e.Exporter.Export(ctx, metrics) })
	return nil
}

type logExporter struct {
	sdklog.Exporter
	*courier
}

func (e logExporter) Export(ctx context.Context, records []sdklog.Record) error {
	e.deliver(ctx, func(ctx context.Context) error { return e.Exporter.Export(ctx, records) })
	return nil
}
