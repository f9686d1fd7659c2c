package server_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
	"github.com/sluice-gateway/sluice/loadtest/engine"
)

const guardedFile = `models:
  m:
    backends: [%s]
    price: {input: 1, output: 1}
teams:
  a:
    keys:
      - sk-a-0123456789
    budget: {usd: 5, per: month}
admin:
  tokens:
    - {name: oncall, role: operator, token: operator-token}
`

func startGuarded(t *testing.T) (g *gatewaytest.Gateway, whole string) {
	t.Parallel()
	backend, _ := gatewaytest.Simulated(t, engine.Config{Speed: 100})
	whole = fmt.Sprintf(guardedFile, backend.URL)
	return gatewaytest.Start(t, "%s", whole), whole
}

func statusWithKey(g *gatewaytest.Gateway, key string) int {
	return g.Do(http.MethodGet, g.URL+"/v1/models", "", "X-Api-Key", key).Status
}

func awaitRefusal(t *testing.T, g *gatewaytest.Gateway, says string) {
	t.Helper()
	running := g.Config()
	gatewaytest.Eventually(t, "the change is noticed", func() bool { return g.Status().ReloadError != "" || g.Config() != running })
	if got := g.Status().ReloadError; !strings.Contains(got, says) {
		t.Fatalf("the reload's error is %q, want %q in it", got, says)
	}
}

func TestAWatchedFileThatIsCutShortOpensNothing(t *testing.T) {
	t.Parallel()
	for before, says := range map[string]string{
		"teams:":      "any key would work",
		"-0123456789": "ends inside a new key",
		"    budget:": "ends before teams.a.budget",
		"admin:":      "anyone could use the admin port",
	} {
		t.Run(before, func(t *testing.T) {
			g, whole := startGuarded(t)
			first, _, _ := strings.Cut(whole, before)
			g.WriteConfig("%s", first)
			awaitRefusal(t, g, says)
			if unknown, cut, right := statusWithKey(g, "anything"), statusWithKey(g, "sk-a"), statusWithKey(g, "sk-a-0123456789"); unknown != 401 || cut != 401 || right != 200 {
				t.Errorf("any key gives %d, the cut one %d and the right one %d", unknown, cut, right)
			}
			if got := g.Do(http.MethodGet, g.AdminURL+"/api/v1/status", "").Status; got != http.StatusUnauthorized {
				t.Errorf("the admin port gives %d without a token", got)
			}
			if err := g.Reload(); err != nil || len(g.Config().Admin.Tokens) > 0 {
				t.Errorf("an explicit reload gave %v, and did not take the file", err)
			}
		})
	}
}

func TestAWatchedChangeMayRemoveABudgetFromAFileThatIsWhole(t *testing.T) {
	g, whole := startGuarded(t)
	g.WriteConfig("%s", strings.Replace(whole, "    budget: {usd: 5, per: month}\n", "", 1))
	gatewaytest.Eventually(t, "the budget has gone", func() bool { return g.Config().Teams[0].Budget == nil })
}

// stallIn rewrites a file in place, and leaves it open with only its first part written.
func stallIn(t *testing.T, path, first, rest string) (finish func()) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells whether a file is being written")
	}
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	fmt.Fprint(file, first)
	return func() {
		fmt.Fprint(file, rest)
		file.Close()
	}
}

func TestAFileIsNotLoadedWhileItsWriterHasItOpen(t *testing.T) {
	g, whole := startGuarded(t)
	// The first part is a valid file that loses nothing, so only the open writer gives it away.
	finish := stallIn(t, g.ConfigFile, whole+"name: hal", "f-and-half\n")
	awaitRefusal(t, g, "still being written")
	if err := g.Reload(); err == nil {
		t.Error("an explicit reload took the file")
	}
	finish()
	gatewaytest.Eventually(t, "the whole file is in force", func() bool { return g.Config().Name == "half-and-half" && g.Status().ReloadError == "" })
}

func TestANamedFileIsNotLoadedWhileItsWriterHasItOpen(t *testing.T) {
	g, whole := startGuarded(t)
	finish := stallIn(t, filepath.Join(filepath.Dir(g.ConfigFile), "prompt.txt"), "You may give refunds", " of up to $10.")
	g.WriteConfig("%stemplates:\n  support: {versions: {v1: {file: prompt.txt}}}\n", whole)
	awaitRefusal(t, g, "prompt.txt is still being written")
	finish()
	gatewaytest.Eventually(t, "the template is in force", func() bool { return g.Config().Templates["support"] != nil })
}
