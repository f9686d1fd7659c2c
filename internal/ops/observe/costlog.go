package observe

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	"go.opentelemetry.io/otel/trace"
)

// logCost exports a record. Its body is the journal's JSON, which keeps the dollars exact.
func (o *Observer) logCost(end ending, within traceparent) {
	var entry log.Record
	entry.SetEventName("sluice.cost_record")
	entry.SetTimestamp(end.at)
	entry.SetSeverity(log.SeverityInfo)
	entry.SetBody(attribute.StringValue(string(end.AppendJSON(make([]byte, 0, 2048)))))
	entry.AddAttributes(withoutBlanks([]attribute.KeyValue{
		keyRequestID.String(end.ID), keyTeam.String(end.Team), keyClass.String(end.Class), keyModel.String(end.Model), keyResult.String(string(end.Result)),
	})...)
	ctx := context.Background()
	if within.span.IsValid() {
		ctx = trace.ContextWithSpanContext(ctx, trace.NewSpanContext(trace.SpanContextConfig{TraceID: within.trace, SpanID: within.span, TraceFlags: within.flags}))
	}
	o.costLog.Emit(ctx, entry)
}
