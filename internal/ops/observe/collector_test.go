package observe_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	logs "go.opentelemetry.io/proto/otlp/collector/logs/v1"
	metrics "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	traces "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	logspb "go.opentelemetry.io/proto/otlp/logs/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
)

// collector is an OTLP receiver. Read its fields once the gateway has stopped.
type collector struct {
	stalls  atomic.Bool // it answers no export
	stalled atomic.Int32

	mu       sync.Mutex
	spans    []*tracepb.Span
	metrics  map[string]*metricspb.Metric // the latest of each
	logs     []*logspb.LogRecord
	resource map[string]string
	tenants  []string // the header x-tenant of each export
	raw      []byte   // of all exports
}

// collect starts a collector, and points the environment at it.
func collect(t *testing.T, protocol string) *collector {
	c := &collector{metrics: map[string]*metricspb.Metric{}}
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
	if protocol == "grpc" {
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", c.serveGRPC(t))
	} else {
		server := httptest.NewServer(c)
		t.Cleanup(server.Close)
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
	}
	return c
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	export := map[string]proto.Message{
		"/v1/traces": new(traces.ExportTraceServiceRequest), "/v1/metrics": new(metrics.ExportMetricsServiceRequest), "/v1/logs": new(logs.ExportLogsServiceRequest),
	}[r.URL.Path]
	if body, err := io.ReadAll(r.Body); err != nil || export == nil || proto.Unmarshal(body, export) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	c.take(r.Context(), export, r.Header.Values("X-Tenant"))
}

func (c *collector) serveGRPC(t *testing.T) (url string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, export any, _ *grpc.UnaryServerInfo, _ grpc.UnaryHandler) (any, error) {
		c.take(ctx, export.(proto.Message), metadata.ValueFromIncomingContext(ctx, "x-tenant"))
		return new(traces.ExportTraceServiceResponse), nil // every signal's success is the empty message
	}))
	traces.RegisterTraceServiceServer(server, traces.UnimplementedTraceServiceServer{})
	metrics.RegisterMetricsServiceServer(server, metrics.UnimplementedMetricsServiceServer{})
	logs.RegisterLogsServiceServer(server, logs.UnimplementedLogsServiceServer{})
	go server.Serve(listener) //nolint:errcheck // it returns when it is stopped
	t.Cleanup(server.Stop)
	return "http://" + listener.Addr().String()
}

func (c *collector) take(ctx context.Context, export proto.Message, tenants []string) {
	if c.stalls.Load() {
		c.stalled.Add(1)
		<-ctx.Done()
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tenants = append(c.tenants, tenants...)
	c.raw, _ = proto.MarshalOptions{}.MarshalAppend(c.raw, export)
	switch export := export.(type) {
	case *traces.ExportTraceServiceRequest:
		c.spans = append(c.spans, export.ResourceSpans[0].ScopeSpans[0].Spans...)
	case *metrics.ExportMetricsServiceRequest:
		c.resource = texts(export.ResourceMetrics[0].Resource.Attributes)
		for _, metric := range export.ResourceMetrics[0].ScopeMetrics[0].Metrics {
			c.metrics[metric.Name] = metric
		}
	case *logs.ExportLogsServiceRequest:
		c.logs = append(c.logs, export.ResourceLogs[0].ScopeLogs[0].LogRecords...)
	}
}

// children returns a span's children, in the order that they began.
func (c *collector) children(of []byte) (spans []*tracepb.Span) {
	for _, span := range c.spans {
		if slices.Equal(span.ParentSpanId, of) {
			spans = append(spans, span)
		}
	}
	slices.SortStableFunc(spans, func(a, b *tracepb.Span) int { return int(int64(a.StartTimeUnixNano - b.StartTimeUnixNano)) })
	return spans
}

// outline writes the spans under one as text, with ! after each that is in error.
func (c *collector) outline(under []byte) (text string) {
	for i, span := range c.children(under) {
		if i > 0 {
			text += ", "
		}
		text += span.Name
		if span.Status.GetCode() == tracepb.Status_STATUS_CODE_ERROR {
			text += "!"
		}
		if inner := c.outline(span.SpanId); inner != "" {
			text += " (" + inner + ")"
		}
	}
	return text
}

func texts(attributes []*common.KeyValue) map[string]string {
	all := map[string]string{}
	for _, a := range attributes {
		if all[a.Key] = a.Value.GetStringValue(); all[a.Key] == "" {
			all[a.Key] = strconv.FormatInt(a.Value.GetIntValue(), 10)
		}
	}
	return all
}
