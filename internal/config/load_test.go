package config

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sluice-gateway/sluice/meter"
)

// oneModel is the least that a file must hold. It is one line, and goes last so
// that the lines of a test's own text keep their numbers.
const oneModel = "\nmodels: {m: {backends: [http://gpu:8000]}}\n"

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse("f.yaml", []byte(text), Overrides{})
	if err != nil {
		t.Fatalf("Parse:\n%v", err)
	}
	return c
}

func assertEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// assertLines checks that each line of got starts with the matching one of want.
func assertLines(t *testing.T, got string, want ...string) {
	t.Helper()
	lines := strings.Split(got, "\n")
	ok := len(lines) == len(want)
	for i := 0; ok && i < len(want); i++ {
		ok = strings.HasPrefix(lines[i], want[i])
	}
	if !ok {
		t.Errorf("got\n%s\nwant lines that start\n%s", got, strings.Join(want, "\n"))
	}
}

func writeFile(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustURL(t *testing.T, s string) URL {
	t.Helper()
	u, err := ParseURL(s)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

func digest(secret string) Digest { return sha256.Sum256([]byte(secret)) }

func TestDefaults(t *testing.T) {
	host, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	const s, ms = time.Second, time.Millisecond
	assertEqual(t, "configuration", mustParse(t, oneModel), &Config{
		Qualified: meter.DefaultDefinition,

		Name:     host,
		Listen:   "127.0.0.1:4100",
		Admin:    Admin{Listen: "127.0.0.1:4101"},
		DataDir:  "sluice-data",
		Timezone: time.UTC,
		Timeouts: Timeouts{Connect: 5 * s, FirstToken: 300 * s, Idle: 60 * s, Unstreamed: 1800 * s, Drain: 120 * s},
		Limits:   Limits{Body: 32 << 20, BodyMemory: 1 << 30, Queue: 1000, QueueBytes: 256 << 20},
		DNS:      DNS{Interval: 5 * time.Second},
		Models: []*Model{{
			Name:        "m",
			Backends:    []*Backend{{URL: mustURL(t, "http://gpu:8000"), Name: "gpu:8000"}},
			Standardize: Standardize{Mode: StandardizeSafe},
			TakesTools:  true,
		}},
		Classes: map[string]*Class{
			"interactive": {"interactive", 100, 5 * s, true, 0, false, withDefaultTargets(s, 100*ms)},
			"standard":    {"standard", 50, 30 * s, true, 0, false, withDefaultTargets(5*s, 200*ms)},
			"batch":       {"batch", 10, 300 * s, false, 0, true, SLO{Target: 0.99, Availability: 0.999}},
		},
	})
}

func TestEverySetting(t *testing.T) {
	const path = "testdata/full.yaml"
	c, err := Load(path, Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	const s, ms, cent = time.Second, time.Millisecond, meter.USD(10_000_000)
	assertEqual(t, "name", c.Name, "edge-1")
	assertEqual(t, "listen", c.Listen, "0.0.0.0:8080")
	assertEqual(t, "admin", c.Admin, Admin{Listen: ":8081", Tokens: []Token{{Name: "oncall", Role: Operator, Digest: digest("ops-token")}}})
	assertEqual(t, "data_dir", c.DataDir, filepath.Join("testdata", "data"))
	assertEqual(t, "timezone", c.Timezone.String(), "Asia/Tokyo")
	assertEqual(t, "log", c.Log, Log{Level: slog.LevelDebug, JSON: true})
	assertEqual(t, "timeouts", c.Timeouts, Timeouts{s, 2 * s, 250 * ms, 24 * time.Hour, 3 * s, 0})
	assertEqual(t, "limits", c.Limits, Limits{Body: 1 << 20, BodyMemory: 4e9, Queue: 10, QueueBytes: 1e9})
	assertEqual(t, "files", c.Files, []string{path})
	assertEqual(t, "warnings", c.Warnings, nil)

	big, small := c.Models[0], c.Models[1]
	replica := Backend{
		URL: mustURL(t, "http://gpu-1:8000"), Name: "gpu-1", Engine: "vllm",
		APIKey: "engine-key", MaxConcurrency: 64, ReportsCache: true,
	}
	assertEqual(t, "the replica as small uses it", *small.Backends[0], replica)
	replica.Model = "meta-llama/Llama-3.3-70B"
	assertEqual(t, "the replica as big uses it", *big.Backends[0], replica)
	assertEqual(t, "aliases", small.Aliases, []string{"mini"})
	assertEqual(t, "degrade_to", big.DegradeTo, []string{"small"})
	assertEqual(t, "standardize", big.Standardize.Mode, StandardizeOff)
	assertEqual(t, "inline price", *big.Price, meter.Price{
		Rates: meter.Rates{Input: 27 * cent, CachedInput: 7 * cent, CacheWrite: 27 * cent, CacheWrite1h: 27 * cent, Output: 110 * cent},
		Tiers: []meter.Tier{{
			Above: 200_000,
			Rates: meter.Rates{Input: 54 * cent, CachedInput: 7 * cent, CacheWrite: 60 * cent, CacheWrite1h: 60 * cent, Output: 110 * cent},
		}},
	})
	named, err := meter.BuiltinPrices().Lookup("deepseek-v3")
	if err != nil {
		t.Fatal(err)
	}
	assertEqual(t, "named price", small.Price, named)

	assertEqual(t, "interactive", *c.Classes["interactive"], Class{"interactive", 100, 5 * s, true, 0, false, withDefaultTargets(500*ms, 0)})
	assertEqual(t, "agents", *c.Classes["agents"], Class{"agents", 70, 10 * s, false, 0, false, withDefaultTargets(5*s, 200*ms)})
	assertEqual(t, "search", *c.Teams[0], Team{
		Name: "search", Keys: []Key{{"sha256:2bb80d53", digest("secret")}},
		Classes: []string{"standard", "batch"}, Degrade: true, Weight: 1,
	})
	assertEqual(t, "support", *c.Teams[1], Team{
		Name: "support", Keys: []Key{{"web", digest("support-key")}},
		Classes: []string{"interactive", "agents"}, Models: []string{"big", "small"},
		Weight: 1, Org: "customer-care", Product: "helpdesk",
	})
}

func TestTheFlagsModeWinsOverEveryModelsAndTeams(t *testing.T) {
	const text = `
models: {a: {backends: [h:1], standardize: off}, b: {backends: [h:2], standardize: {rules: [{match: ^Now, action: drop}]}}}
teams: {t: {keys: [k], standardize: safe}}`
	for _, mode := range []StandardizeMode{StandardizeOff, StandardizeAuto} {
		c, err := Parse("f.yaml", []byte(text), Overrides{Standardize: mode})
		if err != nil {
			t.Fatal(err)
		}
		a, _ := c.StandardizeFor("t", "a")
		b, _ := c.StandardizeFor("t", "b")
		if a.Mode != mode || b.Mode != mode || len(b.Rules) != 1 {
			t.Errorf("with %s, the models have %+v and %+v", mode, a, b)
		}
		c, err = ForBackends(map[string][]URL{"m": {c.Models[0].Backends[0].URL}}, Overrides{Standardize: mode})
		if err != nil || c.Models[0].Standardize.Mode != mode {
			t.Errorf("with %s and no file: %+v, %v", mode, c, err)
		}
	}
}

func TestOverrides(t *testing.T) {
	text := []byte("listen: 0.0.0.0:1\ndata_dir: ${SLUICE_TEST_UNSET}" + oneModel)
	c, err := Parse("etc/f.yaml", text, Overrides{Listen: "localhost:0", AdminListen: "[::1]:0", DataDir: "here"})
	if err != nil {
		t.Fatal(err)
	}
	assertEqual(t, "overridden", []string{c.Listen, c.Admin.Listen, c.DataDir}, []string{"localhost:0", "[::1]:0", "here"})

	_, err = Parse("f.yaml", []byte(oneModel), Overrides{Listen: ":80", AdminListen: "81"})
	assertLines(t, fmt.Sprint(err), "--listen can be reached from other machines", "--admin-listen is not an address")
}

func TestLoadForReportsNeedsNoSecrets(t *testing.T) {
	dir := t.TempDir()
	path := writeFile(t, dir, "f.yaml", "timezone: Europe/Paris\nteams: {a: {keys: '${SLUICE_TEST_UNSET}'}}")
	c, err := LoadForReports(path)
	if err != nil {
		t.Fatal(err)
	}
	assertEqual(t, "data_dir", c.DataDir, filepath.Join(dir, "sluice-data"))
	assertEqual(t, "timezone", c.Timezone.String(), "Europe/Paris")

	_, err = LoadForReports(writeFile(t, dir, "f.yaml", "timezone: Paris"))
	assertLines(t, fmt.Sprint(err), path+":1: timezone is not a known time zone")
}

func TestForBackends(t *testing.T) {
	a, b := mustURL(t, "gpu:8000"), mustURL(t, "gpu:8000/b")
	c, err := ForBackends(map[string][]URL{"y": {b}, "x": {a, a, b}}, Overrides{DataDir: "d"})
	if err != nil {
		t.Fatal(err)
	}
	want := mustParse(t, `
data_dir: d
models:
  x: {backends: [{url: "gpu:8000", model: x}, {url: "gpu:8000/b", model: x}]}
  y: {backends: [{url: "gpu:8000/b", model: y}]}`)
	assertEqual(t, "configuration", c, want)

	if _, err := ForBackends(nil, Overrides{}); err != nil {
		t.Errorf("no models: %v", err)
	}
	_, err = ForBackends(map[string][]URL{"a\r\nb": {a}}, Overrides{Listen: ":4101"})
	assertLines(t, fmt.Sprint(err),
		"--listen :4101 can be reached from other machines, and anyone could use it; use --config with a file that has teams or allow_anonymous: true",
		"--listen and --admin-listen share a port",
		`the model name "a\r\nb" has a control`)
}

func TestDocumentation(t *testing.T) {
	doc, err := os.ReadFile("../../docs/reference/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"OPS_TOKEN", "VLLM_KEY", "SUPPORT_KEY", "PROVIDER_KEY"} {
		t.Setenv(name, "value-of-"+name)
	}
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(doc, -1)
	if len(examples) == 0 {
		t.Fatal("found no examples")
	}
	r := &reader{}
	for _, example := range examples {
		assertEqual(t, "warnings", mustParse(t, string(example[1])).Warnings, nil)
		root, _ := r.parse(example[1])
		readConfig(root.section(), Overrides{})
	}
	for _, s := range r.sections {
		for _, key := range s.known {
			if !regexp.MustCompile("[`.{ ]" + key + "[`.,}]").Match(doc) {
				t.Errorf("%s of %s is not documented", key, s.subject())
			}
		}
	}
}
