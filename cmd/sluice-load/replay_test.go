package main

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/loadtest/engine"
)

func TestReplay(t *testing.T) {
	e := engine.New(engine.Config{Speed: 1000})
	defer e.Close()
	server := httptest.NewServer(e)
	defer server.Close()
	live := "replay hot --limit 3 --speed 1000 --url " + server.URL
	for _, c := range []struct {
		args, want string
		code       int
	}{
		{"replay tidy --virtual --limit 4 --replica-speeds 1,0.5 --kv-tokens 50000", "Sluice's hit rate: ", 0},
		{"replay hot --virtual --limit 20 --seeds 1 --classes interactive,batch", "Sluice's hit rate: ", 0},
		{"replay hot --virtual --classes gold", "--classes", exitUsage},
		{live + " --format json --price-input 1", `"answered": 3`, 0},
		{live + " --model other", "3 × HTTP 404", exitFailure},
		{"replay hott --virtual", "neither a file nor", exitFailure},
		{"replay hot", "either --url", exitUsage},
		{"replay --virtual", "workload", exitUsage},
		{"replay hot --virtual --rate NaN", "--rate", exitUsage},
		{"replay hot --virtual --find-load 90", "from 0 to 1", exitUsage},
		{"replay hot --url localhost:1", "not a URL", exitUsage},
		{live + " --replicas 2", "need --virtual", exitUsage},
		{live + " -H batch", "--header", exitUsage},
		{"messy --modes loud", "--modes", exitUsage},
	} {
		var output strings.Builder
		if code := run(t.Context(), strings.Fields(c.args), &output, &output); code != c.code || !strings.Contains(output.String(), c.want) {
			t.Errorf("%q: exit %d, want %d and %q in\n%s", c.args, code, c.code, c.want, &output)
		}
	}
}
