package observe

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/clock"
)

func setenv(t testing.TB, assignments string) {
	for assignment := range strings.FieldsSeq(assignments) {
		name, value, _ := strings.Cut(assignment, "=")
		t.Setenv("OTEL_"+name, value)
	}
}

func TestWhichSignalsAreExported(t *testing.T) {
	for variables, want := range map[string]string{
		"": "",
		"SERVICE_NAME=a EXPORTER_OTLP_PROTOCOL=grpc":                                   "",
		"EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1":                                    "traces metrics",
		"EXPORTER_OTLP_METRICS_ENDPOINT=http://127.0.0.1:1":                            "metrics",
		"EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1 METRICS_EXPORTER=prometheus":        "traces",
		"EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1 SDK_DISABLED=true LOGS_EXPORTER=no": "",
		"LOGS_EXPORTER=OTLP METRICS_EXPORTER=prometheus,otlp":                          "metrics logs",
	} {
		t.Run(variables, func(t *testing.T) {
			setenv(t, variables)
			o, err := New("a", clock.System, slog.New(slog.DiscardHandler))
			if err != nil {
				t.Fatal(err)
			}
			var signals []string
			for _, sender := range o.exporters.senders {
				signals = append(signals, sender.signal)
			}
			if got := strings.Join(signals, " "); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestAValidVariableThatIsNotSupportedGivesAWarning(t *testing.T) {
	for variables, exported := range map[string]int{
		"TRACES_EXPORTER=zipkin":                             1,
		"METRICS_EXPORTER=console,otlp":                      2,
		"LOGS_EXPORTER=console":                              2,
		"EXPORTER_OTLP_PROTOCOL=http/json":                   2,
		"EXPORTER_OTLP_TIMEOUT=0":                            2,
		"BSP_SCHEDULE_DELAY=0":                               2,
		"TRACES_SAMPLER=parentbased_jaeger_remote":           2,
		"EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=delta": 2,
		"EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION=base2_exponential_bucket_histogram": 2,
		"EXPORTER_OTLP_TRACES_ENDPOINT=127.0.0.1:1 EXPORTER_OTLP_TRACES_PROTOCOL=grpc":           1,
	} {
		t.Run(variables, func(t *testing.T) {
			setenv(t, "EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1 "+variables)
			var logged strings.Builder
			o, err := New("a", clock.System, slog.New(slog.NewTextHandler(&logged, nil)))
			if err != nil {
				t.Fatal(err)
			}
			name, _, _ := strings.Cut(variables, "=")
			if text := logged.String(); strings.Count(text, "level=WARN") != 1 || !strings.Contains(text, "OTEL_"+name+" is") {
				t.Errorf("want one warning about OTEL_%s, got:\n%s", name, text)
			}
			if got := len(o.exporters.senders); got != exported {
				t.Errorf("%d signals are exported, want %d", got, exported)
			}
		})
	}
}

func TestAWrongVariableIsNamed(t *testing.T) {
	for variables, want := range map[string]string{
		"SDK_DISABLED=1":                                     `OTEL_SDK_DISABLED is "1"; Sluice takes true, false`,
		"TRACES_EXPORTER=otpl":                               `OTEL_TRACES_EXPORTER is "otpl"; Sluice takes otlp, none`,
		"EXPORTER_OTLP_PROTOCOL=http":                        `OTEL_EXPORTER_OTLP_PROTOCOL is "http"; Sluice takes http/protobuf, grpc`,
		"EXPORTER_OTLP_TRACES_ENDPOINT=secret:4317":          "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT is not an http or https URL",
		"EXPORTER_OTLP_HEADERS=a=1,Authorization:secret":     "OTEL_EXPORTER_OTLP_HEADERS must be a list of key=value",
		"EXPORTER_OTLP_CERTIFICATE=absent.pem":               "OTEL_EXPORTER_OTLP_CERTIFICATE can't be read",
		"RESOURCE_ATTRIBUTES=region":                         "OTEL_RESOURCE_ATTRIBUTES must be a list of key=value",
		"METRIC_EXPORT_INTERVAL=10s":                         `OTEL_METRIC_EXPORT_INTERVAL is "10s"; write a whole number`,
		"TRACES_SAMPLER=some":                                `OTEL_TRACES_SAMPLER is "some"`,
		"TRACES_SAMPLER=traceidratio TRACES_SAMPLER_ARG=NaN": `OTEL_TRACES_SAMPLER_ARG is "NaN"`,
		"EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=daily": `OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE is "daily"; Sluice takes cumulative`,
	} {
		t.Run(variables, func(t *testing.T) {
			setenv(t, "EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1 "+variables)
			err := CheckEnvironment()
			if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "secret") || strings.Contains(err.Error(), "\n") {
				t.Errorf("got %v, want one line that starts with %s", err, want)
			}
		})
	}
}
