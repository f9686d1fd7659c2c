// Package clitest checks a program's examples against its command line.
package clitest

import (
	"encoding/csv"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/sluice-gateway/sluice/internal/cli"
)

// Examples fails unless every example parses, and every command has one that its help shows.
func Examples(t *testing.T, newParser func() *kong.Kong, examples cli.Examples) {
	t.Helper()
	illustrated := map[string]bool{}
	for _, example := range examples {
		words := csv.NewReader(strings.NewReader(example.Line))
		words.Comma = ' '
		args, err := words.Read()
		if err != nil {
			t.Fatalf("%s: %v", example.Line, err)
		}
		ctx, err := newParser().Parse(args[1:])
		if err != nil {
			t.Errorf("%s: %v", example.Line, err)
			continue
		}
		illustrated[ctx.Selected().FullPath()] = true
		var help strings.Builder
		ctx.Stdout = &help
		if err := ctx.PrintUsage(false); err != nil || !strings.Contains(help.String(), example.Line+"\n") {
			t.Errorf("%s is missing from its command's help (%v):\n%s", example.Line, err, &help)
		}
	}
	for _, command := range newParser().Model.Leaves(true) {
		if !illustrated[command.FullPath()] {
			t.Errorf("%s has no example; add one to examples.go", command.FullPath())
		}
	}
}
