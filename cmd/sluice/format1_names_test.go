package main

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-gateway/sluice/internal/testkit/gatewaytest"
)

// promised returns the words that follow a kind of name on each of its lines in names.txt.
func promised(t *testing.T, kind string) (lines [][]string) {
	t.Helper()
	for line := range strings.Lines(fileText(t, "names.txt")) {
		if rest, ok := strings.CutPrefix(line, kind+" "); ok {
			lines = append(lines, strings.Fields(rest))
		}
	}
	if lines == nil {
		t.Fatalf("names.txt has no %s", kind)
	}
	return lines
}

func TestFormat1CommandsAndFlagsRemain(t *testing.T) {
	enterFixture(t, "format-1")
	offered := map[string][]string{}
	for _, command := range newParser(t.Context(), io.Discard, io.Discard).Model.Leaves(false) {
		var names []string
		for _, flag := range slices.Concat(command.AllFlags(false)...) {
			names = append(names, "--"+flag.Name, "-"+string(flag.Short))
		}
		for _, argument := range command.Positional {
			names = append(names, argument.EnumSlice()...)
		}
		offered[command.Path()] = names
	}
	for _, line := range promised(t, "command") {
		colon := slices.Index(line, ":")
		command := strings.Join(line[:colon], " ")
		for _, name := range line[colon+1:] {
			if !slices.Contains(offered[command], name) {
				t.Errorf("sluice %s has lost %s", command, name)
			}
		}
	}
}

// wantNamesKept needs a gateway that has answered a stream.
func wantNamesKept(t *testing.T, g *gatewaytest.Gateway) {
	for _, line := range promised(t, "metric") {
		gatewaytest.Eventually(t, "there is the metric "+line[0], func() bool {
			page := g.Do(http.MethodGet, g.AdminURL+"/metrics", "", "Authorization", "Bearer "+format1Token)
			return strings.Contains(page.Body, "# TYPE "+line[0]+" "+line[1]+"\n")
		})
	}
	for _, port := range []struct{ kind, url, key string }{{"route", g.URL, "fixture-support"}, {"admin", g.AdminURL, format1Token}} {
		for _, line := range promised(t, port.kind) {
			reply := g.Do(line[0], port.url+line[1], "", "Authorization", "Bearer "+port.key)
			if slices.Contains([]int{http.StatusUnauthorized, http.StatusNotFound, http.StatusMethodNotAllowed}, reply.Status) {
				t.Errorf("%s %s got %d %s", line[0], line[1], reply.Status, reply.Body)
			}
		}
	}
}
