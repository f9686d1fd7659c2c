// Package cli gives a kong command line examples in its help, and completion in shells.
package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// opening is how many examples a program's own help shows.
const opening = 3

// Example is a command line, from the program's name on, and what it does.
type Example struct{ Does, Line string }

// Examples are all of a program's, with those for a newcomer first.
type Examples []Example

// Help is the option that ends each command's help with its examples.
func (all Examples) Help() kong.Option {
	return kong.Help(func(options kong.HelpOptions, ctx *kong.Context) error {
		if err := kong.DefaultHelpPrinter(options, ctx); err != nil {
			return err
		}
		shown := all[:min(opening, len(all))]
		if command := ctx.Selected(); command != nil {
			shown = all.of(command)
		}
		var paragraphs []string
		for _, example := range shown {
			paragraphs = append(paragraphs, fmt.Sprintf("  # %s\n  %s\n", example.Does, example.Line))
		}
		_, err := fmt.Fprintf(ctx.Stdout, "\nExamples:\n%s", strings.Join(paragraphs, "\n"))
		return err
	})
}

// of returns the examples of a command and of those under it.
func (all Examples) of(command *kong.Node) Examples {
	path := "" // kong's FullPath would list the aliases too
	for node := command; node != nil; node = node.Parent {
		path = node.Name + " " + path
	}
	return slices.DeleteFunc(slices.Clone(all), func(example Example) bool {
		return !strings.HasPrefix(example.Line+" ", path)
	})
}
