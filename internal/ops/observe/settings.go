package observe

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// settings are the OTEL_* variables that the gateway acts on. The SDK reads the others itself, but ignores
// mistakes in them, so they are checked here too.
type settings struct {
	disabled              bool
	traces, metrics, logs *destination // nil if the signal is not exported
	sampler               sampler
	warnings              []string // about values that the standard allows and Sluice lacks
	ignored               []string // variables that the SDK must not see
}

type destination struct {
	grpc bool
	// plainLocal selects the standard's default endpoint, http://localhost. The SDK's own default uses TLS.
	plainLocal bool
}

// environment reads variables, and collects their mistakes.
type environment struct{ mistakes, warnings, ignored []string }

// unsupported has the values that OpenTelemetry defines and Sluice lacks, by the end of the variable's name.
// A platform often sets these for every process, so they must not keep a gateway from starting.
var unsupported = []struct {
	suffix  string
	values  []string
	instead string
}{
	{"_EXPORTER", []string{"zipkin", "jaeger", "console", "logging", "otlp/stdout"}, "that exporter is left out"},
	{"_PROTOCOL", []string{"http/json"}, "it sends http/protobuf"},
	{"_COMPRESSION", []string{"zstd", "deflate", "snappy"}, "it sends without compression"},
	{"_TEMPORALITY_PREFERENCE", []string{"delta", "lowmemory"}, "its sums are cumulative"},
	{"_HISTOGRAM_AGGREGATION", []string{"base2_exponential_bucket_histogram"}, "its histograms have explicit buckets"},
	{"_SAMPLER", []string{"jaeger_remote", "parentbased_jaeger_remote", "xray"}, "it samples as parentbased_always_on"},
}

