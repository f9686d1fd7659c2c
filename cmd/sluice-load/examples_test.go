package main

import (
	"io"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/sluice-gateway/sluice/internal/testkit/clitest"
)

func TestExamples(t *testing.T) {
	clitest.Examples(t, func() *kong.Kong { return newParser(t.Context(), io.Discard, io.Discard) }, examples)
}
