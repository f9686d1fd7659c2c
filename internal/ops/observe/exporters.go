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

// warnEvery is the least time between two warnings about one signal.
const warnEvery = 5 * time.Minute

// exporters send the signals over OTLP. Each is nil if its signal is not exported.
type exporters struct {
	spans   sdktrace.SpanExporter
	metrics sdkmetric.Exporter
	logs    sdklog.Exporter

	senders []*sender
	// abandon ends the exports that are under way, and fails all later ones.
	abandon context.CancelCauseFunc
}

func newExporters(s settings, log *slog.Logger) (*exporters, error) {
	lifetime, abandon := context.WithCancelCause(context.Background())
	e := &exporters{abandon: abandon}
	senderOf := func(signal string) *sender {
		c := &sender{signal: signal, lifetime: lifetime, log: log}
		e.senders = append(e.senders, c)
		return c
	}
	var spansErr, metricsErr, logsErr error
	if to := s.traces; to != nil {
		exporter := spanExporter{sender: senderOf("traces")}
		if to.grpc {
			exporter.SpanExporter, spansErr = otlptracegrpc.New(lifetime, optionIf(to.plainLocal, otlptracegrpc.WithInsecure())...)
		} else {
			// Of the three exporters only this one can send JSON. It is held to protobuf, so that all signals are
			// sent alike.
			options := append(optionIf(to.plainLocal, otlptracehttp.WithInsecure()), otlptracehttp.WithEncoding(otlptracehttp.EncodingProtobuf))
			exporter.SpanExporter, spansErr = otlptracehttp.New(lifetime, options...)
		}
		e.spans = exporter
	}
	if to := s.metrics; to != nil {
		exporter := metricExporter{sender: senderOf("metrics")}
		if to.grpc {
			exporter.Exporter, metricsErr = otlpmetricgrpc.New(lifetime, optionIf(to.plainLocal, otlpmetricgrpc.WithInsecure())...)
		} else {
			exporter.Exporter, metricsErr = otlpmetrichttp.New(lifetime, optionIf(to.plainLocal, otlpmetrichttp.WithInsecure())...)
		}
		e.metrics = exporter
	}
	if to := s.logs; to != nil {
		exporter := logExporter{sender: senderOf("logs")}
		if to.grpc {
			exporter.Exporter, logsErr = otlploggrpc.New(lifetime, optionIf(to.plainLocal, otlploggrpc.WithInsecure())...)
		} else {
			exporter.Exporter, logsErr = otlploghttp.New(lifetime, optionIf(to.plainLocal, otlploghttp.WithInsecure())...)
		}
		e.logs = exporter
	}
	if err := errors.Join(spansErr, metricsErr, logsErr); err != nil {
		return nil, fmt.Errorf("set up OTLP by the OTEL_EXPORTER_OTLP_* variables: %w", err)
	}
	return e, nil
}

func optionIf[Option any](wanted bool, option Option) []Option {
	if wanted {
		return []Option{option}
	}
	return nil
}

// sender runs the exports of one signal. It logs their errors itself, at most once in warnEvery, because the SDK
// would print every one.
type sender struct {
	signal   string
	lifetime context.Context
	log      *slog.Logger
	failures atomic.Int64

	mu          sync.Mutex
	lastWarning time.Time
	warned      bool // a failure has been logged, and the recovery has not
}

func (s *sender) send(ctx context.Context, export func(context.Context) error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.lifetime, func() { cancel(context.Cause(s.lifetime)) })()
	_ = supervise.Try(s.log, "OTLP export", func() { s.note(export(ctx), time.Now()) })
}

func (s *sender) note(err error, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		if s.warned {
			s.log.Info("the OTLP collector is taking data again", "signal", s.signal)
		}
		s.warned = false
		return
	}
	if failures := s.failures.Add(1); now.Sub(s.lastWarning) >= warnEvery {
		s.log.Warn("can't export to the OTLP collector; requests are not affected", "signal", s.signal, "failures", failures, "error", err)
		s.lastWarning, s.warned = now, true
	}
}

type spanExporter struct {
	sdktrace.SpanExporter
	*sender
}

func (e spanExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	e.send(ctx, func(ctx context.Context) error { return e.SpanExporter.ExportSpans(ctx, spans) })
	return nil
}

type metricExporter struct {
	sdkmetric.Exporter
	*sender
}

func (e metricExporter) Export(ctx context.Context, metrics *metricdata.ResourceMetrics) error {
	e.send(ctx, func(ctx context.Context) error { return e.Exporter.Export(ctx, metrics) })
	return nil
}

type logExporter struct {
	sdklog.Exporter
	*sender
}

func (e logExporter) Export(ctx context.Context, records []sdklog.Record) error {
	e.send(ctx, func(ctx context.Context) error { return e.Exporter.Export(ctx, records) })
	return nil
}