func readSettings() (settings, error) {
	var env environment
	var s settings
	s.disabled = env.choice("OTEL_SDK_DISABLED", "true", "false") == "true"
	if s.disabled {
		return s, nil
	}
	env.pairs("OTEL_RESOURCE_ATTRIBUTES", anyKey)
	if env.exports("TRACES", true, "otlp", "none") {
		s.traces, s.sampler = env.destination("TRACES"), env.sampler()
		env.counts("OTEL_BSP_", "SCHEDULE_DELAY", "EXPORT_TIMEOUT", "MAX_QUEUE_SIZE", "MAX_EXPORT_BATCH_SIZE")
	}
	if env.exports("METRICS", true, "otlp", "prometheus", "none") {
		s.metrics = env.destination("METRICS")
		env.counts("OTEL_METRIC_EXPORT_", "INTERVAL", "TIMEOUT")
		env.choice("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "cumulative")
		env.choice("OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION", "explicit_bucket_histogram")
	}
	// Records hold clients' tags and users, so an endpoint alone does not send them.
	if env.exports("LOGS", false, "otlp", "none") {
		s.logs = env.destination("LOGS")
		env.counts("OTEL_BLRP_", "SCHEDULE_DELAY", "EXPORT_TIMEOUT", "MAX_QUEUE_SIZE", "MAX_EXPORT_BATCH_SIZE")
	}
	s.warnings, s.ignored = env.warnings, env.ignored
	if len(env.mistakes) > 0 {
		return s, errors.New(strings.Join(env.mistakes, "\n"))
	}
	return s, nil
}

func variable(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// otlpNames returns a signal's own name for an exporter's setting, and then the one that all signals share.
func otlpNames(signal, setting string) [2]string {
	return [2]string{"OTEL_EXPORTER_OTLP_" + signal + "_" + setting, "OTEL_EXPORTER_OTLP_" + setting}
}

// inForce returns the variable that decides a signal's setting, and whether it is set.
func inForce(signal, setting string) (name string, set bool) {
	for _, name = range otlpNames(signal, setting) {
		if variable(name) != "" {
			return name, true
		}
	}
	return name, false
}

func (e *environment) refuse(name, format string, args ...any) {
	if mistake := name + " " + fmt.Sprintf(format, args...); !slices.Contains(e.mistakes, mistake) {
		e.mistakes = append(e.mistakes, mistake)
	}
}

func (e *environment) warn(name, format string, args ...any) {
	if warning := name + " " + fmt.Sprintf(format, args...); !slices.Contains(e.warnings, warning) {
		e.warnings = append(e.warnings, warning)
	}
}

// choice returns a variable in lower case, or "" if it is not set or can't be used.
func (e *environment) choice(name string, allowed ...string) string {
	return e.among(name, variable(name), allowed)
}

func (e *environment) among(name, given string, allowed []string) string {
	chosen := strings.ToLower(strings.TrimSpace(given))
	if chosen == "" || slices.Contains(allowed, chosen) {
		return chosen
	}
	for _, lacking := range unsupported {
		if strings.HasSuffix(name, lacking.suffix) && slices.Contains(lacking.values, chosen) {
			e.warn(name, "is %q, which Sluice does not support, so %s; it takes %s", chosen, lacking.instead, strings.Join(allowed, ", "))
			return ""
		}
	}
	e.refuse(name, "is %.60q; Sluice takes %s", given, strings.Join(allowed, ", "))
	return ""
}

func (e *environment) exports(signal string, byEndpoint bool, allowed ...string) (otlp bool) {
	name := "OTEL_" + signal + "_EXPORTER"
	if variable(name) == "" {
		_, hasEndpoint := inForce(signal, "ENDPOINT")
		return byEndpoint && hasEndpoint
	}
	for exporter := range strings.SplitSeq(variable(name), ",") {
		otlp = e.among(name, exporter, allowed) == "otlp" || otlp
	}
	return otlp
}

// grpcTarget matches the addresses that only gRPC's own clients take.
var grpcTarget = regexp.MustCompile(`^(unix:|dns:|[\w.-]+:\d+$|\[[0-9a-fA-F:]+\]:\d+$)`)

// destination returns nil if the signal can't be exported.
func (e *environment) destination(signal string) *destination {
	protocol, _ := inForce(signal, "PROTOCOL")
	grpc := e.choice(protocol, "http/protobuf", "grpc") == "grpc"
	endpoint, hasEndpoint := inForce(signal, "ENDPOINT")
	if grpc && grpcTarget.MatchString(variable(endpoint)) {
		e.warn(endpoint, "is a gRPC target, which Sluice does not support, so nothing is sent there; write a URL such as http://collector:4317")
		return nil
	}
	for _, name := range otlpNames(signal, "ENDPOINT") {
		// The message does not quote the URL, since it may hold a secret.
		if u, err := url.Parse(variable(name)); variable(name) != "" && (err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https") {
			e.refuse(name, "is not an http or https URL; write one such as http://collector:4318, also for grpc")
		}
	}
	for _, name := range otlpNames(signal, "HEADERS") {
		e.pairs(name, headerName)
	}
	for _, setting := range []string{"CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"} {
		if name, set := inForce(signal, setting); set {
			e.pemFile(name)
		}
	}
	timeout, _ := inForce(signal, "TIMEOUT")
	e.counts("", timeout)
	compression, _ := inForce(signal, "COMPRESSION")
	e.choice(compression, "gzip", "none")
	insecure, saysIfSecure := inForce(signal, "INSECURE")
	e.choice(insecure, "true", "false")

	_, hasCertificate := inForce(signal, "CERTIFICATE")
	return &destination{grpc: grpc, plainLocal: !hasEndpoint && !hasCertificate && !saysIfSecure}
}

func (e *environment) pemFile(name string) {
	if text, err := os.ReadFile(variable(name)); err != nil {
		e.refuse(name, "can't be read: %v", err)
	} else if !strings.Contains(string(text), "-----BEGIN ") {
		e.refuse(name, "names %s, which is not a PEM file", variable(name))
	}
}

func (e *environment) counts(prefix string, names ...string) {
	for _, name := range names {
		given := variable(prefix + name)
		switch n, err := strconv.ParseInt(given, 10, 32); {
		case err == nil && n == 0:
			e.warn(prefix+name, "is 0, which Sluice does not support, so it keeps the default")
			e.ignored = append(e.ignored, prefix+name)
		case given != "" && (err != nil || n < 0):
			e.refuse(prefix+name, "is %.60q; write a whole number above 0, with no unit (times are in milliseconds)", given)
		}
	}
}

var (
	anyKey     = regexp.MustCompile(`.`)
	headerName = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")
)

// pairs checks a list of key=value. It quotes none, since headers hold secrets.
func (e *environment) pairs(name string, keys *regexp.Regexp) {
	if variable(name) == "" {
		return
	}
	for i, pair := range strings.Split(variable(name), ",") {
		key, value, found := strings.Cut(pair, "=")
		if _, err := url.PathUnescape(value); !found || err != nil || !keys.MatchString(strings.TrimSpace(key)) {
			e.refuse(name, "must be a list of key=value with commas between and values percent-encoded, and its item %d is not", i+1)
		}
	}
}

func (e *environment) sampler() sampler {
	name := cmp.Or(e.choice("OTEL_TRACES_SAMPLER", "always_on", "always_off", "traceidratio",
		"parentbased_always_on", "parentbased_always_off", "parentbased_traceidratio"), "parentbased_always_on")
	root, followsParent := strings.CutPrefix(name, "parentbased_")
	share := 1.0
	if given := variable("OTEL_TRACES_SAMPLER_ARG"); root == "traceidratio" && given != "" {
		var err error
		if share, err = strconv.ParseFloat(given, 64); err != nil || !(0 <= share && share <= 1) {
			e.refuse("OTEL_TRACES_SAMPLER_ARG", "is %.60q; write a share from 0 to 1, such as 0.05", given)
		}
	} else if root == "always_off" {
		share = 0
	}
	return newSampler(followsParent, share)
}
